// Reverse-mode derivatives.
#include "sylvite/derivative.h"

#include "bindings.h"

namespace sylvite::python {
namespace {

Func adjoint_of(const Derivative &self, const Source &source, int update) {
  return source.buffer.defined() ? self(source.buffer) : self(source.func, update);
}

void bind_derivative(nb::module_ &module) {
  const nb::class_<Derivative> type(
      module, "Derivative",
      "The adjoints that propagate_adjoints found. Call it with a Func, an input or a name for that one's. The Func is "
      "undefined if no gradient arrives, and it is an error if one would pass through what has no derivative.");
  add_method(type, "__call__", "The adjoint of an input, or of what a definition leaves in a Func.", adjoint_of,
             "func"_a, "update"_a = -1);
  add_method(
      type, "__call__", "The gradient with respect to a Param.",
      [](const Derivative &self, const AnyParam &param) {
        Param<> same(param.type(), param.name());
        static_cast<ParamBase &>(same) = static_cast<const ParamBase &>(param);
        return self(same);
      },
      "param"_a);
  add_method(
      type, "__call__", "The same by name.", [](const Derivative &self, const std::string &name) { return self(name); },
      "name"_a);
  add_method(
      type, "region", "A box outside which the adjoint of a Func or an ImageParam is 0.",
      [](const Derivative &self, const Source &source, int update) { return self.region(source.func, update); },
      "func"_a, "update"_a = -1);
  add_method(
      type, "unpadded", "The same adjoint, for use inside that box only. It is what other adjoints read.",
      [](const Derivative &self, const Source &source, int update) { return self.unpadded(source.func, update); },
      "func"_a, "update"_a = -1);
  add_method(type, "funcs", "Every Func that was made, with producers first. None has a schedule.", &Derivative::funcs);
}

} // namespace

void bind_derivatives(nb::module_ &module) {
  bind_derivative(module);
  add_function(
      module, "propagate_adjoints",
      "Takes the adjoint of an output, over these bounds, back to every Func, buffer and Param that it depends on.",
      [](const Func &output, const Source &adjoint, const Region &bounds) {
        return propagate_adjoints(output, adjoint.func, bounds);
      },
      "output"_a, "adjoint"_a, "output_bounds"_a);
  add_function(
      module, "propagate_adjoints", "The same over the bounds of a Buffer.",
      [](const Func &output, const Buffer<> &adjoint) { return propagate_adjoints(output, adjoint); }, "output"_a,
      "adjoint"_a);
  add_function(
      module, "propagate_adjoints", "The gradient of an output that has one point.",
      [](const Func &output) { return propagate_adjoints(output); }, "output"_a);
  add_function(
      module, "propagate_adjoints", "The same for several outputs at once, each with its adjoint and its bounds.",
      [](const std::vector<Func> &outputs, const std::vector<Func> &adjoints, const std::vector<Any> &bounds) {
        std::vector<Region> regions;
        regions.reserve(bounds.size());
        for (const nb::handle region : bounds) {
          if (!accepts<Region>(region)) {
            throw nb::type_error("The bounds of each output must be a list of (min, extent).");
          }
          regions.push_back(convert<Region>(region));
        }
        return propagate_adjoints(outputs, adjoints, regions);
      },
      "outputs"_a, "adjoints"_a, "output_bounds"_a);
  add_function(module, "stop_gradient", "The value, which derivatives take for a constant.", stop_gradient, "value"_a);
  add_function(
      module, "custom_gradient",
      "The value, whose derivative is given by hand: each pair is an operand, and the derivative with respect to it.",
      [](const Expr &value, const std::vector<std::pair<Operand, Operand>> &partials) {
        std::vector<std::pair<Expr, Expr>> pairs;
        for (const auto &[operand, partial] : partials) {
          const std::vector<Expr> both = to_exprs({operand, partial});
          pairs.emplace_back(both[0], both[1]);
        }
        return custom_gradient(value, pairs);
      },
      "value"_a, "partials"_a);
}

} // namespace sylvite::python
