// Expr, Tuple and Var.
#include <charconv>
#include <map>
#include <mutex>

#include "lang/algorithm/entities.h"

namespace sylvite {

using ir::unwrap;
using ir::wrap;

std::string detail::unique_name(const char *prefix) {
  static std::mutex mutex;
  // Never destroyed, since other static destructors may still make names.
  static auto *const counts = new std::map<std::string, uint64_t>;
  const std::lock_guard lock(mutex);
  return ir::concat(prefix, "$", (*counts)[prefix]++);
}

Expr Type::min() const {
  return wrap(ir::type_min(*this));
}
Expr Type::max() const {
  return wrap(ir::type_max(*this));
}

Expr::Expr(int8_t value) : node_(ir::constant(Int(8), value).node()) {}
Expr::Expr(int16_t value) : node_(ir::constant(Int(16), value).node()) {}
Expr::Expr(int32_t value) : node_(ir::constant(Int(32), value).node()) {}
Expr::Expr(int64_t value) : node_(ir::constant(Int(64), value).node()) {}
Expr::Expr(uint8_t value) : node_(ir::constant(UInt(8), value).node()) {}
Expr::Expr(uint16_t value) : node_(ir::constant(UInt(16), value).node()) {}
Expr::Expr(uint32_t value) : node_(ir::constant(UInt(32), value).node()) {}
Expr::Expr(uint64_t value) : node_(ir::constant(UInt(64), static_cast<int64_t>(value)).node()) {}
Expr::Expr(float16_t value) : node_(ir::float_constant(Float(16), static_cast<double>(value)).node()) {}
Expr::Expr(bfloat16_t value) : node_(ir::float_constant(BFloat(16), static_cast<double>(value)).node()) {}
Expr::Expr(float value) : node_(ir::float_constant(Float(32), value).node()) {}
Expr::Expr(double value) : node_(ir::float_constant(Float(64), value).node()) {}
Expr::Expr(const std::string &text) : node_(ir::string_constant(text).node()) {}

Type Expr::type() const {
  return unwrap(*this, "type()").type();
}

bool Expr::same_as(const Expr &other) const {
  return unwrap(*this) == unwrap(other);
}

std::ostream &operator<<(std::ostream &stream, const Expr &e) {
  ir::run_on_large_stack([&] { stream << unwrap(e); });
  return stream;
}

Tuple::Tuple(std::vector<Expr> exprs) : exprs_(std::move(exprs)) {
  if (exprs_.empty()) {
    ir::user_error("A Tuple needs at least one element.");
  }
}

Expr &Tuple::operator[](size_t index) {
  if (index >= size()) {
    ir::user_error("A Tuple of ", size(), " elements has no element ", index, ".");
  }
  return exprs_[index];
}

Expr Tuple::operator[](size_t index) const {
  return const_cast<Tuple &>(*this)[index];
}

std::ostream &operator<<(std::ostream &stream, const Tuple &tuple) {
  return stream << "(" << ir::join(tuple.as_vector()) << ")";
}

Var::Var() : Var(std::string()) {}

Var::Var(const std::string &name) : expr_(wrap(ir::pure_variable(name.empty() ? detail::unique_name("v") : name))) {}

const std::string &Var::name() const {
  return ir::Access::node(expr_)->entity->name;
}

Var Var::implicit(int index) {
  return "_" + std::to_string(index);
}

int Var::implicit_index(const std::string &name) {
  if (name.size() < 2 || name[0] != '_' || name[1] == '-') {
    return -1;
  }
  int index = -1;
  const char *end = name.data() + name.size();
  return std::from_chars(name.data() + 1, end, index).ptr == end ? index : -1;
}

Var Var::outermost() {
  return {ir::outermost_loop};
}

} // namespace sylvite
