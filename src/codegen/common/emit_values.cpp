// The Emitter's expressions: which are emitted once, and all but arithmetic and loads.
#include "codegen/common/emitter.h"

#include <cmath>
#include <ranges>

#include <llvm/Analysis/VectorUtils.h>

#include "arith/data.h"
#include "arith/linear.h"
#include "codegen/common/expansions.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "tables/float_formats.h"

namespace sylvite::ir {

namespace {

/// Passes put variables in the place of loads. Arithmetic on those would be emitted with the promise that it never
/// overflows.
Expr with_terms_as_data(const Expr &wrapping) {
  auto is_sum_or_product = [](const Expr &node) { return ignores_wrapping(node); };
  return rewrite(wrapping, is_sum_or_product, [](const Expr &node) {
    return ignores_wrapping(node) && !is_data(node) ? with_operands(node, {data_mark(node[0]), node[1]}) : node;
  });
}

bool is_pure(const Expr &e) {
  // An Array that moves between the host and the device has no one address.
  return !e->reads_memory && !e->has_effects && !contains_op(e, Op::Address);
}

} // namespace

llvm::Type *Emitter::type_of(Type type) {
  llvm::Type *element = builder_.getIntNTy(type.bits());
  if (type.is_handle()) {
    element = builder_.getPtrTy();
  } else if (type.is_float() && !is_short_float(type)) {
    element = type.bits() == 32 ? builder_.getFloatTy() : builder_.getDoubleTy();
  }
  return type.is_scalar() ? element : llvm::FixedVectorType::get(element, type.lanes());
}

void Emitter::bind(const Expr &e, Value *value) {
  bool pure = is_pure(e);
  if ((pure ? pure_values_ : impure_values_).insert_or_assign(e, value).second) {
    (pure ? pure_order_ : impure_order_).push_back(e);
  }
}

llvm::Value *Emitter::value_of(const Expr &e) {
  if (e.op() == Op::Constant) {
    return compute_constant(e);
  }
  const ExprMap<Value *> &known = is_pure(e) ? pure_values_ : impure_values_;
  if (auto found = known.find(e); found != known.end()) {
    return found->second;
  }
  Value *value = compute(e);
  bind(e, value);
  return value;
}

llvm::Value *Emitter::compute(const Expr &e) {
  switch (e.op()) {
  case Op::Load:
    return compute_load(e);
  case Op::Address:
    return builder_.CreateAddrSpaceCast(address_of(e), builder_.getPtrTy());
  case Op::Cast:
    return compute_cast(e);
  case Op::Reinterpret:
    return is_wrap_mark(e) ? value_of(with_terms_as_data(e[0])) : compute_reinterpret(e);
  case Op::Select: {
    Value *condition = value_of(e[0]), *if_true = value_of(e[1]);
    return builder_.CreateSelect(condition, if_true, value_of(e[2]));
  }
  case Op::Branch:
    return emit_choice(value_of(e[0]), [&] { return value_of(e[1]); }, [&] { return value_of(e[2]); });
  case Op::Not:
    return builder_.CreateNot(value_of(e[0]));
  case Op::Concat:
    return compute_concat(e);
  case Op::Ramp:
  case Op::Broadcast:
  case Op::Slice:
    return compute_shuffle(e);
  case Op::String:
  case Op::Call:
  case Op::Print:
  case Op::Require:
  case Op::Builtin:
    return compute_special(e);
  case Op::Variable:
    internal_error("the variable ", e, " is not bound where code is generated for it");
  case Op::Constant:
  case Op::Reference:
  case Op::Likely:
  case Op::PromiseAtLeast:
  case Op::PromiseAtMost:
  case Op::Undefined:
    internal_error(e, " should not reach code generation");
  default:
    break;
  }
  if (is_short_float(e[0].type())) {
    return compute_short_float(e);
  }
  if (e.op() == Op::Math) {
    return compute_math(e);
  }
  if (Value *clamped = capabilities_.has_vector_unit && is_extreme(e) ? compute_vector_clamp(e) : nullptr) {
    return clamped;
  }
  return e[0].type().is_float() ? compute_float(e) : compute_integer(e);
}

llvm::Value *Emitter::compute_constant(const Expr &e) {
  Type type = e.type();
  if (type.is_handle()) {
    return builder_.CreateIntToPtr(builder_.getInt64(e->payload), builder_.getPtrTy());
  }
  if (!type.is_float()) {
    return llvm::ConstantInt::get(type_of(type), e->payload, type.is_int());
  }
  double value = *as_float(e);
  if (is_short_float(type)) {
    return builder_.getIntN(type.bits(), float_format(type)->to_bits(value));
  }
  return llvm::ConstantFP::get(type_of(type), value);
}

llvm::Value *Emitter::compute_cast(const Expr &e) {
  Type from = e[0].type(), to = e.type();
  if (from == to) {
    return value_of(e[0]);
  }
  if (to.is_bool()) {
    return value_of(not_equal(e[0], constant(from, 0)));
  }
  if (is_short_float(from) || is_short_float(to)) {
    return compute_half_cast(e);
  }
  if (from.is_handle() || to.is_handle()) {
    return builder_.CreateBitOrPointerCast(value_of(e[0]), type_of(to));
  }
  Value *value = value_of(e[0]);
  llvm::Type *type = type_of(to);
  if (to.is_float()) {
    if (from.is_float()) {
      return builder_.CreateFPCast(value, type);
    }
    return from.is_int() ? builder_.CreateSIToFP(value, type) : builder_.CreateUIToFP(value, type);
  }
  return from.is_float() ? compute_float_to_integer(e) : builder_.CreateIntCast(value, type, from.is_int());
}

/// The index of a table is often a float that is converted and then clamped, by the user and again for its bounds. One
/// clamp does for all of them, and it makes most of the conversion's own care needless. Null for anything else.
llvm::Value *Emitter::compute_vector_clamp(const Expr &e) {
  if (e.type().element_of() != Int(32) || e.type().is_scalar()) {
    return nullptr;
  }
  auto is_uniform = [](const Expr &side) { return side.op() == Op::Broadcast && side[0].type().is_scalar(); };
  std::vector<Expr> limits;
  Expr inner = e;
  for (; is_extreme(inner) && (is_uniform(inner[0]) || is_uniform(inner[1]));
       inner = Expr(inner[is_uniform(inner[1]) ? 0 : 1])) {
    limits.push_back(inner);
  }
  if (!is_float_to_integer(inner) || inner[0].type().element_of() != Float(32)) {
    return nullptr;
  }
  Expr low = type_min(Int(32)), high = type_max(Int(32));
  for (const Expr &step : std::views::reverse(limits)) {
    const Expr &limit = step[is_uniform(step[1]) ? 1 : 0][0];
    high = step.op() == Op::Min ? min(high, limit) : high;
    low = binary(step.op(), low, limit);
  }
  if (context_.analyzer.range(low).min.value_or(-1) < 0) {
    return nullptr;
  }
  low = context_.analyzer.simplify(low);
  high = max(low, high);
  const auto in_lanes = [&](const Expr &limit) { return value_of(broadcast(limit, e.type().lanes())); };
  // Limits that a float holds exactly can be applied before the conversion.
  const bool are_exact = context_.analyzer.range(high).max.value_or(INT32_MAX) <= 1 << 24;
  Value *value = value_of(inner[0]), *least = in_lanes(cast(Float(32), are_exact ? low : Expr(0))),
        *greatest = in_lanes(are_exact ? cast(Float(32), high) : float_constant(Float(32), 0x1p31));
  // Not a select: LLVM drops one that follows a maximum with the same constant, though that lets a NaN through.
  llvm::FastMathFlags either_zero;
  either_zero.setNoSignedZeros();
  value = builder_.CreateBinaryIntrinsic(llvm::Intrinsic::maximumnum, value, least, either_zero);
  Value *fits = builder_.CreateFCmpOLT(value, greatest);
  if (are_exact) {
    return builder_.CreateFPToSI(builder_.CreateSelect(fits, value, greatest), type_of(e.type()));
  }
  value = builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, builder_.CreateFPToSI(value, type_of(e.type())),
                                         in_lanes(high));
  value = builder_.CreateSelect(fits, value, in_lanes(high));
  return is_constant(low, 0) ? value : builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, value, in_lanes(low));
}

/// LLVM's own saturating conversions are slow, for vectors and in kernels alike.
llvm::Value *Emitter::compute_float_to_integer(const Expr &e) {
  const Type from = e[0].type(), to = e.type();
  Value *value = value_of(e[0]);
  llvm::Type *wide = type_of(Int(std::max(to.bits(), 32), to.lanes()));
  const bool is_unsigned = to.is_uint() && to.bits() >= 32;
  if (capabilities_.converts_with_saturation && from == Float(32) && to.bits() <= 32) {
    value =
        builder_.CreateIntrinsic(is_unsigned ? llvm::Intrinsic::nvvm_f2ui_rz : llvm::Intrinsic::nvvm_f2i_rz, {value});
    if (to.bits() < 32) {
      value = builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, value, builder_.getInt32(*as_int(type_min(to))));
      value = builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, value, builder_.getInt32(*as_int(type_max(to))));
    }
    return builder_.CreateTrunc(value, type_of(to));
  }
  const auto number = [&](double known) { return llvm::ConstantFP::get(value->getType(), known); };
  const double limit = std::ldexp(1.0, to.is_int() ? to.bits() - 1 : to.bits());
  Value *least = number(to.is_int() ? -limit : 0), *greatest = number(limit - 1);
  Value *inside = to.is_int() ? builder_.CreateSelect(builder_.CreateFCmpORD(value, value), value, number(0)) : value;
  inside = builder_.CreateSelect(builder_.CreateFCmpOGT(inside, least), inside, least);
  const bool holds_greatest = from.element_of().can_represent(to.element_of());
  if (holds_greatest) {
    inside = builder_.CreateSelect(builder_.CreateFCmpOLT(inside, greatest), inside, greatest);
  }
  Value *whole = is_unsigned ? builder_.CreateFPToUI(inside, wide) : builder_.CreateFPToSI(inside, wide);
  return holds_greatest
             ? builder_.CreateTrunc(whole, type_of(to))
             : builder_.CreateSelect(builder_.CreateFCmpOLT(inside, number(limit)), whole, value_of(type_max(to)));
}

llvm::Value *Emitter::compute_reinterpret(const Expr &e) {
  Type from = e[0].type(), to = e.type();
  Value *value = value_of(e[0]);
  if (from.is_handle()) {
    value = builder_.CreatePtrToInt(value, type_of(from.with_code(Type::UInt)));
  }
  value = builder_.CreateBitCast(value, type_of(to.is_handle() ? to.with_code(Type::UInt) : to));
  return to.is_handle() ? builder_.CreateIntToPtr(value, type_of(to)) : value;
}

llvm::Value *Emitter::lane_of(Value *value, int lane) {
  return value->getType()->isVectorTy() ? builder_.CreateExtractElement(value, lane) : value;
}

llvm::Value *Emitter::from_lanes(Type type, Callback<Value *(int)> lane_value) {
  if (type.is_scalar()) {
    return lane_value(0);
  }
  // The constant lanes go in at once, since inserting one into a constant copies all the others.
  std::vector<llvm::Constant *> constants(type.lanes(), llvm::PoisonValue::get(type_of(type.element_of())));
  std::vector<std::pair<int, Value *>> others;
  for (int lane = 0; lane < type.lanes(); lane++) {
    Value *value = lane_value(lane);
    if (auto *known = llvm::dyn_cast<llvm::Constant>(value)) {
      constants[lane] = known;
    } else {
      others.emplace_back(lane, value);
    }
  }
  Value *vector = llvm::ConstantVector::get(constants);
  for (const auto &[lane, value] : others) {
    vector = builder_.CreateInsertElement(vector, value, lane);
  }
  return vector;
}

llvm::Value *Emitter::repeat(Value *value, int times) {
  auto *type = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  if (!type) {
    return builder_.CreateVectorSplat(times, value);
  }
  std::vector<int> mask(type->getNumElements() * times);
  for (size_t i = 0; i < mask.size(); i++) {
    mask[i] = static_cast<int>(i % type->getNumElements());
  }
  return builder_.CreateShuffleVector(value, mask);
}

llvm::Value *Emitter::compute_shuffle(const Expr &e) {
  int lanes = e.type().lanes(), part_lanes = e[0].type().lanes();
  if (e.op() == Op::Broadcast) {
    return lanes == part_lanes ? value_of(e[0]) : repeat(value_of(e[0]), lanes / part_lanes);
  }
  if (e.op() == Op::Slice) {
    Value *vector = value_of(e[0]);
    auto first = static_cast<int>(e->payload);
    return lanes == 1 ? lane_of(vector, first)
                      : builder_.CreateShuffleVector(vector, llvm::createSequentialMask(first, lanes, 0));
  }
  if (e.op() == Op::Ramp) {
    if (lanes == part_lanes) {
      return value_of(e[0]);
    }
    std::vector<Expr> steps;
    steps.reserve(lanes);
    for (int lane = 0; lane < lanes; lane++) {
      steps.push_back(constant(e.type().element_of(), lane / part_lanes));
    }
    int times = lanes / part_lanes;
    return value_of(broadcast(e[0], times) + broadcast(e[1], times) * concat_lanes(std::move(steps)));
  }
  std::vector<Value *> parts;
  bool equal_parts = true;
  for (const Expr &part : e->operands) {
    parts.push_back(value_of(part));
    equal_parts = equal_parts && part.type().lanes() == part_lanes;
  }
  if (equal_parts && part_lanes > 1 && parts.size() > 1) {
    return llvm::concatenateVectors(builder_, parts);
  }
  std::vector<Value *> scalars;
  for (size_t part = 0; part < parts.size(); part++) {
    for (int lane = 0; lane < e[part].type().lanes(); lane++) {
      scalars.push_back(lane_of(parts[part], lane));
    }
  }
  return from_lanes(e.type(), [&](int lane) { return scalars[lane]; });
}

} // namespace sylvite::ir
