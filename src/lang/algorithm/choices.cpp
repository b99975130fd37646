// select, mux and clamp, and the marks that guide the compiler without changing a value.
#include "ir/traverse.h"
#include "lang/algorithm/coercion.h"
#include "sylvite/func.h"
#include "sylvite/operators.h"

namespace sylvite {

using ir::Op;
using ir::unwrap;
using ir::user_error;
using ir::wrap;

namespace {

ir::Expr bound_for(const Expr &value, const Expr &bound, const char *user) {
  const Type type = ir::match_types(value, value, user).first.type();
  ir::Expr converted = lossless_cast(type, unwrap(bound, user));
  if (!converted.defined()) {
    user_error("A bound in ", user, " is a ", bound.type(), " that does not convert without loss to ", type,
               ", the type of the value. Cast one of them.");
  }
  return converted;
}

void check_same_size(const Tuple &a, const Tuple &b) {
  if (a.size() != b.size()) {
    user_error("The Tuples in select must be of one size, but have ", a.size(), " and ", b.size(), " elements.");
  }
}

template <class Value>
Value choose(const Expr &index, const std::vector<Value> &values) {
  const Type type = ir::integer_operand(index, "mux").type();
  if (values.empty()) {
    user_error("mux needs at least one value.");
  }
  Value result = values.back();
  for (int i = static_cast<int>(values.size()) - 1; i-- > 0;) {
    if (type.can_represent(int64_t{i})) {
      result = select(index == i, values[i], result);
    }
  }
  return result;
}

bool is_float_arithmetic(const ir::Expr &node) {
  const bool computes =
      node.op() == Op::Math || node.op() == Op::Cast || (node.op() >= Op::Add && node.op() <= Op::LessEqual);
  return computes && (node.type().is_float() || node[0].type().is_float());
}

} // namespace

Expr select(const Expr &condition, const Expr &if_true, const Expr &if_false) {
  // A C++ bool arrives as an int32 constant.
  const std::optional<int64_t> known = as_int(unwrap(condition, "select"));
  const ir::Expr test = known ? ir::boolean(*known != 0) : ir::bool_operand(condition, "The condition of select");
  const auto [a, b] = ir::match_constants(if_true, if_false, "select");
  return wrap(select(test, a, b));
}

Expr select(const Expr &condition, const FuncRef &if_true, const FuncRef &if_false) {
  return select(condition, Expr(if_true), Expr(if_false));
}

Tuple select(const Expr &condition, const Tuple &if_true, const Tuple &if_false) {
  return select(Tuple(std::vector(if_true.size(), condition)), if_true, if_false);
}

Tuple select(const Tuple &conditions, const Tuple &if_true, const Tuple &if_false) {
  check_same_size(if_true, if_false);
  check_same_size(conditions, if_true);
  Tuple result = if_true;
  for (size_t i = 0; i < result.size(); i++) {
    result[i] = select(conditions[i], if_true[i], if_false[i]);
  }
  return result;
}

Expr mux(const Expr &index, const std::vector<Expr> &values) {
  return choose(index, wrap(ir::match_constants(values, "mux")));
}

Expr mux(const Expr &index, const std::initializer_list<Expr> &values) {
  return mux(index, std::vector(values));
}
Expr mux(const Expr &index, const std::initializer_list<FuncRef> &values) {
  return mux(index, std::vector<Expr>(values.begin(), values.end()));
}
Expr mux(const Expr &index, const Tuple &values) {
  return mux(index, values.as_vector());
}
Tuple mux(const Expr &index, const std::vector<Tuple> &values) {
  return choose(index, values);
}
Tuple mux(const Expr &index, const std::initializer_list<Tuple> &values) {
  return choose(index, std::vector(values));
}

Expr clamp(const Expr &e, const Expr &low, const Expr &high) {
  const ir::Expr least = bound_for(e, low, "clamp");
  return wrap(ir::clamp(unwrap(e), least, bound_for(e, high, "clamp")));
}

Expr unsafe_promise_clamped(const Expr &value, const Expr &low, const Expr &high) {
  ir::Expr result = unwrap(value, "unsafe_promise_clamped");
  for (const auto &[op, bound] : {std::pair(Op::PromiseAtMost, high), std::pair(Op::PromiseAtLeast, low)}) {
    if (bound.defined()) {
      // The payload tells the user's promises from the compiler's.
      result = make_node(op, result.type(), {result, bound_for(value, bound, "unsafe_promise_clamped")}, 1);
    }
  }
  return wrap(result);
}

Expr likely(const Expr &e) {
  return wrap(ir::likely(unwrap(e, "likely")));
}
Expr likely_if_innermost(const Expr &e) {
  return likely(e);
}

Expr strict_float(const Expr &e) {
  return wrap(rewrite(
      unwrap(e, "strict_float"), [](const ir::Expr &node) { return !node->operands.empty(); },
      [](const ir::Expr &node) { return is_float_arithmetic(node) ? strictly(node) : node; }));
}

Expr gpu_sm_count() {
  return wrap(builtin(ir::Builtin::MultiprocessorCount));
}

} // namespace sylvite
