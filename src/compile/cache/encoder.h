// Plain data as bytes, such that different values never give the same ones.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>

/// Defines `visit_fields` for a struct. The binding stops compiling when the struct gains or loses a field, so none can
/// be left out of a key or an entry.
#define SYLVITE_FIELDS(Struct, ...)                                                                                    \
  template <class Visitor, class Value>                                                                                \
    requires std::same_as<const Value, const Struct>                                                                   \
  void visit_fields(Visitor &visit, Value &structure) {                                                                \
    auto &[__VA_ARGS__] = structure;                                                                                   \
    visit(__VA_ARGS__);                                                                                                \
  }

namespace sylvite::ir {

template <class T>
concept PlainNumber = std::is_arithmetic_v<T> || std::is_enum_v<T>;

/// `Self` adds overloads of `put`. A struct needs SYLVITE_FIELDS, in the namespace of `Self`.
template <class Self>
class Encoder {
public:
  template <class... Values>
  void operator()(const Values &...values) {
    (static_cast<Self &>(*this).put(values), ...);
  }

  void put_bytes(std::string_view text) {
    put(text.size());
    bytes += text;
  }

  template <class T>
  void put(const T &value) {
    if constexpr (PlainNumber<T>) {
      bytes.append(reinterpret_cast<const char *>(&value), sizeof value);
    } else if constexpr (std::same_as<T, std::string>) {
      put_bytes(value);
    } else if constexpr (std::ranges::sized_range<T>) {
      put(value.size());
      for (const auto &item : value) {
        (*this)(item);
      }
    } else {
      visit_fields(static_cast<Self &>(*this), value);
    }
  }

  template <class T>
  void put(const std::optional<T> &value) {
    put(value.has_value());
    if (value) {
      (*this)(*value);
    }
  }

  template <class First, class Second>
  void put(const std::pair<First, Second> &pair) {
    (*this)(pair.first, pair.second);
  }

  std::string bytes;

private:
  Encoder() = default;
  friend Self;
};

} // namespace sylvite::ir
