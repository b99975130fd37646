#include "schedules/values.h"

namespace sylvite::fuzz {

TypeRef type_named(const std::string &name) {
  using enum ValueType::Kind;
  static constexpr ValueType types[] = {{"bool", Unsigned, 1},  {"u8", Unsigned, 8},    {"u16", Unsigned, 16},
                                        {"u32", Unsigned, 32},  {"u64", Unsigned, 64},  {"i8", Signed, 8},
                                        {"i16", Signed, 16},    {"i32", Signed, 32},    {"i64", Signed, 64},
                                        {"f16", Float, 16, 11}, {"bf16", Float, 16, 8}, {"f32", Float, 32, 24},
                                        {"f64", Float, 64, 53}};
  for (const ValueType &type : types) {
    if (name == type.name) {
      return &type;
    }
  }
  return nullptr;
}

Value input_value(uint64_t input, TypeRef type, int call, const Point &point) {
  uint64_t hash = input + call;
  for (int coordinate : point) {
    hash = (hash ^ static_cast<uint32_t>(coordinate)) * 0x9e3779b97f4a7c15;
    hash ^= hash >> 29;
  }
  return type->wraps() ? type->wrapped(hash) : Value(hash % 17) - 8;
}

} // namespace sylvite::fuzz
