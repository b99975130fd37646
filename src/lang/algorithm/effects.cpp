#include "sylvite/effects.h"

#include "ir/intrinsics.h"
#include "lang/algorithm/coercion.h"
#include "lang/algorithm/messages.h"
#include "lang/program/parameter.h"

namespace sylvite {

using ir::Op;
using ir::unwrap;
using ir::user_error;
using ir::wrap;

namespace {

std::vector<ir::Expr> at_least_one(const std::vector<Expr> &values, const char *user) {
  if (values.empty()) {
    user_error(user, " needs at least one value.");
  }
  return unwrap(values, user);
}

} // namespace

Expr print(const std::vector<Expr> &values) {
  std::vector<ir::Expr> operands = spaced(at_least_one(values, "print"));
  operands.insert(operands.begin(), unwrap(values[0]));
  operands.push_back(ir::string_constant("\n"));
  return wrap(make_node(Op::Print, values[0].type(), std::move(operands), ir::reserve_ids()));
}

Expr print_when(const Expr &condition, const std::vector<Expr> &values) {
  const ir::Expr printed = unwrap(print(values));
  return wrap(make_node(Op::Branch, printed.type(), {ir::bool_operand(condition, "print_when"), printed, printed[0]}));
}

Expr require(const Expr &condition, const std::vector<Expr> &values) {
  const ir::Expr test = ir::bool_operand(condition, "require");
  const std::vector<ir::Expr> parts = at_least_one(values, "require");
  std::vector<ir::Expr> operands = failure_message(test, {parts.begin() + 1, parts.end()});
  operands.insert(operands.begin(), {test, parts[0]});
  ir::Expr checked = make_node(Op::Require, parts[0].type(), std::move(operands));
  // A kernel runs on after a failure, and a checked index should need no clamp of the user's.
  for (const ir::Expr &part : parts[0].type().is_int() ? conjuncts(test) : std::vector<ir::Expr>()) {
    const int gap = part.op() == Op::Less ? 1 : 0;
    if ((gap == 1 || part.op() == Op::LessEqual) && (part[0] == parts[0]) != (part[1] == parts[0])) {
      const ir::Expr &limit = part[part[0] == parts[0] ? 1 : 0];
      checked = limit->reads_memory || limit->has_effects ? checked
                : part[0] == parts[0]                     ? ir::min(checked, limit - gap)
                                                          : ir::max(checked, limit + gap);
    }
  }
  return wrap(checked);
}

Expr undef(Type type) {
  ir::check_value_type(type, "undef");
  return wrap(ir::make_node(Op::Undefined, type, {}));
}

Expr call_extern(Type type, const std::string &name, const std::vector<Expr> &arguments, Purity purity) {
  ir::check_value_type(type, "The result of " + name);
  return wrap(make_node(Op::Call, type, unwrap(arguments, name), purity == Purity::Pure ? 0 : ir::reserve_ids(),
                        std::make_shared<ir::Entity>(name, ir::id_of_text(name))));
}

Expr detail::checked_extern_call(Type result, const char *name, const std::vector<Type> &types,
                                 const std::vector<Expr> &arguments, Purity purity) {
  for (size_t i = 0; i < types.size(); i++) {
    if (const Type given = unwrap(arguments[i], name).type(); given != types[i]) {
      user_error("Argument ", i, " of ", name, " must be a ", types[i], ", but is a ", given, ".");
    }
  }
  return call_extern(result, name, arguments, purity);
}

Expr memoize_tag(const Expr &result, const std::vector<Expr> &keys) {
  std::vector<ir::Expr> operands = ir::unwrap(keys.empty() ? std::vector{result} : keys, "memoize_tag");
  operands.insert(operands.begin(), ir::unwrap(result, "memoize_tag"));
  return ir::wrap(intrinsic(ir::Intrinsic::MemoizeTag, result.type(), std::move(operands)));
}

Expr user_context_value() {
  return ir::wrap(intrinsic(ir::Intrinsic::UserContext, Handle(), {}));
}

} // namespace sylvite
