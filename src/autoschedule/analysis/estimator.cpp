#include "autoschedule/analysis/estimator.h"

#include <algorithm>

#include "ir/traverse.h"
#include "lang/algorithm/gradient_mark.h"
#include "lang/online/terms.h"

namespace sylvite::ir {

namespace {

/// With no estimates, a buffer is a long vector, or some large planes.
constexpr double guessed_length = 1 << 22, guessed_side = 4096, guessed_planes = 4;
constexpr double guessed_integer = 1024;
constexpr int deepest_constraint = 8, deepest_index_func = 8;

Span number(double value, bool is_fixed = true, bool is_guess = false) {
  return {value, value, is_fixed, is_guess};
}

/// As in the compiler's bounds, wide types have none.
Span span_of_type(Type type) {
  if (!type.is_int_or_uint() || type.bits() >= 32) {
    return {-infinity, infinity};
  }
  const double count = std::ldexp(1, type.bits());
  return type.is_int() ? Span{-count / 2, count / 2 - 1} : Span{0, count - 1};
}

bool moves(const Coordinate &c) {
  return std::ranges::any_of(c.steps, [](const auto &step) { return step.slope != 0; });
}

bool is_number(const Coordinate &c) {
  return !moves(c) && c.offset.min == c.offset.max;
}

Coordinate with_doubts_of(Coordinate c, const Span &source) {
  c.offset.is_fixed = c.offset.is_fixed && source.is_fixed;
  c.offset.is_guess = c.offset.is_guess || source.is_guess;
  return c;
}

/// Rounded down. `grain` is the least step of its value.
Coordinate floored(Coordinate c, double grain) {
  if (moves(c)) {
    c.offset.min -= 1 - grain;
    c.is_affine = false;
  } else {
    c.offset.min = std::floor(c.offset.min);
    c.offset.max = std::floor(c.offset.max);
  }
  c.floor = std::floor(c.floor);
  c.ceiling = std::floor(c.ceiling);
  return c;
}

} // namespace

class Estimator::Evaluation {
public:
  /// With `opened`, it looks into the Funcs that compute on their coordinates, and lists them there.
  Evaluation(Estimator &estimator, const Spans &spans, std::vector<const FuncContents *> *opened = nullptr)
      : estimator_(estimator), spans_(spans), opened_(opened) {}

  Coordinate of(const Expr &e) {
    if (const auto known = done_.find(e); known != done_.end()) {
      return known->second;
    }
    Coordinate value = evaluate(e);
    const Span found = value.span(spans_), allowed = span_of_type(e.type());
    if (!(found.min >= allowed.min && found.max <= allowed.max && found.min < infinity && found.max > -infinity)) {
      value = unknown(e, allowed);
    }
    return done_[e] = value;
  }

private:
  Coordinate unknown(const Expr &e, const Span &span) {
    Point sources;
    std::ranges::transform(e->operands, std::back_inserter(sources), [&](const Expr &part) { return of(part); });
    Coordinate result = somewhere_in(span, sources);
    result.tag += e->fingerprint.low;
    return result;
  }

  Coordinate evaluate(const Expr &e) {
    switch (e.op()) {
    case Op::Constant:
      return {.offset = number(as_float(e).value_or(static_cast<double>(as_int(e).value_or(INT64_MAX))))};
    case Op::Variable: {
      const auto *argument = entity_as<ParameterVariable>(e);
      return argument != nullptr ? Coordinate{.offset = estimator_.argument(*argument, e.type())} : Coordinate::of(e);
    }
    case Op::Reference:
      return read(e);
    case Op::Cast:
      return is_float_to_integer(e) ? floored(of(e[0]) + Coordinate{.offset = {0, moves(of(e[0])) ? 1.0 : 0}}, 0)
                                    : of(e[0]);
    case Op::Likely:
      return of(e[0]);
    case Op::Add:
      return of(e[0]) + of(e[1]);
    case Op::Sub:
      return of(e[0]) + of(e[1]) * -1;
    case Op::Mul:
      return product(e);
    case Op::Div:
    case Op::ShiftRight:
    case Op::ShiftLeft:
      return scaled(e);
    case Op::Mod:
    case Op::BitAnd:
      return remainder(e);
    case Op::Min:
    case Op::PromiseAtMost:
      return least(of(e[0]), of(e[1]));
    case Op::Max:
    case Op::PromiseAtLeast:
      return least(of(e[0]) * -1, of(e[1]) * -1) * -1;
    case Op::Select:
    case Op::Branch:
      return choice(e);
    case Op::Require:
      return of(e[1]);
    case Op::Math:
      return function(e);
    default:
      return is_gradient_mark(e) || e.op() == Op::Print ? of(e[0]) : unknown(e, span_of_type(e.type()));
    }
  }

  Coordinate read(const Expr &e) {
    const FuncContents *func = callee_of(e);
    if (opened_ != nullptr && depth_ < deepest_index_func && estimator_.positional_funcs_.contains(func)) {
      opened_->push_back(func);
      depth_++;
      Coordinate value = of(definition_of(e));
      depth_--;
      return value;
    }
    const auto known = estimator_.values_.find(func);
    return unknown(e, known != estimator_.values_.end() ? known->second[e->payload] : span_of_type(e.type()));
  }

  Coordinate product(const Expr &e) {
    const Coordinate a = of(e[0]), b = of(e[1]);
    if (is_number(a) || is_number(b)) {
      const Span &factor = (is_number(a) ? a : b).offset;
      return with_doubts_of((is_number(a) ? b : a) * factor.min, factor);
    }
    const Span left = a.span(spans_), right = b.span(spans_);
    if (!left.is_bounded() || !right.is_bounded()) {
      return unknown(e, span_of_type(e.type()));
    }
    const Coordinate whole{.offset = left};
    return with_doubts_of(unknown(e, hull((whole * right.min).offset, (whole * right.max).offset)), right);
  }

  Coordinate scaled(const Expr &e) {
    const Coordinate by = of(e[1]);
    if (!is_number(by) || (e.op() == Op::Div && by.offset.min == 0)) {
      return unknown(e, span_of_type(e.type()));
    }
    const double divisor = e.op() == Op::Div          ? by.offset.min
                           : e.op() == Op::ShiftRight ? std::exp2(by.offset.min)
                                                      : std::exp2(-by.offset.min);
    const Coordinate quotient = with_doubts_of(of(e[0]) * (1 / divisor), by.offset);
    return e.type().is_float() || std::abs(divisor) <= 1 ? quotient : floored(quotient, 1 / std::abs(divisor));
  }

  Coordinate remainder(const Expr &e) {
    Span limit = of(e[1]).span(spans_);
    if (e.type().is_float() || limit.min < 0 || (e.op() == Op::Mod && limit.max < 1)) {
      return unknown(e, span_of_type(e.type()));
    }
    if (e.op() == Op::Mod && is_number(of(e[0])) && limit.min == limit.max && of(e[0]).offset.min >= 0) {
      return with_doubts_of(with_doubts_of({.offset = number(std::fmod(of(e[0]).offset.min, limit.max))}, limit),
                            of(e[0]).offset);
    }
    limit.min = 0;
    limit.max -= e.op() == Op::Mod ? 1 : 0;
    return unknown(e, limit);
  }

  Coordinate least(Coordinate a, Coordinate b) const {
    if (moves(b) && !moves(a)) {
      std::swap(a, b);
    }
    const Span own = a.span(spans_), limit = b.span(spans_);
    if (moves(a) && is_number(b)) {
      a.ceiling = std::min(a.ceiling, limit.is_guess && own.is_bounded() ? std::max(limit.max, own.max) : limit.max);
      a.is_affine = false;
      a.has_fixed_limits = a.has_fixed_limits && limit.is_fixed;
      return a;
    }
    Span both = hull(own, limit);
    both.max = std::min(own.max, limit.max);
    return is_number(a) && is_number(b) ? Coordinate{.offset = both} : somewhere_in(both, {a, b});
  }

  Coordinate choice(const Expr &e) {
    // A boundary condition is as its interior, but for the tiles at the edges.
    if (e[2].op() == Op::Likely && of(e[2]).is_clamped()) {
      return with_doubts_of(of(e[2]), {.is_fixed = false});
    }
    return hull(of(e[1]), of(e[2]), spans_) + somewhere_in({}, {of(e[0])});
  }

  Coordinate function(const Expr &e) {
    if (is_math(e, MathFunction::Negate)) {
      return of(e[0]) * -1;
    }
    if (is_math(e, MathFunction::Floor, MathFunction::Trunc)) {
      return floored(of(e[0]) + Coordinate{.offset = {0, is_math(e, MathFunction::Floor) ? 0 : 1 - 1e-6}}, 0);
    }
    Span size = span_of_type(e.type());
    if (is_math(e, MathFunction::Abs)) {
      size = of(e[0]).span(spans_);
      size = {0, std::max(-size.min, size.max), size.is_fixed, size.is_guess};
    }
    return unknown(e, size);
  }

  Estimator &estimator_;
  const Spans &spans_;
  std::vector<const FuncContents *> *opened_;
  int depth_ = 0;
  ExprMap<Coordinate> done_;
};

void Estimator::learn_values(const FuncContents &func) {
  if (func.definitions.size() != 1 || func.is_image || !func.extern_name.empty()) {
    return;
  }
  std::vector<Span> spans;
  for (const Expr &value : func.definitions[0].values) {
    const Spans anywhere;
    spans.push_back(Evaluation(*this, anywhere).of(value).span(anywhere));
    visit(value, [&](const Expr &node) {
      if ((node.op() == Op::Variable && is_pure_variable(node)) || positional_funcs_.contains(callee_of(node))) {
        positional_funcs_.insert(&func);
      }
      return node.op() != Op::Reference;
    });
  }
  values_[&func] = std::move(spans);
}

Coordinate Estimator::coordinate(const Expr &index, const Spans &spans) {
  Coordinate closed = Evaluation(*this, spans).of(index);
  if (!index->reads_memory || closed.offset.is_bounded()) {
    return closed;
  }
  std::vector<const FuncContents *> opened;
  Coordinate open = Evaluation(*this, spans, &opened).of(index);
  if (!open.offset.is_bounded()) {
    return closed;
  }
  index_funcs_.insert(opened.begin(), opened.end());
  return open;
}

Span Estimator::span(const Expr &min, const Expr &extent) {
  const Span first = uniform(min), count = uniform(extent);
  if (!first.is_bounded() || !count.is_bounded()) {
    return {0, guessed_integer - 1, false, true};
  }
  return {first.min, first.min + std::max(count.max, 1.0) - 1,
          first.is_fixed && count.is_fixed && !min->reads_memory && !extent->reads_memory, count.is_guess};
}

Span Estimator::span(const ParameterContents &buffer, int dimension) {
  const Span first = field(buffer, dimension, Field::Min), count = field(buffer, dimension, Field::Extent);
  return {first.min, first.min + std::max(count.max, 1.0) - 1, first.is_fixed && count.is_fixed, count.is_guess};
}

Span Estimator::field(const ParameterContents &buffer, int dimension, Field which) {
  const ParameterContents::Dimension &given = buffer.dimensions[dimension];
  const auto value_of = [&](const Expr &e) {
    if (!e.defined() || constraints_open_ >= deepest_constraint) {
      return number(infinity, false, true);
    }
    constraints_open_++;
    const Span value = uniform(e);
    constraints_open_--;
    return value;
  };
  const Span constrained = value_of(given.constraints[static_cast<int>(which)]);
  if (constrained.is_bounded() && !constrained.is_guess) {
    return constrained;
  }
  const auto part_of = [&](const sylvite_dimension_t &shape) {
    return number(which == Field::Min ? shape.min : which == Field::Extent ? shape.extent : shape.stride, false);
  };
  if (const auto example = examples_.find(buffer.binding->id); example != examples_.end()) {
    return part_of(example->second[dimension]);
  }
  const Span estimated = value_of(which == Field::Min      ? given.min_estimate
                                  : which == Field::Extent ? given.extent_estimate
                                                           : Expr());
  if (estimated.is_bounded()) {
    return number(estimated.max, false, estimated.is_guess);
  }
  if (const Buffer<> bound = buffer.binding->bound.get(); bound.defined()) {
    return part_of(bound.raw_buffer()->dim[dimension]);
  }
  const double extent = buffer.dimensions.size() == 1 ? guessed_length : dimension < 2 ? guessed_side : guessed_planes;
  return which == Field::Min ? number(0, false) : number(extent, false, true);
}

Span Estimator::argument(const ParameterVariable &variable, Type type) {
  const std::shared_ptr<ParameterContents> parameter = variable.binding->parameter.lock();
  if (parameter && variable.field != Field::Value) {
    return field(*parameter, variable.dimension, variable.field);
  }
  if (parameter && parameter->estimate && !(examples_.contains(variable.binding->id) && type == Int(32))) {
    return number(*parameter->estimate, false);
  }
  if (const std::optional<uint64_t> bits = variable.binding->value.get(); bits && type == Int(32)) {
    return number(static_cast<int32_t>(*bits), false);
  }
  const Expr most = parameter ? parameter->max_value : Expr();
  const double usual = type.is_float() ? 1 : std::min(guessed_integer, span_of_type(type).max);
  return number(most.defined() && as_int(most) ? std::min(static_cast<double>(*as_int(most)), usual) : usual, false,
                true);
}

int dense_dimension(const ParameterContents &buffer) {
  const auto dense = std::ranges::find_if(buffer.dimensions, [](const ParameterContents::Dimension &each) {
    const Expr &stride = each.constraints[static_cast<int>(Field::Stride)];
    return stride.defined() && is_constant(stride, 1);
  });
  return dense != buffer.dimensions.end() ? static_cast<int>(dense - buffer.dimensions.begin()) : 0;
}

int dense_dimension(const Buffer<> &buffer) {
  for (int d = 0; d < buffer.dimensions(); d++) {
    if (buffer.dim(d).stride() == 1 && buffer.dim(d).extent() > 1) {
      return d;
    }
  }
  return 0;
}

} // namespace sylvite::ir
