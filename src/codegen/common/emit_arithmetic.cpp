// The Emitter's integer and float arithmetic. No float instruction carries a fast-math flag: what is fused or
// approximated is decided here, so that no later tool changes a result.
#include "codegen/common/emitter.h"

#include <bit>

#include <llvm/IR/Module.h>

#include "arith/data.h"
#include "ir/build.h"

namespace sylvite::ir {

namespace {

const char *library_name(MathFunction function) {
  using enum MathFunction;
  static constexpr std::pair<MathFunction, const char *> names[] = {
      {Sin, "sin"},       {Cos, "cos"},     {Tan, "tan"},     {Asin, "asin"},     {Acos, "acos"},   {Atan, "atan"},
      {Atan2, "atan2"},   {Sinh, "sinh"},   {Cosh, "cosh"},   {Tanh, "tanh"},     {Asinh, "asinh"}, {Acosh, "acosh"},
      {Atanh, "atanh"},   {Exp, "exp"},     {Log, "log"},     {Pow, "pow"},       {Erf, "erf"},     {FastSin, "sin"},
      {FastCos, "cos"},   {FastExp, "exp"}, {FastLog, "log"}, {FastTanh, "tanh"}, {Hypot, "hypot"}, {Exp2, "exp2"},
      {FastExp2, "exp2"}, {Log2, "log2"},   {Expm1, "expm1"}, {Log1p, "log1p"}};
  for (const auto &[candidate, name] : names) {
    if (candidate == function) {
      return name;
    }
  }
  internal_error("math function ", static_cast<int>(function), " is in no library");
}

} // namespace

llvm::Value *Emitter::compute_integer(const Expr &e) {
  if (e.op() == Op::Div || e.op() == Op::Mod) {
    return compute_division(e);
  }
  if (e.op() == Op::ShiftLeft || e.op() == Op::ShiftRight) {
    return compute_shift(e);
  }
  Value *a = value_of(e[0]), *b = value_of(e[1]);
  // A GPU has no narrow arithmetic, and its assembler would extend each operand of a product anew.
  if (!capabilities_.has_vector_unit && e.op() >= Op::Add && e.op() <= Op::Mul && e.type().is_scalar() &&
      e.type().bits() < 32 && (e.op() == Op::Mul || llvm::isa<llvm::TruncInst>(a) || llvm::isa<llvm::TruncInst>(b))) {
    const auto low_bits_of = [&](Value *value) {
      const auto *narrowed = llvm::dyn_cast<llvm::TruncInst>(value);
      return builder_.CreateZExtOrTrunc(narrowed != nullptr ? narrowed->getOperand(0) : value, builder_.getInt32Ty());
    };
    using Opcode = llvm::Instruction;
    const auto opcode = e.op() == Op::Add ? Opcode::Add : e.op() == Op::Sub ? Opcode::Sub : Opcode::Mul;
    Value *wide_a = low_bits_of(a);
    return builder_.CreateTrunc(builder_.CreateBinOp(opcode, wide_a, low_bits_of(b)), a->getType());
  }
  bool is_signed = e[0].type().is_int();
  // Only index arithmetic gains from the promise. A regrouped sum of data may wrap on its way to the right result.
  bool never_wraps = is_signed && e.type().bits() >= 32 && !is_data(e);
  switch (e.op()) {
  case Op::Add:
    return builder_.CreateAdd(a, b, "", false, never_wraps);
  case Op::Sub:
    return builder_.CreateSub(a, b, "", false, never_wraps);
  case Op::Mul:
    return builder_.CreateMul(a, b, "", false, never_wraps);
  case Op::Min:
    return builder_.CreateBinaryIntrinsic(is_signed ? llvm::Intrinsic::smin : llvm::Intrinsic::umin, a, b);
  case Op::Max:
    return builder_.CreateBinaryIntrinsic(is_signed ? llvm::Intrinsic::smax : llvm::Intrinsic::umax, a, b);
  case Op::Equal:
    return builder_.CreateICmpEQ(a, b);
  case Op::NotEqual:
    return builder_.CreateICmpNE(a, b);
  case Op::Less:
    return is_signed ? builder_.CreateICmpSLT(a, b) : builder_.CreateICmpULT(a, b);
  case Op::LessEqual:
    return is_signed ? builder_.CreateICmpSLE(a, b) : builder_.CreateICmpULE(a, b);
  // As selects, so that a guard on the left also shields from an overflow on the right.
  case Op::And:
    return builder_.CreateLogicalAnd(a, b);
  case Op::Or:
    return builder_.CreateLogicalOr(a, b);
  case Op::BitAnd:
    return builder_.CreateAnd(a, b);
  case Op::BitOr:
    return builder_.CreateOr(a, b);
  case Op::BitXor:
    return builder_.CreateXor(a, b);
  default:
    internal_error("there is no integer instruction for ", e);
  }
}

llvm::Value *Emitter::compute_division(const Expr &e) {
  Value *a = value_of(e[0]), *b = value_of(e[1]);
  bool is_signed = e.type().is_int(), is_quotient = e.op() == Op::Div;
  auto number = [&](uint64_t value) { return llvm::ConstantInt::get(a->getType(), value); };
  if (std::optional<int64_t> divisor = as_int(e[1]); divisor > 0 && std::has_single_bit(uint64_t(*divisor))) {
    if (!is_quotient) {
      return builder_.CreateAnd(a, number(*divisor - 1));
    }
    Value *shift = number(std::countr_zero(uint64_t(*divisor)));
    return is_signed ? builder_.CreateAShr(a, shift) : builder_.CreateLShr(a, shift);
  }

  // One unsigned division does it all: for a < 0, floor(a / d) is ~(~a / d).
  bool divisor_is_positive = context_.analyzer.range(e[1]).min > 0;
  Value *divisor = b;
  if (!divisor_is_positive && is_signed) {
    divisor = builder_.CreateBinaryIntrinsic(llvm::Intrinsic::abs, divisor, builder_.getFalse());
  }
  // A proof may rest on a guard that has not been passed yet, so a divisor of 0 must not trap even then.
  if (!llvm::isa<llvm::Constant>(divisor) || !divisor_is_positive) {
    divisor = builder_.CreateBinaryIntrinsic(llvm::Intrinsic::umax, builder_.CreateFreeze(divisor), number(1));
  }
  bool may_be_negative = is_signed && !(context_.analyzer.range(e[0]).min >= 0);
  Value *sign = may_be_negative ? builder_.CreateAShr(a, number(e.type().bits() - 1)) : nullptr;
  auto flipped = [&](Value *value) { return may_be_negative ? builder_.CreateXor(value, sign) : value; };
  // The other way to a remainder needs a freeze, which LLVM takes quadratic time to move up a long chain.
  if (constexpr uint32_t deepest_frozen = 24; !is_quotient && e->depth > deepest_frozen) {
    Value *remainder = flipped(builder_.CreateURem(flipped(a), divisor));
    return may_be_negative ? builder_.CreateAdd(remainder, builder_.CreateAnd(sign, divisor)) : remainder;
  }
  Value *result = flipped(builder_.CreateUDiv(flipped(a), divisor));
  if (!is_quotient) {
    // A divisor of 0 became 1, which leaves no remainder. Frozen, a ring's slot stays one small number: LLVM would
    // otherwise spread its two terms over a counter for each address that uses it.
    return builder_.CreateFreeze(builder_.CreateSub(a, builder_.CreateMul(result, divisor)));
  }
  if (divisor_is_positive) {
    return result;
  }
  if (is_signed) {
    result = builder_.CreateSelect(builder_.CreateIsNeg(b), builder_.CreateNeg(result), result);
  }
  return builder_.CreateSelect(builder_.CreateIsNull(b), number(0), result);
}

llvm::Value *Emitter::compute_shift(const Expr &e) {
  // A count of the type's width or more shifts everything out.
  Value *a = value_of(e[0]), *count = value_of(e[1]);
  Value *last_bit = llvm::ConstantInt::get(a->getType(), e.type().bits() - 1);
  Value *in_range = builder_.CreateICmpULE(count, last_bit);
  auto *known = llvm::dyn_cast<llvm::Constant>(in_range);
  bool is_safe = known && known->isAllOnesValue();
  if (e.op() == Op::ShiftRight && e.type().is_int()) {
    return builder_.CreateAShr(a, builder_.CreateSelect(in_range, count, last_bit));
  }
  Value *shifted = e.op() == Op::ShiftLeft ? builder_.CreateShl(a, count) : builder_.CreateLShr(a, count);
  return is_safe ? shifted : builder_.CreateSelect(in_range, shifted, llvm::Constant::getNullValue(a->getType()));
}

llvm::Value *Emitter::compute_fused(const Expr &e) {
  auto is_fusable = [&](const Expr &side) { return side.op() == Op::Mul && !side->strict; };
  if (!capabilities_.fused_multiply_add || is_strict(e) || !(is_fusable(e[0]) || is_fusable(e[1]))) {
    return nullptr;
  }
  bool subtracts = e.op() == Op::Sub;
  if (is_fusable(e[1])) {
    Value *addend = value_of(e[0]), *a = value_of(e[1][0]), *b = value_of(e[1][1]);
    return builder_.CreateFMA(subtracts ? builder_.CreateFNeg(a) : a, b, addend);
  }
  Value *a = value_of(e[0][0]), *b = value_of(e[0][1]), *addend = value_of(e[1]);
  return builder_.CreateFMA(a, b, subtracts ? builder_.CreateFNeg(addend) : addend);
}

llvm::Value *Emitter::compute_float_extreme(const Expr &e) {
  // With a constant, the comparison that a NaN fails is enough, and is one instruction on x86.
  const bool swaps = as_float(e[0]).has_value();
  Value *a = value_of(e[swaps ? 1 : 0]), *b = value_of(e[swaps ? 0 : 1]);
  const bool is_min = e.op() == Op::Min;
  if (capabilities_.has_nan_extremes && e.type().bits() == 32) {
    return is_min ? builder_.CreateMinimum(a, b) : builder_.CreateMaximum(a, b);
  }
  Value *result = builder_.CreateSelect(is_min ? builder_.CreateFCmpOLT(b, a) : builder_.CreateFCmpOGT(b, a), b, a);
  return builder_.CreateSelect(builder_.CreateFCmpUNO(b, b), b, result);
}

llvm::Value *Emitter::compute_float_remainder(const Expr &e) {
  Value *remainder = call_math_library("fmod", e), *divisor = value_of(e[1]);
  Value *signed_as_divisor = builder_.CreateCopySign(remainder, divisor);
  Value *has_other_sign = builder_.CreateFCmpUNE(signed_as_divisor, remainder);
  return builder_.CreateSelect(has_other_sign, builder_.CreateFAdd(remainder, divisor), signed_as_divisor);
}

llvm::Value *Emitter::compute_float(const Expr &e) {
  if (e.op() == Op::Add || e.op() == Op::Sub || e.op() == Op::Div) {
    if (Value *special = e.op() == Op::Div ? compute_float_function(e) : compute_fused(e)) {
      return special;
    }
  }
  Value *a = value_of(e[0]), *b = value_of(e[1]);
  switch (e.op()) {
  case Op::Add:
    return builder_.CreateFAdd(a, b);
  case Op::Sub:
    return builder_.CreateFSub(a, b);
  case Op::Mul:
    return builder_.CreateFMul(a, b);
  case Op::Div:
    return builder_.CreateFDiv(a, b);
  case Op::Mod:
    return compute_float_remainder(e);
  case Op::Min:
  case Op::Max:
    return compute_float_extreme(e);
  case Op::Equal:
    return builder_.CreateFCmpOEQ(a, b);
  case Op::NotEqual:
    return builder_.CreateFCmpUNE(a, b);
  case Op::Less:
    return builder_.CreateFCmpOLT(a, b);
  case Op::LessEqual:
    return builder_.CreateFCmpOLE(a, b);
  default:
    internal_error("there is no float instruction for ", e);
  }
}

llvm::Value *Emitter::compute_math(const Expr &e) {
  if (Value *special = e.type().is_float() ? compute_float_function(e) : nullptr) {
    return special;
  }
  Value *a = value_of(e[0]);
  auto unary = [&](llvm::Intrinsic::ID id) { return builder_.CreateUnaryIntrinsic(id, a); };
  auto defined_everywhere = [&](llvm::Intrinsic::ID id) {
    return builder_.CreateBinaryIntrinsic(id, a, builder_.getFalse());
  };
  auto inverse = [&](Value *value) { return builder_.CreateFDiv(llvm::ConstantFP::get(a->getType(), 1), value); };
  switch (static_cast<MathFunction>(e->payload)) {
  case MathFunction::Sqrt:
    return unary(llvm::Intrinsic::sqrt);
  case MathFunction::Floor:
    return unary(llvm::Intrinsic::floor);
  case MathFunction::Ceil:
    return unary(llvm::Intrinsic::ceil);
  case MathFunction::Round:
    return unary(llvm::Intrinsic::rint);
  case MathFunction::Trunc:
    return unary(llvm::Intrinsic::trunc);
  case MathFunction::Fma: {
    Value *b = value_of(e[1]);
    return builder_.CreateFMA(a, b, value_of(e[2]));
  }
  case MathFunction::Negate:
    return builder_.CreateFNeg(a);
  case MathFunction::FastInverse:
    return inverse(a);
  case MathFunction::Rsqrt:
  case MathFunction::FastInverseSqrt:
    return inverse(unary(llvm::Intrinsic::sqrt));
  case MathFunction::Abs:
    if (e.type().is_float()) {
      return unary(llvm::Intrinsic::fabs);
    }
    return e[0].type().is_int() ? defined_everywhere(llvm::Intrinsic::abs) : a;
  case MathFunction::Popcount:
    return unary(llvm::Intrinsic::ctpop);
  case MathFunction::CountLeadingZeros:
    return defined_everywhere(llvm::Intrinsic::ctlz);
  case MathFunction::CountTrailingZeros:
    return defined_everywhere(llvm::Intrinsic::cttz);
  default:
    return call_math_library(library_name(static_cast<MathFunction>(e->payload)), e);
  }
}

llvm::Value *Emitter::call_math_library(const char *function, const Expr &e) {
  std::vector<Value *> operands;
  for (const Expr &operand : e->operands) {
    operands.push_back(value_of(operand));
  }
  llvm::Type *type = type_of(e.type().element_of());
  std::string name = capabilities_.math_prefix;
  name += function;
  name += e.type().bits() == 32 ? "f" : "";
  llvm::FunctionCallee callee =
      module_.getOrInsertFunction(name, llvm::FunctionType::get(type, std::vector(operands.size(), type), false));
  return from_lanes(e.type(), [&](int lane) {
    std::vector<Value *> arguments;
    arguments.reserve(operands.size());
    for (Value *operand : operands) {
      arguments.push_back(lane_of(operand, lane));
    }
    llvm::CallInst *call = builder_.CreateCall(callee, arguments);
    call->setDoesNotAccessMemory();
    call->setDoesNotThrow();
    call->addFnAttr(llvm::Attribute::WillReturn);
    // LLVM takes an fmod of a finite number by one that is not zero to have no NaN, even in its divisor.
    if (e.op() == Op::Mod) {
      call->addFnAttr(llvm::Attribute::NoBuiltin);
    }
    return call;
  });
}

} // namespace sylvite::ir
