// Expr, a value that a pipeline computes, and the small aggregates of them.
#pragma once

#include <iosfwd>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "sylvite/errors.h"
#include "sylvite/type.h"

namespace sylvite {

namespace ir {
struct Node;
/// The library's way into the opaque handles.
struct Access;
} // namespace ir

class FuncRef;

/// An immutable scalar expression. Copies are cheap.
class Expr {
public:
  Expr() = default;
  Expr(int32_t value);
  Expr(float value);
  Expr(float16_t value);
  Expr(bfloat16_t value);
  explicit Expr(int8_t value);
  explicit Expr(int16_t value);
  explicit Expr(int64_t value);
  explicit Expr(uint8_t value);
  explicit Expr(uint16_t value);
  explicit Expr(uint32_t value);
  explicit Expr(uint64_t value);
  explicit Expr(double value);
  /// Text, for `print`, `require` and extern calls.
  Expr(const std::string &text);

  bool defined() const { return node_ != nullptr; }
  Type type() const;
  /// Whether the two are the same computation. `==` builds a comparison instead.
  bool same_as(const Expr &other) const;

private:
  friend struct ir::Access;
  std::shared_ptr<const ir::Node> node_;
};

std::ostream &operator<<(std::ostream &stream, const Expr &e);

struct Range {
  Range() = default;
  Range(Expr min, Expr extent) : min(std::move(min)), extent(std::move(extent)) {}
  Expr min, extent;
};
using Region = std::vector<Range>;

namespace detail {

template <class T>
concept ExprLike = std::is_convertible_v<T, Expr>;

/// Converts only implicitly, so that an int64 or a double is not taken by mistake.
template <class... Args>
std::vector<Expr> to_exprs(Args &&...args) {
  std::vector<Expr> exprs;
  exprs.reserve(sizeof...(Args));
  [[maybe_unused]] const auto append = [&exprs](Expr e) { exprs.push_back(std::move(e)); };
  (append(std::forward<Args>(args)), ...);
  return exprs;
}

/// Something to print: an Expr or text.
template <class T>
concept Printable = ExprLike<T> || std::is_convertible_v<T, std::string>;

template <class T>
Expr printable(const T &value) {
  if constexpr (std::is_convertible_v<T, std::string>) {
    return std::string(value);
  } else {
    return value;
  }
}

/// `prefix`, a `$` and a number that it has not had before in this process.
std::string unique_name(const char *prefix);

} // namespace detail

/// The several values that a Func may have at each point.
class Tuple {
public:
  explicit Tuple(const Expr &e) : exprs_{e} {}
  template <detail::ExprLike... Rest>
  Tuple(const Expr &first, const Expr &second, Rest &&...rest)
      : exprs_(detail::to_exprs(first, second, std::forward<Rest>(rest)...)) {}
  explicit Tuple(std::vector<Expr> exprs);
  Tuple(const FuncRef &call);

  size_t size() const { return exprs_.size(); }
  Expr &operator[](size_t index);
  Expr operator[](size_t index) const;
  const std::vector<Expr> &as_vector() const { return exprs_; }

private:
  std::vector<Expr> exprs_;
};

std::ostream &operator<<(std::ostream &stream, const Tuple &tuple);
std::ostream &operator<<(std::ostream &stream, const FuncRef &call);

} // namespace sylvite
