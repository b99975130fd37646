// Short names for casts: `u8(e)` is `cast<uint8_t>(e)`, and `u8_sat(e)` is `saturating_cast<uint8_t>(e)`.
#pragma once

#include "sylvite/fixed_point.h"
#include "sylvite/operators.h"

// NOLINTBEGIN(performance-unnecessary-value-param): programs take their addresses as Expr (*)(Expr).
namespace sylvite::ConciseCasts {

inline Expr f64(Expr e) {
  return cast(Float(64), e);
}
inline Expr f32(Expr e) {
  return cast(Float(32), e);
}
inline Expr f16(Expr e) {
  return cast(Float(16), e);
}
inline Expr bf16(Expr e) {
  return cast(BFloat(16), e);
}

inline Expr i64(Expr e) {
  return cast(Int(64), e);
}
inline Expr i32(Expr e) {
  return cast(Int(32), e);
}
inline Expr i16(Expr e) {
  return cast(Int(16), e);
}
inline Expr i8(Expr e) {
  return cast(Int(8), e);
}
inline Expr u64(Expr e) {
  return cast(UInt(64), e);
}
inline Expr u32(Expr e) {
  return cast(UInt(32), e);
}
inline Expr u16(Expr e) {
  return cast(UInt(16), e);
}
inline Expr u8(Expr e) {
  return cast(UInt(8), e);
}

inline Expr i64_sat(Expr e) {
  return saturating_cast(Int(64), e);
}
inline Expr i32_sat(Expr e) {
  return saturating_cast(Int(32), e);
}
inline Expr i16_sat(Expr e) {
  return saturating_cast(Int(16), e);
}
inline Expr i8_sat(Expr e) {
  return saturating_cast(Int(8), e);
}
inline Expr u64_sat(Expr e) {
  return saturating_cast(UInt(64), e);
}
inline Expr u32_sat(Expr e) {
  return saturating_cast(UInt(32), e);
}
inline Expr u16_sat(Expr e) {
  return saturating_cast(UInt(16), e);
}
inline Expr u8_sat(Expr e) {
  return saturating_cast(UInt(8), e);
}

} // namespace sylvite::ConciseCasts
// NOLINTEND(performance-unnecessary-value-param)
