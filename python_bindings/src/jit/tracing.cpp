// What sylvite.jit needs of the compiler beyond the language. These functions are private to the package.
#include "arrays/launch.h"
#include "autodiff/copy_algorithm.h"
#include "autodiff/ranges.h"
#include "bindings.h"
#include "compile/targets.h"
#include "ir/traverse.h"
#include "jit/batch.h"
#include "lang/algorithm/gradient_mark.h"
#include "lang/algorithm/random.h"

namespace sylvite::python {
namespace {

using ir::Op;

/// Empty for what cannot be worked out in Python.
std::string operation_name(const ir::Expr &e) {
  using enum ir::MathFunction;
  static const std::map<Op, const char *> operations{
      {Op::Add, "+"},        {Op::Sub, "-"},        {Op::Mul, "*"},         {Op::Div, "/"},         {Op::Mod, "%"},
      {Op::Min, "min"},      {Op::Max, "max"},      {Op::Equal, "=="},      {Op::NotEqual, "!="},   {Op::Less, "<"},
      {Op::LessEqual, "<="}, {Op::And, "&"},        {Op::Or, "|"},          {Op::Not, "not"},       {Op::BitAnd, "&"},
      {Op::BitOr, "|"},      {Op::ShiftLeft, "<<"}, {Op::ShiftRight, ">>"}, {Op::Select, "select"}, {Op::Cast, "cast"},
      {Op::Likely, "cast"}};
  static const std::map<ir::MathFunction, const char *> functions{{Floor, "floor"}, {Ceil, "ceil"}, {Round, "round"},
                                                                  {Trunc, "trunc"}, {Sqrt, "sqrt"}, {Abs, "abs"}};
  if (e.op() == Op::Math) {
    const auto found = functions.find(static_cast<ir::MathFunction>(e->payload));
    return found == functions.end() ? "" : found->second;
  }
  const auto found = operations.find(e.op());
  return found == operations.end() ? "" : found->second;
}

/// The form is that of sylvite._formulas, with names for the arguments. None if the expression has no such form.
nb::object to_formula(const ir::Expr &e) {
  if (e.op() == Op::Constant) {
    return nb::make_tuple("number", e.type().is_float() ? nb::cast(as_float(e)) : nb::cast(as_int(e)));
  }
  if (const auto *variable = ir::entity_as<ir::ParameterVariable>(e)) {
    const std::string &name = variable->binding->name;
    const bool is_input = variable->binding->kind == ir::Binding::Kind::Input;
    return variable->field == ir::Field::Value                ? nb::make_tuple("argument", name, to_text(e.type()))
           : is_input && variable->field == ir::Field::Extent ? nb::make_tuple("extent", name, variable->dimension)
                                                              : nb::object(nb::none());
  }
  nb::list parts;
  parts.append(operation_name(e));
  parts.append(to_text(e.type()));
  for (const ir::Expr &operand : e->operands) {
    const nb::object formula = to_formula(operand);
    if (formula.is_none()) {
      return formula;
    }
    parts.append(formula);
  }
  return operation_name(e).empty() ? nb::object(nb::none()) : nb::tuple(parts);
}

/// What `bound` says of each dimension, or else the constraints on the output buffer.
Region given_bounds(const Func &func) {
  const ir::FuncContents &contents = ir::contents_of(func);
  Region region;
  for (int d = 0; d < func.dimensions(); d++) {
    const auto given = [&](const ir::Expr &bound, ir::Field field) {
      const ir::Expr &constraint = contents.output_buffers[0]->dimensions[d].constraints[static_cast<int>(field)];
      const ir::Expr &value = bound.defined() ? bound : constraint;
      return value.defined() ? ir::wrap(ir::autodiff::with_constraints(value)) : Expr();
    };
    const ir::DimensionSchedule &bound = contents.schedule.dimensions[d];
    region.emplace_back(given(bound.min, ir::Field::Min), given(bound.extent, ir::Field::Extent));
  }
  return region;
}

/// A mark would hide the form of a reduction from the directives that must recognise it.
void drop_gradient_marks(const std::vector<Func> &outputs) {
  std::vector<ir::FuncContents *> roots;
  roots.reserve(outputs.size());
  for (const Func &output : outputs) {
    roots.push_back(&ir::contents_of(output));
  }
  for (ir::FuncContents *func : producers_first(roots)) {
    for (ir::Definition *definition : all_definitions(*func)) {
      for_each_part(*definition, [](ir::Expr &part) {
        part = rewrite(part, Op::Call, [](const ir::Expr &call) { return is_gradient_mark(call) ? call[0] : call; });
      });
    }
  }
}

} // namespace

void bind_tracing(nb::module_ &module) {
  add_function(module, "_add_batch_dimensions", "Adds dimensions to these Funcs, and to those that read them.",
               add_batch_dimensions, "outputs"_a, "batched"_a);
  add_function(module, "_copy_algorithm", "Copies Funcs and all that they read, without their schedules.",
               ir::copy_algorithm, "outputs"_a);
  add_function(module, "_drop_gradient_marks", "Takes stop_gradient and custom_gradient out of a pipeline.",
               drop_gradient_marks, "outputs"_a);
  add_function(module, "_given_bounds", "The bounds that a Func was given. A min or an extent may be undefined.",
               given_bounds, "func"_a);
  add_function(
      module, "_to_formula", "An expression of arguments and their extents as nested tuples, or None.",
      [](const Expr &e) {
        return nb::borrow<Any>(to_formula(ir::autodiff::with_constraints(ir::unwrap(e, "A size"))));
      },
      "value"_a);
  add_function(
      module, "_replace", "The value with one of its parts replaced.",
      [](const Expr &value, const Expr &part, const Expr &replacement) {
        return ir::wrap(rewrite(ir::unwrap(value), ir::unwrap(part).op(), [&](const ir::Expr &node) {
          return node == ir::unwrap(part) ? ir::unwrap(replacement) : node;
        }));
      },
      "value"_a, "part"_a, "replacement"_a);
  add_function(module, "_count_draws_from",
               "Makes this thread number its random draws from here. Returns the old count.", ir::count_draws_from,
               "last"_a.none());
  add_function(
      module, "_target_on", "The target with the capability of this GPU, or of the current one for -1.",
      [](const Target &target, int device) {
        const DeviceScope scope(device);
        return ir::for_this_machine(target);
      },
      "target"_a, "device"_a, WithoutGil());
}

} // namespace sylvite::python
