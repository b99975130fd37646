// The Emitter's floats of 8 and 16 bits, which it keeps as integers.
#include "codegen/common/emitter.h"

#include <llvm/IR/IntrinsicsNVPTX.h>

#include "codegen/common/expansions.h"
#include "ir/build.h"
#include "tables/float_formats.h"

namespace sylvite::ir {

namespace {

ConstantRange range_of_lanes(const Expr &e, Analyzer &analyzer) {
  if (e.op() != Op::Concat) {
    return e.type().is_scalar() ? analyzer.range(e) : ConstantRange();
  }
  ConstantRange all = range_of_lanes(e[0], analyzer);
  for (const Expr &part : std::span(e->operands).subspan(1)) {
    const ConstantRange own = range_of_lanes(part, analyzer);
    all.min = all.min && own.min ? std::min(all.min, own.min) : std::nullopt;
    all.max = all.max && own.max ? std::max(all.max, own.max) : std::nullopt;
  }
  return all;
}

struct BitField {
  Expr byte;
  int64_t shift = 0, mask = 0xff;
};

/// `e` as some bits of a uint8, which may be all of them. The byte is undefined if it is none.
BitField as_field(Expr e) {
  BitField field;
  while (e.op() == Op::Cast && e[0].type().is_int_or_uint() && e.type().can_represent(e[0].type())) {
    e = Expr(e[0]);
  }
  if (e.op() == Op::BitAnd && as_int(e[1])) {
    field.mask &= *as_int(e[1]);
    e = Expr(e[0]);
  }
  if (const int64_t shift = e.op() == Op::ShiftRight ? as_int(e[1]).value_or(0) : 0; shift > 0 && shift < 8) {
    field.shift = shift;
    field.mask &= 0xff >> shift;
    e = Expr(e[0]);
  }
  field.byte = e.type() == UInt(8) ? e : Expr();
  return field;
}

/// Two integers of under 16 bits, as the halves of a word.
Expr side_by_side(const Expr &low, const Expr &high) {
  const auto word = [](int64_t value) { return constant(UInt(32), value); };
  const BitField first = as_field(low), second = as_field(high);
  if (!first.byte.defined() || first.byte != second.byte) {
    return binary(Op::BitOr, cast(UInt(32), low), binary(Op::ShiftLeft, cast(UInt(32), high), word(16)));
  }
  // Weights that share a byte: one product makes a copy of it for each half.
  const Expr copies = cast(UInt(32), first.byte) * word(1 + (1 << (16 + first.shift - second.shift)));
  return binary(Op::BitAnd, binary(Op::ShiftRight, copies, word(first.shift)), word(first.mask | second.mask << 16));
}

/// What is done to both is done to the vector.
Expr paired(const Expr &first, const Expr &second) {
  const bool are_alike = first.op() == second.op() && first != second && !first->strict && !second->strict;
  if (are_alike && first.op() >= Op::Add && first.op() <= Op::Mul) {
    return binary(first.op(), paired(first[0], second[0]), paired(first[1], second[1]));
  }
  if (are_alike && first.op() == Op::Cast && first[0].type() == second[0].type()) {
    return cast(first.type().with_lanes(2), concat_lanes({first[0], second[0]}));
  }
  return concat_lanes({first, second});
}

} // namespace

/// One instruction works on two of them.
llvm::Value *Emitter::compute_concat(const Expr &e) {
  const bool is_pair = e.type().is_float() && has_arithmetic(e.type()) && e.type().lanes() == 2 &&
                       e->operands.size() == 2 && !e->has_effects;
  const Expr pair = is_pair ? paired(e[0], e[1]) : e;
  return pair == e ? compute_shuffle(e) : value_of(pair);
}

bool Emitter::has_arithmetic(Type type) const {
  return type.bits() == 16 &&
         (type.is_bfloat() ? capabilities_.has_bfloat16_arithmetic : capabilities_.has_float16_arithmetic);
}

llvm::Type *Emitter::native_type_of(Type type) {
  return type_of(type)->getWithNewType(type.is_bfloat() ? builder_.getBFloatTy() : builder_.getHalfTy());
}

llvm::Value *Emitter::as_native(Value *bits, Type type) {
  return builder_.CreateBitCast(bits, native_type_of(type));
}

/// A float32 has over twice their digits, so rounding through it gives what the instructions do.
llvm::Value *Emitter::compute_short_float(const Expr &e) {
  if (e.op() < Op::Add || e.op() > Op::Mul || !has_arithmetic(e.type())) {
    return value_of(with_wider_floats(e));
  }
  using Opcode = llvm::Instruction;
  const auto opcode = e.op() == Op::Add ? Opcode::FAdd : e.op() == Op::Sub ? Opcode::FSub : Opcode::FMul;
  Value *a = as_native(value_of(e[0]), e.type()), *b = as_native(value_of(e[1]), e.type());
  return builder_.CreateBitCast(builder_.CreateBinOp(opcode, a, b), type_of(e.type()));
}

/// Puts it in the mantissa of the power of two whose last place is 1, and then takes that power away.
llvm::Value *Emitter::convert_small_integer(const Expr &e, const ConstantRange &range) {
  const Type type = e.type();
  const int64_t power = type.is_bfloat() ? 128 : 1024;
  if (!has_arithmetic(type) || !range.min || !range.max || *range.min < -power || *range.min > 0 ||
      *range.max >= *range.min + power) {
    return nullptr;
  }
  const auto bits_of = [&](int64_t value) {
    return llvm::ConstantInt::get(type_of(type), float_format(type.element_of())->to_bits(static_cast<double>(value)));
  };
  Value *value = nullptr;
  if (e[0].op() == Op::Concat && type.lanes() == 2) {
    const auto from_least = [&](const Expr &part) {
      return context_.analyzer.simplify(cast(Int(32), part) - static_cast<int>(*range.min));
    };
    value = value_of(side_by_side(from_least(e[0][0]), from_least(e[0][1])));
  } else {
    value = builder_.CreateIntCast(value_of(e[0]), type_of(type), e[0].type().is_int());
    value = builder_.CreateAdd(value, llvm::ConstantInt::get(type_of(type), -*range.min));
  }
  value = builder_.CreateOr(value, builder_.CreateBitCast(bits_of(power), value->getType()));
  return builder_.CreateBitCast(
      builder_.CreateFSub(as_native(value, type), as_native(bits_of(power - *range.min), type)), type_of(type));
}

llvm::Value *Emitter::compute_half_cast(const Expr &e) {
  bool narrows = is_short_float(e.type());
  Type half = narrows ? e.type() : e[0].type(), other = narrows ? e[0].type() : e.type();
  if (other.is_int_or_uint() && narrows) {
    const ConstantRange range = range_of_lanes(e[0], context_.analyzer);
    if (Value *converted = convert_small_integer(e, range)) {
      return converted;
    }
    // A float32 holds these exactly, so there is still only one rounding.
    constexpr int64_t exact = 1 << 24;
    if (range.min.value_or(-2 * exact) >= -exact && range.max.value_or(2 * exact) <= exact) {
      return value_of(cast(half, cast(Float(32, half.lanes()), e[0])));
    }
  }
  if (other.element_of() != Float(32)) {
    return value_of(cast_through_float32(e));
  }
  if (half.is_float8() && narrows && capabilities_.rounds_to_float8) {
    const auto convert =
        half == Float8E4M3() ? llvm::Intrinsic::nvvm_ff_to_e4m3x2_rn : llvm::Intrinsic::nvvm_ff_to_e5m2x2_rn;
    Value *value = value_of(e[0]);
    return builder_.CreateTrunc(builder_.CreateIntrinsic(convert, {value, value}), type_of(half));
  }
  if (half.is_float8() ||
      !(half.is_bfloat() ? narrows && capabilities_.rounds_to_bfloat16 : capabilities_.converts_float16)) {
    return value_of(cast_in_software(e));
  }
  Value *value = value_of(e[0]);
  return narrows ? builder_.CreateBitCast(builder_.CreateFPTrunc(value, native_type_of(half)), type_of(half))
                 : builder_.CreateFPExt(as_native(value, half), type_of(other));
}

} // namespace sylvite::ir
