// Types, Exprs and their operators, Vars and RDoms.
#include "bindings.h"
#include "language/operators.h"
#include "sylvite/math_functions.h"
#include "sylvite/operators.h"

namespace sylvite::python {
namespace {

Expr floor_if_float(const Expr &quotient) {
  return quotient.type().is_float() ? floor(quotient) : quotient;
}

bool refuse_truth(const Operand & /*self*/) {
  throw CompileError("An Expr has no truth value, because it is computed only when the pipeline runs. Use select(c, a, "
                     "b) for `if`, and &, | and ~ for `and`, `or` and `not`. Write a < x < b as (a < x) & (x < b), and "
                     "use Sylvite's min and max, not Python's.");
}

void bind_type(nb::module_ &module) {
  nb::class_<Type> type(module, "Type", "The type of a value. Make one with Int, UInt, Float, BFloat, Bool or Handle.");
  type.def(nb::init<>()).def(nb::init<Type::Code, int, int>(), "code"_a, "bits"_a, "lanes"_a = 1);
  add_method(type, "code", "The kind of number.", &Type::code);
  add_method(type, "bits", "The width in bits.", &Type::bits);
  add_method(type, "lanes", "The number of vector lanes.", &Type::lanes);
  add_method(type, "bytes", "The size of one lane in memory.", &Type::bytes);
  add_method(type, "is_bool", "Whether it is bool.", &Type::is_bool);
  add_method(type, "is_int", "Whether it is a signed integer.", &Type::is_int);
  add_method(type, "is_uint", "Whether it is an unsigned integer or bool.", &Type::is_uint);
  add_method(type, "is_int_or_uint", "Whether it is any integer.", &Type::is_int_or_uint);
  add_method(type, "is_float", "Whether it is a float, bfloat16 included.", &Type::is_float);
  add_method(type, "is_bfloat", "Whether it is bfloat16.", &Type::is_bfloat);
  add_method(type, "is_handle", "Whether it is an address.", &Type::is_handle);
  add_method(type, "is_scalar", "Whether it has one lane.", &Type::is_scalar);
  add_method(type, "is_vector", "Whether it has several lanes.", &Type::is_vector);
  add_method(
      type, "with_code", "Another kind of number of this width.",
      [](const Type &self, Type::Code code) { return self.with_code(code); }, "code"_a);
  add_method(type, "with_bits", "The same with another width.", &Type::with_bits, "bits"_a);
  add_method(type, "with_lanes", "The same with another number of lanes.", &Type::with_lanes, "lanes"_a);
  add_method(type, "element_of", "The type of one lane.", &Type::element_of);
  add_method(type, "widen", "The type of twice the width.", &Type::widen);
  add_method(type, "narrow", "The type of half the width.", &Type::narrow);
  add_method(type, "min", "The least value: infinite for floats.", &Type::min);
  add_method(type, "max", "The greatest value: infinite for floats.", &Type::max);
  add_method(type, "is_min", "Whether this is the least value of an integer type.",
             nb::overload_cast<int64_t>(&Type::is_min, nb::const_), "value"_a);
  add_method(type, "is_min", "", nb::overload_cast<uint64_t>(&Type::is_min, nb::const_), "value"_a);
  add_method(type, "is_max", "Whether this is the greatest value of an integer type.",
             nb::overload_cast<int64_t>(&Type::is_max, nb::const_), "value"_a);
  add_method(type, "is_max", "", nb::overload_cast<uint64_t>(&Type::is_max, nb::const_), "value"_a);
  add_method(type, "same_handle_type", "Whether both are handles, or neither is.", &Type::same_handle_type, "other"_a);
  const char *converts = "Whether this value, or every value of this type, converts without loss.";
  add_method(type, "can_represent", converts, nb::overload_cast<Type>(&Type::can_represent, nb::const_));
  add_method(type, "can_represent", converts, nb::overload_cast<int64_t>(&Type::can_represent, nb::const_));
  add_method(type, "can_represent", converts, nb::overload_cast<uint64_t>(&Type::can_represent, nb::const_));
  add_method(type, "can_represent", converts, nb::overload_cast<double>(&Type::can_represent, nb::const_));
  type.def("__eq__",
           [](const Type &self, nb::handle other) { return instance<Type>(other) && *instance<Type>(other) == self; });
  type.def("__hash__", [](const Type &self) { return self.code() + 8 * (self.bits() + 256 * self.lanes()); });
  type.def("__repr__", to_text<Type>);

  add_function(module, "Int", "A signed integer type.", Int, "bits"_a, "lanes"_a = 1);
  add_function(module, "UInt", "An unsigned integer type.", UInt, "bits"_a, "lanes"_a = 1);
  add_function(module, "Float", "An IEEE float type.", Float, "bits"_a, "lanes"_a = 1);
  add_function(module, "BFloat", "With 16 bits, bfloat16.", BFloat, "bits"_a, "lanes"_a = 1);
  add_function(module, "Float8E4M3", "An 8-bit float up to 448, with no infinity.", Float8E4M3, "lanes"_a = 1);
  add_function(module, "Float8E5M2", "An 8-bit float up to 57344.", Float8E5M2, "lanes"_a = 1);
  add_function(module, "Bool", "The type of conditions.", Bool, "lanes"_a = 1);
  add_function(module, "Handle", "The type of addresses.", Handle, "lanes"_a = 1);
}

void bind_var(nb::module_ &module) {
  nb::class_<Var> var(module, "Var", "A coordinate that a Func is defined over. Two with one name are the same Var.");
  var.def(nb::init<>()).def(nb::init<const std::string &>(), "name"_a).def("__repr__", &Var::name);
  add_operators(var);
  add_method(var, "name", "Its name.", &Var::name);
  add_method(var, "same_as", "Whether the two have one name. `==` builds a comparison instead.", &Var::same_as);
  add_method(var, "is_implicit", "Whether it is one of _0, _1...", [](const Var &self) { return self.is_implicit(); });
  add_method(var, "implicit_index", "Which implicit variable it is, or -1.",
             [](const Var &self) { return self.implicit_index(); });
  add_method(var, "is_placeholder", "Whether it is _.", [](const Var &self) { return self.is_placeholder(); });
  add_function(var, "implicit", "The variable _0, _1... that the placeholder _ stands for.", Var::implicit, "index"_a);
  add_function(var, "outermost", "A loop of one iteration around each stage.", Var::outermost);
}

void bind_rdom(nb::module_ &module) {
  nb::class_<Range> range(module, "Range", "A min and an extent. A pair of values serves as well.");
  range.def(nb::init<>()).def(nb::init<const Expr &, const Expr &>(), "min"_a, "extent"_a);
  range.def_ro("min", &Range::min, "The first coordinate.").def_ro("extent", &Range::extent, "How many there are.");

  nb::class_<RVar> rvar(module, "RVar", "One dimension of an RDom. One made by name names a loop of a schedule.");
  rvar.def(nb::init<>()).def(nb::init<std::string>(), "name"_a).def("__repr__", &RVar::name);
  add_operators(rvar);
  add_method(rvar, "name", "Its name.", &RVar::name);
  add_method(rvar, "min", "Its first value.", &RVar::min);
  add_method(rvar, "extent", "How many values it takes.", &RVar::extent);

  nb::class_<RDom> rdom(module, "RDom",
                        "The box that an update loops over, innermost dimension first: RDom([(0, width), (0, 3)]), or "
                        "every point of a Buffer or an ImageParam.");
  rdom.def(nb::init<>()).def(nb::init<const Region &, const std::string &>(), "region"_a, "name"_a = "");
  rdom.def(nb::init<const Buffer<> &>(), "buffer"_a).def(nb::init<const OutputImageParam &>(), "image"_a);
  rdom.def("__repr__", to_text<RDom>).def("__len__", &RDom::dimensions);
  // Iterating ends at an IndexError, and programs that were written for Halide catch a KeyError.
  const nb::handle no_dimension =
      PyErr_NewException("sylvite._core.NoSuchDimension",
                         nb::make_tuple(nb::handle(PyExc_IndexError), nb::handle(PyExc_KeyError)).ptr(), nullptr);
  rdom.def("__getitem__", [no_dimension](const RDom &self, int index) {
    if (index < 0 || index >= self.dimensions()) {
      PyErr_SetString(no_dimension.ptr(), "The RDom has no such dimension.");
      throw nb::python_error();
    }
    return self[index];
  });
  rdom.def_ro("x", &RDom::x, "Dimension 0.").def_ro("y", &RDom::y, "Dimension 1.");
  rdom.def_ro("z", &RDom::z, "Dimension 2.").def_ro("w", &RDom::w, "Dimension 3.");
  add_operators(rdom);
  add_method(rdom, "defined", "Whether it has a box.", &RDom::defined);
  add_method(rdom, "same_as", "Whether the two are one RDom.", &RDom::same_as);
  add_method(rdom, "dimensions", "How many RVars it has.", &RDom::dimensions);
  add_method(rdom, "where", "Leaves out the points where this is false. Call it before the RDom is used.", &RDom::where,
             "predicate"_a);
}

} // namespace

void add_operators(nb::handle type) {
  struct Operator {
    const char *name, *reflected;
    BinaryFunction function;
  };
  static const Operator operators[] = {
      {"__add__", "__radd__", SYLVITE_BINARY(a + b)},
      {"__sub__", "__rsub__", SYLVITE_BINARY(a - b)},
      {"__mul__", "__rmul__", SYLVITE_BINARY(a * b)},
      {"__truediv__", "__rtruediv__", SYLVITE_BINARY(a / b)},
      {"__floordiv__", "__rfloordiv__", SYLVITE_BINARY(floor_if_float(a / b))},
      {"__mod__", "__rmod__", SYLVITE_BINARY(a % b)},
      {"__pow__", "__rpow__", SYLVITE_BINARY(sylvite::pow(a, b))},
      {"__and__", "__rand__", SYLVITE_BINARY(a & b)},
      {"__or__", "__ror__", SYLVITE_BINARY(a | b)},
      {"__xor__", "__rxor__", SYLVITE_BINARY(a ^ b)},
      {"__lshift__", "__rlshift__", SYLVITE_BINARY(a << b)},
      {"__rshift__", "__rrshift__", SYLVITE_BINARY(a >> b)},
      {"__lt__", nullptr, SYLVITE_BINARY(a < b)},
      {"__le__", nullptr, SYLVITE_BINARY(a <= b)},
      {"__gt__", nullptr, SYLVITE_BINARY(a > b)},
      {"__ge__", nullptr, SYLVITE_BINARY(a >= b)},
      {"__eq__", nullptr, SYLVITE_BINARY(a == b)},
      {"__ne__", nullptr, SYLVITE_BINARY(a != b)},
  };
  for (const Operator &op : operators) {
    const auto bind = [&](const char *name, bool is_reflected) {
      const auto apply = [&op, is_reflected](const Operand &self, const Operand &other) {
        return is_reflected ? op.function(other, self) : op.function(self, other);
      };
      add_method(type, name, "", apply, nb::is_operator());
    };
    bind(op.name, false);
    if (op.reflected) {
      bind(op.reflected, true);
    }
  }
  add_method(type, "__neg__", "", +[](const Expr &self) { return -self; });
  add_method(type, "__pos__", "", +[](const Expr &self) { return self; });
  add_method(type, "__invert__", "", +[](const Expr &self) { return ~self; });
  add_method(type, "__abs__", "", +[](const Expr &self) { return abs(self); });
  add_method(type, "logical_not", "The opposite of a bool.", +[](const Expr &self) { return !self; });
  add_method(type, "__bool__", "", refuse_truth);
  // Makes NumPy's scalars leave `scalar * expr` to these.
  type.attr("__array_ufunc__") = nb::none();
}

void bind_expr(nb::module_ &module) {
  bind_type(module);
  nb::class_<Expr> expr(module, "Expr", "An immutable scalar expression. Expr() is undefined.");
  expr.def(nb::init<>()).def(nb::init<const Expr &>(), "value"_a).def("__repr__", to_text<Expr>);
  add_operators(expr);
  add_method(expr, "defined", "Whether it has a value.", &Expr::defined);
  add_method(expr, "type", "The type of its value.", &Expr::type);
  add_method(expr, "same_as", "Whether the two are the same computation. `==` builds a comparison instead.",
             &Expr::same_as);

  bind_var(module);
  bind_rdom(module);
}

} // namespace sylvite::python
