// Calls of a Func, and the assignments that define it.
#include <algorithm>

#include "ir/traverse.h"
#include "lang/algorithm/coercion.h"
#include "lang/schedule/func_contents.h"
#include "sylvite/operators.h"

namespace sylvite {

using ir::Access;
using ir::FuncContents;
using ir::unwrap;
using ir::user_error;
using ir::wrap;

namespace {

/// How many of `_0`, `_1`... the expressions need.
int count_implicit_variables(const std::vector<ir::Expr> &exprs) {
  int count = 0;
  for (const ir::Expr &e : exprs) {
    for (const ir::Expr &variable : find_all(e, ir::Op::Variable)) {
      count = is_pure_variable(variable) ? std::max(count, Var::implicit_index(variable->entity->name) + 1) : count;
    }
  }
  return count;
}

/// The coordinates on the left of a definition, without a placeholder.
std::vector<ir::Expr> left_side(const FuncRef &call, const std::vector<ir::Expr> &values) {
  const FuncContents &func = *Access::func(call);
  std::vector<ir::Expr> args = unwrap(Access::coordinates(call), func.name);
  if (std::find(args.begin(), args.end(), unwrap(_)) == args.end()) {
    return args;
  }
  int dimensions = func.dimensions;
  if (dimensions == AnyDims) {
    dimensions =
        static_cast<int>(args.size()) - 1 + std::max(count_implicit_variables(values), count_implicit_variables(args));
  }
  return expand_placeholder(std::move(args), dimensions, func.name);
}

Stage assign(const FuncRef &call, const std::vector<Expr> &values) {
  FuncContents &func = *Access::func(call);
  const std::vector<ir::Expr> right_side = unwrap(values, "The definition of " + func.name);
  return handle_to(func, define(func, left_side(call, right_side), right_side));
}

Expr read(const FuncRef &call, size_t element) {
  const FuncContents &func = *Access::func(call);
  check_defined(func, "it is read");
  return wrap(call_func(nullptr, func,
                        checked_coordinates(unwrap(Access::coordinates(call), func.name), func.dimensions, func.name),
                        element));
}

using Operator = Expr (*)(const Expr &, const Expr &);

/// An int32 constant on the right stands for a C++ int, and so takes the type of the left.
Expr combine(Operator op, const Expr &left, const Expr &right) {
  const std::optional<int64_t> value = right.type() == Int(32) ? as_int(unwrap(right)) : std::nullopt;
  return op(left, value && left.type().can_represent(*value) ? cast(left.type(), right) : right);
}

/// Defines the Func as `start` everywhere, over the Vars of the update where it has any.
void define_start(const FuncRef &call, const std::vector<ir::Expr> &values, int start) {
  FuncContents &func = *Access::func(call);
  std::vector<ir::Expr> args = left_side(call, values);
  for (auto arg = args.begin(); arg != args.end(); ++arg) {
    if (!is_pure_variable(*arg) || std::find(args.begin(), arg, *arg) != arg) {
      *arg = unwrap(Var());
    }
  }
  std::vector<ir::Expr> starts;
  starts.reserve(values.size());
  for (size_t i = 0; i < values.size(); i++) {
    starts.push_back(ir::constant(i < func.types.size() ? func.types[i]
                                  : start == 0          ? ir::counting_type(values[i].type())
                                                        : values[i].type(),
                                  start));
  }
  define(func, std::move(args), std::move(starts));
}

Stage accumulate(const FuncRef &call, Operator op, const Tuple &terms, int start) {
  const FuncContents &func = *Access::func(call);
  const std::vector<ir::Expr> right_side = unwrap(terms.as_vector(), "The update of " + func.name);
  if (func.definitions.empty()) {
    define_start(call, right_side, start);
  }
  if (terms.size() != call.size()) {
    user_error(func.name, " has ", call.size(), " tuple elements, but is updated with ", terms.size(), ".");
  }
  std::vector<Expr> values;
  values.reserve(terms.size());
  for (size_t i = 0; i < terms.size(); i++) {
    values.push_back(combine(op, read(call, i), terms[i]));
  }
  return assign(call, values);
}

} // namespace

Tuple::Tuple(const FuncRef &call) {
  for (size_t i = 0; i < call.size(); i++) {
    exprs_.push_back(read(call, i));
  }
}

// NOLINTBEGIN(bugprone-unhandled-self-assignment): these define the Func, and leave the FuncRef as it is.
Stage FuncRef::operator=(const Expr &value) {
  return assign(*this, {value});
}
Stage FuncRef::operator=(const Tuple &values) {
  return assign(*this, values.as_vector());
}
Stage FuncRef::operator=(const FuncRef &values) {
  return *this = Tuple(values);
}
Stage FuncTupleElementRef::operator=(const FuncRef &value) {
  return *this = Expr(value);
}
Stage FuncTupleElementRef::operator=(const FuncTupleElementRef &value) {
  return *this = Expr(value);
}
// NOLINTEND(bugprone-unhandled-self-assignment)

Stage FuncRef::operator+=(const Expr &value) {
  return *this += Tuple(value);
}
Stage FuncRef::operator+=(const FuncRef &values) {
  return *this += Tuple(values);
}
Stage FuncRef::operator+=(const Tuple &values) {
  return accumulate(*this, operator+, values, 0);
}
Stage FuncRef::operator-=(const Expr &value) {
  return *this -= Tuple(value);
}
Stage FuncRef::operator-=(const FuncRef &values) {
  return *this -= Tuple(values);
}
Stage FuncRef::operator-=(const Tuple &values) {
  return accumulate(*this, operator-, values, 0);
}
Stage FuncRef::operator*=(const Expr &value) {
  return *this *= Tuple(value);
}
Stage FuncRef::operator*=(const FuncRef &values) {
  return *this *= Tuple(values);
}
Stage FuncRef::operator*=(const Tuple &values) {
  return accumulate(*this, operator*, values, 1);
}
Stage FuncRef::operator/=(const Expr &value) {
  return *this /= Tuple(value);
}
Stage FuncRef::operator/=(const FuncRef &values) {
  return *this /= Tuple(values);
}
Stage FuncRef::operator/=(const Tuple &values) {
  return accumulate(*this, operator/, values, 1);
}

std::ostream &operator<<(std::ostream &stream, const FuncRef &call) {
  return stream << Access::func(call)->name << "(" << ir::join(Access::coordinates(call)) << ")";
}

size_t FuncRef::size() const {
  check_defined(*func_, "it is read");
  return func_->types.size();
}

FuncRef::operator Expr() const {
  if (size() != 1) {
    user_error(func_->name, " is a Tuple of ", size(),
               " elements, so a call of it is not one Expr. Choose an element with [i].");
  }
  return read(*this, 0);
}

FuncTupleElementRef FuncRef::operator[](int index) const {
  if (index < 0 || static_cast<size_t>(index) >= size()) {
    user_error(func_->name, " has ", size(), " tuple elements, so it has no element ", index, ".");
  }
  return {*this, index};
}

bool FuncRef::equivalent_to(const FuncRef &other) const {
  return func_.get() == other.func_.get() &&
         unwrap(coordinates_, func_->name) == unwrap(other.coordinates_, func_->name);
}

FuncTupleElementRef::operator Expr() const {
  return read(call_, index_);
}

Stage FuncTupleElementRef::operator=(const Expr &value) {
  std::vector<Expr> values;
  for (const Type type : Access::func(call_)->types) {
    values.push_back(wrap(ir::make_node(ir::Op::Undefined, type, {})));
  }
  values[index_] = value;
  return assign(call_, values);
}

Stage FuncTupleElementRef::operator+=(const Expr &value) {
  return *this = combine(operator+, *this, value);
}
Stage FuncTupleElementRef::operator-=(const Expr &value) {
  return *this = combine(operator-, *this, value);
}
Stage FuncTupleElementRef::operator*=(const Expr &value) {
  return *this = combine(operator*, *this, value);
}
Stage FuncTupleElementRef::operator/=(const Expr &value) {
  return *this = combine(operator/, *this, value);
}

namespace {

Func lambda_over(std::vector<Var> vars, const Expr &value) {
  Func func(detail::unique_name("lambda"));
  if (std::ranges::none_of(vars, [](const Var &var) { return var.is_placeholder(); })) {
    vars.emplace_back(_.to_var());
  }
  func(vars) = value;
  return func;
}

} // namespace

Func lambda(const Expr &value) {
  return lambda_over({}, value);
}
Func lambda(const Var &x, const Expr &value) {
  return lambda_over({x}, value);
}
Func lambda(const Var &x, const Var &y, const Expr &value) {
  return lambda_over({x, y}, value);
}
Func lambda(const Var &x, const Var &y, const Var &z, const Expr &value) {
  return lambda_over({x, y, z}, value);
}
Func lambda(const Var &x, const Var &y, const Var &z, const Var &w, const Expr &value) {
  return lambda_over({x, y, z, w}, value);
}
Func lambda(const Var &x, const Var &y, const Var &z, const Var &w, const Var &v, const Expr &value) {
  return lambda_over({x, y, z, w, v}, value);
}

} // namespace sylvite
