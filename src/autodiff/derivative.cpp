// Walks a pipeline from its outputs to its inputs, and keeps the adjoints that it finds.
#include "sylvite/derivative.h"

#include <algorithm>

#include "autodiff/reverse_stage.h"
#include "ir/traverse.h"
#include "lang/algorithm/gradient_mark.h"

namespace sylvite {

namespace ir {

struct DerivativeContents {
  struct Entry {
    /// That of the Func, the buffer or the Param; 0 if only its name is known.
    uint64_t id = 0;
    Derivative::FuncKey key;
    std::optional<Func> padded, unpadded;
    Region region;
    /// Why there is no adjoint to give, although there is a gradient.
    std::string failure;
  };

  /// Null if no gradient arrives.
  const Entry *find(uint64_t id, const Derivative::FuncKey &key) const {
    const auto entry = std::ranges::find_if(entries, [&](const Entry &other) {
      return other.key.second == key.second && (id != 0 && other.id != 0 ? other.id == id : other.key == key);
    });
    if (entry != entries.end() && !entry->failure.empty()) {
      user_error("The gradient of ", key.first, " is unknown: ", entry->failure, ".");
    }
    return entry != entries.end() ? &*entry : nullptr;
  }

  std::vector<Entry> entries;
  std::vector<Func> funcs;
};

} // namespace ir

namespace ir::autodiff {
namespace {

using Entry = DerivativeContents::Entry;

/// An ImageParam's Func stands for its buffer.
const Entity &identity_of(const FuncContents &func) {
  return func.is_image ? *func.definitions[0].values[0]->entity : func;
}

Box box_of(const Region &region, const std::string &what) {
  Box box;
  for (const Range &range : region) {
    const Expr first = with_constraints(uniform_int(range.min, "A min in " + what));
    const Expr last = first + with_constraints(uniform_int(range.extent, "An extent in " + what)) - 1;
    box.push_back({Knowledge().simplify(first), Knowledge().simplify(last)});
  }
  return box;
}

template <class Image>
Region region_of(const Image &image) {
  Region region;
  for (int d = 0; d < image.dimensions(); d++) {
    region.emplace_back(image.dim(d).min(), image.dim(d).extent());
  }
  return region;
}

class Propagator : public Producers {
public:
  void seed(const Func &output, const Func &adjoint, const Region &bounds) {
    const FuncContents &func = contents_of(output), &given = contents_of(adjoint);
    check_defined(func, "it is differentiated");
    check_defined(given, "it is used as an adjoint");
    if (given.dimensions != func.dimensions || std::ssize(bounds) != func.dimensions) {
      user_error(func.name, " has ", func.dimensions, " dimensions, but its adjoint ", given.name, " has ",
                 given.dimensions, " and its bounds have ", bounds.size(), ".");
    }
    if (given.types.size() != func.types.size()) {
      user_error(func.name, " has ", func.types.size(), " tuple elements, but its adjoint ", given.name, " has ",
                 given.types.size(), ".");
    }
    if (std::ranges::none_of(func.types, &Type::is_float)) {
      user_error(func.name, " holds ", join(func.types), ", but only floats have derivatives.");
    }
    outputs_.push_back(&contents_of(output));
    const Axes axes = axes_over(box_of(bounds, "the bounds of " + func.name));
    const std::vector<Expr> point = variables_of(axes);
    for (size_t i = 0; i < func.types.size(); i++) {
      const bool is_zero = given.definitions.size() == 1 && as_float(given.definitions[0].values[i]) == 0.0;
      if (func.types[i].is_float() && !(is_zero && func.types.size() > 1)) {
        const Expr weight = cast(working_type(func.types[i]), call_func(nullptr, given, point, i));
        add({axes, point, {}, weight, call_func(nullptr, func, point, i)});
      }
    }
  }

  DerivativeContents finish() {
    const std::vector<FuncContents *> order = producers_first(outputs_);
    for (size_t i = order.size(); i-- > 0;) {
      if (const auto found = by_id_.find(order[i]->id); found != by_id_.end()) {
        reverse(*order[i], *found->second);
      }
    }
    for (Source &source : sources_) {
      if (source.bounds) {
        record(source, -1, source.failure.empty() ? Adjoints{source.elements[0].finish()} : Adjoints());
      }
    }
    return {std::move(entries_), std::move(workspace_.funcs)};
  }

  void add(Contribution contribution) override {
    Source &source = source_of(contribution.read);
    const FuncContents *func = source.bounds ? nullptr : callee_of(contribution.read);
    const size_t element = contribution.read->payload;
    const bool can_inline = func != nullptr && func->definitions.size() == 1 && func->extern_name.empty();
    // A boundary condition marks its interior as likely. Behind it, an index that is data has bounds.
    const bool is_better_inlined =
        can_inline && contains_op(func->definitions[0].values[element], Op::Likely) &&
        std::ranges::any_of(contribution.index, [](const Expr &e) { return e->reads_memory; });
    if (!is_better_inlined && source.elements[element].add(contribution)) {
      return;
    }
    if (!can_inline) {
      source.failure = concat(source.name, " is read at an unbounded coordinate. Bound that with clamp()");
      return;
    }
    source.bypassed =
        concat(source.name, " is read at coordinates that may be anywhere. Ask for that of what it reads");
    const Expr owning =
        redirect_calls(nullptr, func->definitions[0].values[element], [](auto *callee) { return callee; });
    const Flows flows = find_flows(substitute(with_constraints(owning), pair_up(func->variables, contribution.index)),
                                   contribution.value);
    for (const auto &[read, flow] : flows.arrivals) {
      Contribution inner{contribution.axes, read->operands, contribution.conditions,
                         flow.value,        read,           contribution.predicate};
      inner.conditions.push_back(flow.guard);
      add(std::move(inner));
    }
    for (const auto &[operand, reason] : flows.obstacles) {
      block(operand, concat("in ", func->name, ", ", reason));
    }
  }

  void block(const Expr &value, const std::string &reason) override {
    for (const Expr &read : smooth_sources(value)) {
      std::string &failure = source_of(read).failure;
      failure = failure.empty() ? reason : failure;
    }
  }

private:
  /// Something that is read.
  struct Source {
    uint64_t id;
    std::string name;
    std::vector<Expr> variables;
    std::vector<Type> types;
    /// Only an input has these.
    std::optional<Box> bounds = {};
    std::vector<Accumulator> elements = {};
    /// Why its adjoint is unknown, and so those of its producers.
    std::string failure = {};
    /// Why its own is incomplete, though its producers have theirs.
    std::string bypassed = {};
  };

  Source &source_of(const Expr &read) {
    const FuncContents *func = callee_of(read);
    const auto *param = entity_as<ParameterVariable>(read);
    const Entity &entity = func != nullptr ? identity_of(*func) : *read->entity;
    const uint64_t id = param != nullptr ? param->binding->id : entity.id;
    Source *&source = by_id_[id];
    if (source != nullptr) {
      return *source;
    }
    if (func != nullptr && !func->is_image) {
      source = &sources_.emplace_back(id, entity.name, func->variables, func->types);
    } else {
      const int dimensions = static_cast<int>(read->operands.size());
      source = &sources_.emplace_back(id, entity.name, expand_placeholder({unwrap(_)}, dimensions, entity.name),
                                      std::vector{read.type()}, box_of(bounds_of(entity), entity.name));
    }
    for (const Type type : source->types) {
      source->elements.emplace_back(workspace_, "d_" + source->name, source->variables, type, source->bounds);
    }
    return *source;
  }

  static Region bounds_of(const Entity &input) {
    if (const auto *embedded = dynamic_cast<const EmbeddedBuffer *>(&input)) {
      return region_of(embedded->buffer);
    }
    const auto *parameter = dynamic_cast<const ParameterContents *>(&input);
    if (parameter == nullptr) {
      return {};
    }
    OutputImageParam image;
    Access::parameter(image) = parameter->binding->parameter.lock();
    return region_of(image);
  }

  void reverse(const FuncContents &func, Source &source) {
    Adjoints adjoints;
    for (Accumulator &element : source.elements) {
      adjoints.push_back(source.failure.empty() ? element.finish() : Adjoint());
    }
    const bool is_output = std::ranges::count(outputs_, &func) > 0;
    for (size_t stage = func.definitions.size(); stage-- > 0;) {
      record(source, static_cast<int>(stage) - 1, adjoints);
      if (source.failure.empty()) {
        Reversed reversed = reverse_stage(func, stage, is_output, adjoints, *this, workspace_);
        adjoints = std::move(reversed.before);
        source.failure = reversed.failure.empty() ? source.failure : reversed.failure;
      }
      for (const Expr &value : source.failure.empty() ? std::vector<Expr>() : func.definitions[stage].values) {
        block(value, source.failure);
      }
    }
  }

  void record(const Source &source, int update, const Adjoints &adjoints) {
    Entry entry{
        source.id, {source.name, update}, {}, {}, {}, source.failure.empty() ? source.bypassed : source.failure};
    if (entry.failure.empty()) {
      std::optional<Box> region;
      for (const Adjoint &adjoint : adjoints) {
        if (adjoint.func != nullptr) {
          region = region ? Knowledge().hull(*region, adjoint.region) : adjoint.region;
        }
      }
      if (!region) {
        return;
      }
      for (const Interval &range : *region) {
        entry.region.emplace_back(wrap(range.min), wrap(Knowledge().extent(range)));
      }
      entry.padded = padded_to(source, adjoints, source.bounds.value_or(Box(region->size())));
      entry.unpadded = padded_to(source, adjoints, *region);
    }
    entries_.push_back(std::move(entry));
  }

  /// The adjoints as one Func that may be read anywhere in the box.
  Func padded_to(const Source &source, const Adjoints &adjoints, const Box &box) {
    Axes axes;
    for (size_t d = 0; d < box.size(); d++) {
      axes.push_back({source.variables[d], box[d]});
    }
    std::vector<Expr> values;
    for (const Adjoint &adjoint : adjoints) {
      const Type type = source.types[values.size()], stored = type.is_float() && type.bits() >= 16 ? type : Float(32);
      const Flow flow = adjoint.func != nullptr ? adjoint.anywhere(source.variables, axes, workspace_)
                                                : Flow{boolean(true), constant(stored, 0)};
      if (adjoints.size() == 1 && is_true(flow.guard) && adjoint.func->types == std::vector{stored}) {
        return handle_to(*adjoint.func);
      }
      values.push_back(value_of({likely(flow.guard), converted(stored, flow.value)}));
    }
    const Func padded(concat("d_", source.name, "_padded"));
    define(contents_of(padded), source.variables, std::move(values));
    return padded;
  }

  Workspace workspace_;
  std::vector<FuncContents *> outputs_;
  /// A deque, since `by_id_` points into it.
  std::deque<Source> sources_;
  std::unordered_map<uint64_t, Source *> by_id_;
  std::vector<Entry> entries_;
};

const Entry *entry_of(const DerivativeContents &contents, const Func &func, int update) {
  if (update < -1 || update >= func.num_update_definitions()) {
    user_error(func.name(), " has ", func.num_update_definitions(), " updates, so it has no update(", update, ").");
  }
  return contents.find(identity_of(contents_of(func)).id, {func.name(), update});
}

Func padded_or_undefined(const Entry *entry) {
  return entry != nullptr ? *entry->padded : Func();
}

} // namespace
} // namespace ir::autodiff

using ir::autodiff::entry_of;
using ir::autodiff::padded_or_undefined;

Derivative::Derivative(const std::map<FuncKey, Func> &adjoints) {
  ir::DerivativeContents contents;
  for (const auto &[key, func] : adjoints) {
    contents.entries.push_back({0, key, func, func, {}, {}});
    contents.funcs.push_back(func);
  }
  contents_ = std::make_shared<const ir::DerivativeContents>(std::move(contents));
}

Func Derivative::operator()(const Func &func, int update) const {
  return padded_or_undefined(entry_of(*contents_, func, update));
}

Func Derivative::operator()(const Buffer<> &buffer) const {
  if (!buffer.defined()) {
    ir::user_error("An undefined Buffer has no gradient.");
  }
  return padded_or_undefined(contents_->find(ir::Access::contents(buffer)->id, {buffer.name(), -1}));
}

Func Derivative::operator()(const Param<> &param) const {
  const uint64_t id = ir::Access::parameter(static_cast<const ParamBase &>(param))->id;
  return padded_or_undefined(contents_->find(id, {param.name(), -1}));
}

Func Derivative::operator()(const std::string &name) const {
  return padded_or_undefined(contents_->find(0, {name, -1}));
}

Region Derivative::region(const Func &func, int update) const {
  const auto *entry = entry_of(*contents_, func, update);
  return entry != nullptr ? entry->region : Region(func.dimensions(), Range(0, 0));
}

Func Derivative::unpadded(const Func &func, int update) const {
  const auto *entry = entry_of(*contents_, func, update);
  return entry != nullptr ? *entry->unpadded : Func();
}

const std::vector<Func> &Derivative::funcs() const {
  return contents_->funcs;
}

Derivative propagate_adjoints(const std::vector<Func> &outputs, const std::vector<Func> &adjoints,
                              const std::vector<Region> &output_bounds) {
  if (adjoints.size() != outputs.size() || output_bounds.size() != outputs.size()) {
    ir::user_error("propagate_adjoints was given ", outputs.size(), " outputs, ", adjoints.size(), " adjoints and ",
                   output_bounds.size(), " bounds, but needs as many of each.");
  }
  std::shared_ptr<const ir::DerivativeContents> contents;
  ir::run_on_large_stack([&] {
    ir::autodiff::Propagator propagator;
    for (size_t i = 0; i < outputs.size(); i++) {
      propagator.seed(outputs[i], adjoints[i], output_bounds[i]);
    }
    contents = std::make_shared<const ir::DerivativeContents>(propagator.finish());
  });
  return ir::Access::make<Derivative>(contents);
}

Derivative propagate_adjoints(const Func &output, const Func &adjoint, const Region &output_bounds) {
  return propagate_adjoints(std::vector{output}, std::vector{adjoint}, std::vector<Region>{output_bounds});
}

Derivative propagate_adjoints(const Func &output, const Buffer<> &adjoint) {
  return propagate_adjoints(output, Func(adjoint), ir::autodiff::region_of(adjoint));
}

Derivative propagate_adjoints(const Func &output) {
  check_defined(ir::contents_of(output), "it is differentiated");
  const Func one("one");
  one(output.args()) = Tuple(std::vector<Expr>(output.outputs(), 1.0f));
  return propagate_adjoints(output, one, Region(output.dimensions(), Range(0, 1)));
}

Expr custom_gradient(const Expr &value, const std::vector<std::pair<Expr, Expr>> &partials) {
  std::vector<ir::Expr> operands{ir::unwrap(value, "custom_gradient")};
  for (const auto &[operand, partial] : partials) {
    operands.push_back(ir::unwrap(operand, "custom_gradient"));
    operands.push_back(ir::unwrap(partial, "custom_gradient"));
    if (!value.type().is_float() || !operand.type().is_float() || partial.type().is_handle()) {
      ir::user_error("custom_gradient was given the derivative of a ", value.type(), " with respect to a ",
                     operand.type(), ", but only floats have derivatives.");
    }
  }
  return value.type().is_float() ? ir::wrap(make_node(ir::Op::Call, value.type(), std::move(operands), 0,
                                                      std::make_shared<ir::GradientMark>()))
                                 : value;
}

Expr stop_gradient(const Expr &value) {
  return custom_gradient(value, {});
}

} // namespace sylvite
