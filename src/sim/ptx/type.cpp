#include "sim/ptx/type.h"

#include <unordered_map>

namespace sylvite::sim {

std::optional<Type> type_named(std::string_view name) {
  // Never destroyed, since clients load modules from their own static destructors.
  static const auto &types = *new std::unordered_map<std::string_view, Type>{
      {"b8", {Type::Bits, 8}},
      {"b16", {Type::Bits, 16}},
      {"b32", b32},
      {"b64", b64},
      {"u8", {Type::Unsigned, 8}},
      {"u16", {Type::Unsigned, 16}},
      {"u32", {Type::Unsigned, 32}},
      {"u64", {Type::Unsigned, 64}},
      {"s8", {Type::Signed, 8}},
      {"s16", {Type::Signed, 16}},
      {"s32", s32},
      {"s64", {Type::Signed, 64}},
      {"u16x2", {Type::Unsigned, 16, 2}},
      {"s16x2", {Type::Signed, 16, 2}},
      {"e4m3", {Type::E4M3, 8}},
      {"e4m3x2", {Type::E4M3, 8, 2}},
      {"e5m2", {Type::Float, 8}},
      {"e5m2x2", {Type::Float, 8, 2}},
      {"f16", {Type::Float, 16}},
      {"f16x2", {Type::Float, 16, 2}},
      {"bf16", {Type::BFloat, 16}},
      {"bf16x2", {Type::BFloat, 16, 2}},
      {"tf32", {Type::TFloat, 32}},
      {"f32", f32},
      {"f32x2", {Type::Float, 32, 2}},
      {"f64", f64},
      {"pred", predicate_type},
  };
  const auto found = types.find(name);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Space> space_named(std::string_view name) {
  static constexpr std::pair<std::string_view, Space> spaces[] = {
      {"global", Space::Global},          {"shared", Space::Shared},         {"shared::cta", Space::Shared},
      {"shared::cluster", Space::Shared}, {"local", Space::Local},           {"const", Space::Constant},
      {"param", Space::Parameter},        {"param::func", Space::Parameter}, {"param::entry", Space::Parameter},
      {"reg", Space::Register},
  };
  for (const auto &[spelling, space] : spaces) {
    if (name == spelling) {
      return space;
    }
  }
  return std::nullopt;
}

} // namespace sylvite::sim
