#include "lower/host/check_arguments.h"

#include "arith/widen.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "sylvite/runtime/abi.h"

namespace sylvite::ir {

namespace {

using Dimension = BufferArgument::Dimension;

Expr message_part(const Expr &value) {
  return value;
}

Expr message_part(const std::string &text) {
  return string_constant(text);
}

template <class... Parts>
std::vector<Expr> message(const Parts &...parts) {
  return {message_part(parts)...};
}

bool is_output(const BufferArgument &buffer) {
  return buffer.array->role == Array::Role::Output;
}

std::string describe(const BufferArgument &buffer) {
  return concat(is_output(buffer) ? "Output buffer " : "Input buffer ", buffer.array->name);
}

Stmt check_alignment(const BufferArgument &buffer, const Expr &pointer, const char *side) {
  Expr excess = pointer % buffer.alignment;
  bool declared = buffer.alignment > buffer.array->type.bytes();
  return Assert{equal(excess, 0), sylvite_error_code_unaligned_host_ptr,
                message(concat(describe(buffer), " must be aligned to ", buffer.alignment, " bytes, ",
                               declared ? "as set_host_alignment declared" : "the size of its elements", ", but its ",
                               side, " address is "),
                        excess, " bytes past such a boundary.")};
}

class EntryBuilder {
public:
  explicit EntryBuilder(Module &module) : module_(module), program_(module.program), entry_(module.entry) {}

  void build() {
    entry_ = {};
    for (const BufferArgument &buffer : program_.buffers) {
      entry_.buffers.push_back({program_.symbols.variable(buffer.array->name + ".is_query", Bool()),
                                program_.symbols.variable(buffer.array->name + ".host", UInt(64)),
                                {}});
    }
    entry_.has_work = analyzer_.simplify(any_output_has_points());
    entry_.answers_queries = !module_.target.has_feature(Target::NoBoundsQuery);
    if (entry_.answers_queries) {
      propose_shapes();
    }
    if (!module_.target.has_feature(Target::NoAsserts)) {
      entry_.coordinate_checks = only_if(entry_.has_work, block({module_.coordinate_checks, check_proposed_shapes()}));
      entry_.checks = checks();
    }
  }

private:
  Expr any_output_has_points() const {
    Expr any = boolean(false);
    for (const BufferArgument &buffer : program_.buffers) {
      if (is_output(buffer)) {
        Expr has_points = boolean(true);
        for (const Dimension &dimension : buffer.passed) {
          has_points = has_points && dimension.extent > 0;
        }
        any = any || has_points;
      }
    }
    return any;
  }

  /// Null if the body never touches the buffer.
  const Box *touched(size_t index) const {
    if (index >= module_.touched.size() || !module_.touched[index]) {
      return nullptr;
    }
    const Box &box = *module_.touched[index];
    for (size_t d = 0; d < box.size(); d++) {
      if (!box[d].is_bounded()) {
        user_error(describe(program_.buffers[index]), " is accessed over an unbounded range in dimension ", d,
                   ". Clamp the coordinate, or use a boundary condition.");
      }
    }
    return &box;
  }

  Expr has_points(const Box &box) {
    Expr all = boolean(true);
    for (const Interval &interval : box) {
      all = all && interval.min <= interval.max;
    }
    return analyzer_.simplify(all);
  }

  /// The smallest shape that would do, strides aside. An output keeps what was asked for, and an input that nothing
  /// touches is empty.
  std::vector<Dimension> needed_shape(size_t index) {
    const BufferArgument &buffer = program_.buffers[index];
    const Box *box = touched(index);
    Expr is_touched = box != nullptr ? entry_.has_work && has_points(*box) : boolean(false);
    std::vector<Dimension> needed;
    for (size_t d = 0; d < buffer.passed.size(); d++) {
      Dimension shape = is_output(buffer) ? buffer.passed[d] : Dimension{0, 0, {}};
      if (box != nullptr) {
        const Interval &range = (*box)[d];
        shape.min = select(is_touched, range.min, shape.min);
        shape.extent = select(is_touched, range.max - range.min + 1, shape.extent);
      }
      needed.push_back(shape);
    }
    return needed;
  }

  /// `known` says what the variables of the other buffers will be once the query is answered.
  std::vector<Dimension> constrained(const BufferArgument &buffer, std::vector<Dimension> shape, ExprMap<Expr> known) {
    for (size_t d = 0; d < shape.size(); d++) {
      known[buffer.passed[d].min] = shape[d].min;
      known[buffer.passed[d].extent] = shape[d].extent;
    }
    for (size_t d = 0; d < shape.size(); d++) {
      Expr end = shape[d].min + shape[d].extent;
      shape[d].min = known[buffer.passed[d].min] = substitute(buffer.shape[d].min, known);
      known[buffer.passed[d].extent] = select(shape[d].extent > 0, max(end - shape[d].min, 0), 0);
      shape[d].extent = known[buffer.passed[d].extent] = substitute(buffer.shape[d].extent, known);
    }

    // Dimensions with a constant stride take their places first, so that the free ones go around them.
    Expr span = 1;
    for (bool fixed : {true, false}) {
      for (size_t d = 0; d < shape.size(); d++) {
        if (as_int(analyzer_.simplify(buffer.shape[d].stride)).has_value() == fixed) {
          known[buffer.passed[d].stride] = span;
          shape[d].stride = known[buffer.passed[d].stride] = substitute(buffer.shape[d].stride, known);
          span = max(span, shape[d].stride * shape[d].extent);
        }
      }
    }
    for (Dimension &dimension : shape) {
      dimension = {analyzer_.simplify(dimension.min), analyzer_.simplify(dimension.extent),
                   analyzer_.simplify(dimension.stride)};
    }
    return shape;
  }

  void propose_shapes() {
    ExprMap<Expr> known;
    auto learn = [&](size_t index, const std::vector<Dimension> &shape) {
      const Expr &is_query = entry_.buffers[index].is_query;
      for (size_t d = 0; d < shape.size(); d++) {
        const Dimension &passed = program_.buffers[index].passed[d];
        known[passed.min] = select(is_query, shape[d].min, passed.min);
        known[passed.extent] = select(is_query, shape[d].extent, passed.extent);
        if (shape[d].stride.defined()) {
          known[passed.stride] = select(is_query, shape[d].stride, passed.stride);
        }
      }
    };
    std::vector<std::vector<Dimension>> needed;
    for (size_t i = 0; i < program_.buffers.size(); i++) {
      needed.push_back(needed_shape(i));
      learn(i, needed[i]);
    }
    for (size_t i = 0; i < program_.buffers.size(); i++) {
      entry_.buffers[i].proposed = constrained(program_.buffers[i], needed[i], known);
      learn(i, entry_.buffers[i].proposed);
    }
  }

  /// A query must not answer with an extent or a stride that has wrapped.
  Stmt check_proposed_shapes() {
    std::vector<Stmt> asserts;
    for (size_t i = 0; i < program_.buffers.size(); i++) {
      const BufferInterface &buffer = entry_.buffers[i];
      Expr fits = boolean(true);
      for (Expr Dimension::*field : {&Dimension::extent, &Dimension::stride}) {
        for (const Dimension &dimension : buffer.proposed) {
          const Expr &answer = dimension.*field;
          fits = answer->operands.empty() ? fits : fits && widened_(answer) <= constant(Int(64), INT32_MAX);
        }
      }
      if (!is_true(fits)) {
        asserts.emplace_back(Assert{
            !buffer.is_query || fits, sylvite_error_code_buffer_extents_too_large,
            message(describe(program_.buffers[i]) + " would need an extent or a stride that an int32 cannot hold.")});
      }
    }
    return block(std::move(asserts));
  }

  /// Undefined if the condition always holds.
  Stmt check(const Expr &condition, int code, std::vector<Expr> parts) {
    Expr simplified = analyzer_.simplify(condition);
    return is_true(simplified) ? Stmt() : Assert{simplified, code, std::move(parts)};
  }

  Stmt check_range(const ScalarArgument &scalar) {
    const Expr &value = scalar.variable;
    std::string start = concat("Parameter ", value->entity->name, " is ");
    Stmt low, high;
    if (scalar.min.defined()) {
      low = check(value >= scalar.min, sylvite_error_code_param_too_small,
                  message(start, value, ", but must be at least ", scalar.min, "."));
    }
    if (scalar.max.defined()) {
      high = check(value <= scalar.max, sylvite_error_code_param_too_large,
                   message(start, value, ", but must be at most ", scalar.max, "."));
    }
    return block({low, high});
  }

  Stmt check_constraints(const BufferArgument &buffer) {
    // A stride that leads to no other element is never used, and so never wrong.
    Expr has_elements = boolean(true);
    for (const Dimension &dimension : buffer.passed) {
      has_elements = has_elements && dimension.extent > 0;
    }
    std::vector<Stmt> asserts;
    for (size_t d = 0; d < buffer.passed.size(); d++) {
      auto agree = [&](const char *what, const Expr &passed, const Expr &wanted, const std::string &advice,
                       const Expr &is_used = boolean(true)) {
        std::string source = as_int(wanted) ? "" : concat(" (", wanted, ")");
        asserts.push_back(check(equal(passed, wanted) || !is_used, sylvite_error_code_constraint_violated,
                                message(concat(describe(buffer), " has ", what, " "), passed,
                                        concat(" in dimension ", d, ", but it is constrained to be "), wanted,
                                        concat(source, ".", advice))));
      };
      const Dimension &shape = buffer.shape[d];
      agree("min", buffer.passed[d].min, shape.min, "");
      agree("extent", buffer.passed[d].extent, shape.extent, "");
      bool by_default = d == 0 && is_constant(shape.stride, 1);
      agree("stride", buffer.passed[d].stride, shape.stride,
            by_default ? " To allow any stride there, use dim(0).set_stride(Expr())." : "",
            buffer.passed[d].extent > 1 && has_elements);
    }
    return block(std::move(asserts));
  }

  Stmt check_maximum_size(const BufferArgument &buffer) {
    Expr elements = constant(Int(64), 1), has_points = boolean(true);
    for (const Dimension &dimension : buffer.passed) {
      Expr stride = cast(Int(64), dimension.stride);
      elements = elements + (cast(Int(64), dimension.extent) - 1) * max(stride, constant(Int(64), 0) - stride);
      has_points = has_points && dimension.extent > 0;
    }
    Expr bytes = elements * buffer.array->type.bytes();
    return check(!has_points || bytes <= constant(Int(64), buffer.table.max_bytes),
                 sylvite_error_code_constraint_violated,
                 message(describe(buffer) + " spans ", bytes,
                         concat(" bytes, but set_max_size_in_bytes declared at most ", buffer.table.max_bytes, ".")));
  }

  Stmt check_touched(const BufferArgument &buffer, const Box &box) {
    std::string start = describe(buffer) + " is accessed at ";
    std::string advice = is_output(buffer) ? ". Pass a larger buffer, or split with TailStrategy::GuardWithIf." : ".";
    std::vector<Stmt> asserts;
    for (size_t d = 0; d < box.size(); d++) {
      const Expr &first = buffer.shape[d].min;
      Expr last = first + buffer.shape[d].extent - 1;
      auto require = [&](const Expr &holds, const Expr &end, const char *where, const Expr &limit) {
        if (const Expr simplified = analyzer_.simplify(holds); !is_true(simplified)) {
          asserts.emplace_back(
              Assert{widened_(simplified), sylvite_error_code_access_out_of_bounds,
                     message(start, widened_(end), concat(" in dimension ", d, ", which is ", where), limit, advice)});
        }
      };
      require(box[d].min >= first, box[d].min, "before its min of ", first);
      require(box[d].max <= last, box[d].max, "beyond its max of ", last);
    }
    return only_if(widened_(has_points(box)), block(std::move(asserts)));
  }

  static Stmt only_if(const Expr &condition, const Stmt &s) {
    return !s.defined() || is_true(condition) ? s : Stmt(If{condition, s});
  }

  Stmt checks() {
    std::vector<Stmt> always, with_work;
    for (const ScalarArgument &scalar : program_.scalars) {
      always.push_back(check_range(scalar));
    }
    for (size_t i = 0; i < program_.buffers.size(); i++) {
      const BufferArgument &buffer = program_.buffers[i];
      always.push_back(check_constraints(buffer));
      if (buffer.table.max_bytes > 0) {
        always.push_back(check_maximum_size(buffer));
      }
      if (buffer.alignment > 1) {
        always.push_back(check_alignment(buffer, entry_.buffers[i].host_pointer, "host"));
      }
      if (const Box *box = touched(i)) {
        // An output that is too small is the cause of what follows for the inputs, so it is named first.
        with_work.insert(is_output(buffer) ? with_work.begin() : with_work.end(), check_touched(buffer, *box));
      }
    }
    for (const Requirement &requirement : program_.requirements) {
      std::vector<Expr> parts = message(concat("The requirement ", requirement.condition, " does not hold."));
      if (!requirement.message.empty()) {
        parts.push_back(string_constant(" "));
        parts.insert(parts.end(), requirement.message.begin(), requirement.message.end());
      }
      always.push_back(check(requirement.condition, sylvite_error_code_requirement_failed, std::move(parts)));
    }
    always.push_back(only_if(entry_.has_work, block({module_.coordinate_checks, block(std::move(with_work))})));
    return block(std::move(always));
  }

  Module &module_;
  Program &program_;
  Entry &entry_;
  Analyzer analyzer_;
  Widener widened_;
};

Stmt with_device_alignment_checks(Launch launch, const std::vector<BufferArgument> &buffers) {
  std::unordered_set<uint64_t> used;
  auto note = [&](const Expr &node) {
    if (node.op() == Op::Load || node.op() == Op::Address) {
      used.insert(node->entity->id);
    }
    return contains_op(node, Op::Load) || contains_op(node, Op::Address);
  };
  for_each_expr(launch.body, [&](const Expr &e) { visit(e, note); });

  std::vector<Stmt> checks;
  for (const BufferArgument &buffer : buffers) {
    if (buffer.alignment > 1 && used.contains(buffer.array->id)) {
      Expr first = address(buffer.array, std::vector<Expr>(buffer.shape.size(), 0));
      checks.push_back(check_alignment(buffer, reinterpret(UInt(64), first), "device"));
    }
  }
  checks.push_back(launch.checks);
  launch.checks = block(std::move(checks));
  return launch;
}

} // namespace

void check_arguments(Module &module) {
  EntryBuilder(module).build();
  if (!module.target.has_feature(Target::NoAsserts)) {
    module.body = map_launches(module.body, [&](const Launch &launch) {
      return with_device_alignment_checks(launch, module.program.buffers);
    });
  }
}

} // namespace sylvite::ir
