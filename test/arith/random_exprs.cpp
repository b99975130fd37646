#include "arith/random_exprs.h"

#include <cmath>

#include "arith/data.h"
#include "arith/evaluate.h"
#include "arith/linear.h"

namespace sylvite::ir {

namespace {

bool overflows(const Expr &e) {
  if (!is_index_type(e.type()) || e.op() < Op::Add || e.op() > Op::Div) {
    return false;
  }
  __int128 a = *as_int(e[0]);
  __int128 b = *as_int(e[1]);
  __int128 exact = e.op() == Op::Add ? a + b : e.op() == Op::Sub ? a - b : e.op() == Op::Mul ? a * b : b == -1 ? -a : 0;
  return exact < *as_int(type_min(e.type())) || exact > *as_int(type_max(e.type()));
}

/// Those that have an Interval, but that `fold` leaves to the machine.
constexpr std::array<std::pair<MathFunction, double (*)(double)>, 6> library_functions{{
    {MathFunction::Exp, std::exp},
    {MathFunction::Log, std::log},
    {MathFunction::Sin, std::sin},
    {MathFunction::Cos, std::cos},
    {MathFunction::Tanh, std::tanh},
    {MathFunction::Erf, std::erf},
}};

class Evaluator {
public:
  Evaluator(const ExprMap<Expr> &values, Allowed allowed) : values_(values), allowed_(allowed) {}

  /// Undefined where there is no value.
  Expr lane(const Expr &e, int index) {
    index = e.type().is_scalar() ? 0 : index;
    switch (e.op()) {
    case Op::Constant:
      return checked(e);
    case Op::Variable:
      return checked(values_.at(e));
    case Op::Concat:
      for (const Expr &part : e->operands) {
        if (index < part.type().lanes()) {
          return lane(part, index);
        }
        index -= part.type().lanes();
      }
      return {};
    case Op::Ramp:
      return lane(e[0] + e[1] * constant(e[1].type(), index), 0);
    case Op::Broadcast:
      return lane(e[0], 0);
    case Op::Branch:
    case Op::Select: {
      Expr condition = lane(e[0], index);
      return condition.defined() ? lane(e[is_true(condition) ? 1 : 2], index) : condition;
    }
    case Op::Slice:
      return lane(e[0], static_cast<int>(e->payload) + index);
    default:
      break;
    }
    if (auto found = done_[index].find(e); found != done_[index].end()) {
      return found->second;
    }
    std::vector<Expr> operands;
    for (const Expr &operand : e->operands) {
      operands.push_back(lane(operand, index));
      if (!operands.back().defined()) {
        return done_[index][e] = Expr();
      }
    }
    const Expr scalar = make_node(e.op(), e.type().element_of(), operands, e->payload, e->entity);
    return done_[index][e] = checked(apply(scalar, allowed_.wrapping_data && is_data(e)));
  }

private:
  /// All NaNs are one value.
  Expr checked(const Expr &value) const {
    const double number = as_float(value).value_or(0);
    if (std::isfinite(number)) {
      return value;
    }
    return !allowed_.non_finite_floats ? Expr() : std::isnan(number) ? float_constant(value.type(), NAN) : value;
  }

  static Expr apply(const Expr &e, bool may_wrap) {
    for (const auto &[function, direct] : library_functions) {
      if (e.op() == Op::Math && e->payload == static_cast<uint64_t>(function)) {
        return float_constant(e.type(), direct(*as_float(e[0])));
      }
    }
    if (e.op() == Op::Load) {
      // Memory holds a scrambled copy of each index.
      return constant(e.type(), is_true(predicate_of(e)) ? (*as_int(e[0]) * 265443576 >> 7) % 300 : 0);
    }
    bool breaks_promise = (e.op() == Op::PromiseAtLeast && is_true(fold(e[0] < e[1]))) ||
                          (e.op() == Op::PromiseAtMost && is_true(fold(e[0] > e[1])));
    return breaks_promise || (overflows(e) && !may_wrap) ? Expr() : fold(e);
  }

  const ExprMap<Expr> &values_;
  Allowed allowed_;
  std::array<ExprMap<Expr>, 4> done_;
};

} // namespace

std::optional<std::vector<Expr>> evaluate_lanes(const Expr &e, const ExprMap<Expr> &values, Allowed allowed) {
  Evaluator evaluator(values, allowed);
  std::vector<Expr> lanes;
  for (int index = 0; index < e.type().lanes(); index++) {
    lanes.push_back(evaluator.lane(e, index));
    if (!lanes.back().defined()) {
      return std::nullopt;
    }
  }
  return lanes;
}

RandomExprs::RandomExprs(unsigned seed, Mix mix)
    : engine_(seed), indices_only_(mix == Mix::Indices), huge_indices_(mix == Mix::HugeIndices || mix == Mix::Data),
      data_only_(mix == Mix::Data), bytes_(symbols_.array("bytes", UInt(8), Array::Role::Input, MemoryType::Heap)),
      words_(symbols_.array("words", Int(32), Array::Role::Input, MemoryType::Heap)) {}

Type RandomExprs::any_type() {
  constexpr std::array types{Int(32),  Int(32),  Int(64), Int(8),    Int(16),   UInt(8),   UInt(8),   UInt(16),
                             UInt(32), UInt(64), Bool(),  Float(32), Float(32), Float(64), Float(16), BFloat(16)};
  return indices_only_ || (data_only_ && between(0, 2) != 0) ? Int(32) : types[between(0, types.size() - 1)];
}

Expr RandomExprs::any_constant(Type type) {
  if (type.is_float() && between(0, 7) == 0) {
    constexpr std::array<double, 12> edges{0,      0x1p-149, 0x1p-126, 0x1p-24, 0x1p-14,  65504,
                                           0x1p24, 0x1p31,   0x1p63,   0x1p127, INFINITY, NAN};
    const double edge = edges[between(0, edges.size() - 1)];
    return float_constant(type, between(0, 1) == 0 ? edge : -edge);
  }
  if (type.is_float()) {
    return float_constant(type, between(-40, 40) / (between(0, 1) == 0 ? 1.0 : 8.0));
  }
  if ((huge_indices_ || !is_index_type(type.element_of())) && between(0, 3) == 0) {
    auto edge = static_cast<int64_t>(uint64_t{1} << between(std::max(type.bits() - 2, 0), type.bits()) % 64);
    return constant(type, static_cast<int64_t>(static_cast<uint64_t>(edge) + between(-3, 2)));
  }
  return constant(type, between(0, 4) == 0 ? between(-40, 40) : between(-4, 9));
}

Expr RandomExprs::add_variable(Type type) {
  return variables_.emplace_back(symbols_.variable("v" + std::to_string(variables_.size()), type));
}

Expr RandomExprs::leaf(Type type) {
  if (type.is_vector()) {
    Expr scalar = any_expr(type.element_of(), 1);
    bool is_ramp = type.is_int_or_uint() && !type.is_bool() && between(0, 1) == 0;
    return is_ramp ? ramp(scalar, leaf(scalar.type()), type.lanes()) : broadcast(scalar, type.lanes());
  }
  for (int attempt = between(0, 4) == 0 ? 9 : 0; attempt < 9 && !variables_.empty(); attempt++) {
    const std::vector<Expr> &pool = attempt < 2 && !made_.empty() && between(0, 2) == 0 ? made_ : variables_;
    if (const Expr &found = pool[between(0, static_cast<int>(pool.size()) - 1)]; found.type() == type) {
      return found;
    }
  }
  return any_constant(type);
}

Expr RandomExprs::condition(int lanes, int depth) {
  int choice = between(0, 9);
  if (choice < 2) {
    return binary(choice == 0 ? Op::And : Op::Or, any_expr(Bool(lanes), depth), any_expr(Bool(lanes), depth));
  }
  if (choice == 2) {
    return !any_expr(Bool(lanes), depth);
  }
  constexpr std::array ops{Op::Equal, Op::NotEqual, Op::Less, Op::Less, Op::Less, Op::LessEqual, Op::LessEqual};
  Type type = any_type().with_lanes(lanes);
  return binary(ops[choice - 3], any_expr(type, depth), any_expr(type, depth));
}

Expr RandomExprs::index(Type type, int depth) {
  constexpr std::array factors{2, 2, 3, 4, 4, 8, 16, -1, -2};
  Expr a = any_expr(type, depth);
  Expr factor = between(0, 9) == 0 ? any_constant(type) : constant(type, factors[between(0, factors.size() - 1)]);
  switch (between(0, 15)) {
  case 0:
  case 1:
    return a * factor;
  case 2:
  case 3:
    return a / factor;
  case 4:
    return a % factor;
  case 5:
    return a + any_constant(type);
  case 6: {
    Expr divisor = between(0, 2) == 0 ? leaf(type) : factor;
    return a / divisor * divisor + (between(0, 1) == 0 ? a : a / 2) % divisor;
  }
  case 7: {
    Expr stride = leaf(type);
    return binary(between(0, 1) == 0 ? Op::Div : Op::Mod, a * stride + leaf(type), stride);
  }
  case 8:
    return clamp(a, leaf(type), leaf(type));
  default: {
    constexpr std::array ops{Op::Add, Op::Add, Op::Add, Op::Sub, Op::Sub, Op::Mul, Op::Min, Op::Min, Op::Max, Op::Max};
    return binary(ops[between(0, ops.size() - 1)], a, any_expr(type, depth));
  }
  }
}

Expr RandomExprs::rare_operation(Type type, int depth) {
  const int choice = between(0, 4);
  if (choice == 0 && type.is_vector()) {
    const int first = between(0, 1);
    const Expr half = slice_lanes(any_expr(type, depth), first, type.lanes() / 2);
    return concat_lanes({half, any_expr(half.type(), depth)});
  }
  if (choice == 0 && !data_only_) {
    return make_node(Op::Branch, type, {any_expr(Bool(), depth), any_expr(type, depth), any_expr(type, depth)});
  }
  if (choice == 1 && type.is_scalar()) {
    return slice_lanes(any_expr(type.with_lanes(4), depth), between(0, 3));
  }
  if (const Type source = any_type().with_lanes(type.lanes()); choice == 2 && source.bits() == type.bits()) {
    return reinterpret(type, any_expr(source, depth));
  }
  const Expr a = any_expr(type, depth);
  if (type.is_float()) {
    return choice == 3 ? math(MathFunction::Fma, {a, any_expr(type, depth), any_expr(type, depth)})
                       : math(library_functions[between(0, library_functions.size() - 1)].first, {a});
  }
  if (choice == 3 || type.is_bool()) {
    return !a;
  }
  return math(between(0, 1) == 0 ? MathFunction::CountLeadingZeros : MathFunction::CountTrailingZeros, {a});
}

Expr RandomExprs::operation(Type type, int depth) {
  if (!indices_only_ && between(0, 9) == 0) {
    return rare_operation(type, depth);
  }
  int choice = between(0, indices_only_ ? 40 : 20);
  if (choice == 0) {
    return select(any_expr(Bool(type.lanes()), depth), any_expr(type, depth), any_expr(type, depth));
  }
  if (choice == 1 && !data_only_) {
    return likely(any_expr(type, depth));
  }
  if (choice < 6 && !indices_only_) {
    return cast(type, any_expr(any_type().with_lanes(type.lanes()), depth));
  }
  if (type.is_bool()) {
    return condition(type.lanes(), depth);
  }
  if (choice == 6 && type.is_scalar() && (!indices_only_ || between(0, 3) == 0)) {
    const Expr predicate = data_only_ || between(0, 1) == 0 ? Expr() : any_expr(Bool(), depth);
    const Expr place = data_only_ ? Expr(between(0, 9)) : any_expr(Int(32), depth);
    return cast(type, load(between(0, 1) == 0 ? bytes_ : words_, {place}, predicate));
  }
  if (choice == 7 || (choice > 16 && type.is_float())) {
    constexpr std::array ops{Op::Div, Op::Mod, Op::Mul};
    return binary(ops[between(0, 2)], any_expr(type, depth), any_expr(type, depth));
  }
  if (choice > 12 || indices_only_) {
    return index(type, depth);
  }
  if (type.is_float()) {
    using enum MathFunction;
    constexpr std::array functions{Sqrt, Floor, Ceil, Round, Trunc, Negate, Abs};
    return math(functions[between(0, functions.size() - 1)], {any_expr(type, depth)});
  }
  if (choice == 8) {
    Type source = type.with_code(Type::Int);
    return cast(type, math(between(0, 3) == 0 ? MathFunction::Popcount : MathFunction::Abs, {any_expr(source, depth)}));
  }
  constexpr std::array ops{Op::BitAnd,    Op::BitAnd,     Op::BitOr,          Op::BitXor,
                           Op::ShiftLeft, Op::ShiftRight, Op::PromiseAtLeast, Op::PromiseAtMost};
  Op op = ops[between(0, ops.size() - 1)];
  Expr a = any_expr(type, depth);
  return make_node(op, type, {a, between(0, 1) == 0 ? constant(type, between(0, 7)) : any_expr(type, depth)});
}

Expr RandomExprs::any_expr(Type type, int depth) {
  if (depth == 0 || (!type.is_bool() && between(0, 5) == 0)) {
    return leaf(type);
  }
  return made_.emplace_back(operation(type, depth - 1));
}

} // namespace sylvite::ir
