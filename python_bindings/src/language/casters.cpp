#include "casters.h"
#include "language/accumulation.h"

#include <algorithm>
#include <cmath>

#include "sylvite/operators.h"

namespace sylvite::python {
namespace {

std::optional<Expr> held_expr(nb::handle object) {
  if (const Accumulation *sum = instance<Accumulation>(object); sum != nullptr && !sum->defined()) {
    return Expr(sum->target); // Throws, and says why it has no value.
  }
  std::optional<Expr> result;
  const auto take = [&result](const auto *value) { return value && (result = Expr(*value)); };
  take(instance<Expr>(object)) || take(instance<Var>(object)) || take(instance<FuncRef>(object)) ||
      take(instance<RVar>(object)) || take(instance<RDom>(object)) || take(instance<AnyParam>(object)) ||
      take(instance<FuncTupleElementRef>(object));
  return result;
}

Expr wide_integer(nb::handle object) {
  const auto number = nb::steal(PyNumber_Index(object.ptr()));
  if (!number.is_valid()) {
    throw nb::python_error();
  }
  if (int64_t value = 0; nb::try_cast(number, value)) {
    return Expr(value);
  }
  if (uint64_t value = 0; nb::try_cast(number, value)) {
    return Expr(value);
  }
  throw CompileError(std::string("The constant ") + nb::str(number).c_str() + " does not fit in 64 bits.");
}

Expr integer_literal(nb::handle object, const std::vector<Type> &beside) {
  if (const std::optional<int> value = as_small_int(object)) {
    return *value;
  }
  Expr wide = wide_integer(object);
  for (const Type type : beside) {
    const bool fits = wide.type().is_int() ? type.can_represent(nb::cast<int64_t>(object))
                                           : type.can_represent(nb::cast<uint64_t>(object));
    if (fits) {
      return cast(type, wide);
    }
  }
  return wide;
}

/// NumPy's float64 and longdouble say how precise they are. Python's own float does not.
bool is_typed_double(nb::handle object) {
  return !PyFloat_CheckExact(object.ptr()) && nb::cast<int>(nb::getattr(object, "itemsize", nb::int_(0))) >= 8;
}

Expr real_literal(nb::handle object, const std::vector<Type> &beside) {
  const auto value = nb::cast<double>(object);
  if (std::ranges::find(beside, Float(64)) != beside.end()) {
    return Expr(value);
  }
  const auto rounded = static_cast<float>(value);
  if (std::isfinite(value) != std::isfinite(rounded) || (value == 0) != (rounded == 0)) {
    const std::string text = nb::str(object).c_str();
    throw CompileError("The constant " + text + " does not fit in a float32. Give it a type, as in f64(" + text + ").");
  }
  return rounded;
}

Expr literal(nb::handle object, const std::vector<Type> &beside) {
  if (is_truth_value(object)) {
    return cast(Bool(), nb::bool_(object) ? 1 : 0);
  }
  if (is_integer(object)) {
    return integer_literal(object, beside);
  }
  if (is_real(object)) {
    return real_literal(object, beside);
  }
  throw nb::type_error(("An expression or a number is needed here, not a " + class_name(object) + ".").c_str());
}

bool is_list_of(nb::handle object, bool (*is_element)(nb::handle)) {
  return is_list(object) && std::ranges::all_of(items_of(object), is_element);
}

template <class T>
std::vector<T> convert_each(nb::handle list, T (*convert_element)(nb::handle)) {
  std::vector<T> result;
  for (const nb::handle item : items_of(list)) {
    result.push_back(convert_element(item));
  }
  return result;
}

template <class Image>
Region image_bounds(const Image &image) {
  Region bounds;
  for (int d = 0; d < image.dimensions(); d++) {
    bounds.emplace_back(image.dim(d).min(), image.dim(d).extent());
  }
  return bounds;
}

} // namespace

bool is_truth_value(nb::handle object) {
  return PyBool_Check(object.ptr()) || nb::isinstance(object, nb::module_::import_("numpy").attr("bool_"));
}

bool is_integer(nb::handle object) {
  // An array has __index__ too, and a length.
  return PyLong_Check(object.ptr()) || (PyIndex_Check(object.ptr()) && !nb::hasattr(object, "__len__"));
}

bool is_real(nb::handle object) {
  if (PyFloat_Check(object.ptr()) || is_integer(object)) {
    return true;
  }
  // NumPy's floats have this.
  return nb::hasattr(object, "as_integer_ratio") && nb::hasattr(object, "__float__");
}

bool is_list(nb::handle object) {
  return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr());
}

bool is_expr_like(nb::handle object) {
  return instance<Expr>(object) || instance<Var>(object) || instance<FuncRef>(object) || instance<RVar>(object) ||
         instance<RDom>(object) || instance<AnyParam>(object) || instance<FuncTupleElementRef>(object) ||
         is_real(object) || is_truth_value(object);
}

std::string class_name(nb::handle object) {
  return nb::str(object.type().attr("__name__")).c_str();
}

std::vector<nb::handle> items_of(nb::handle list) {
  const bool is_tuple = PyTuple_Check(list.ptr());
  std::vector<nb::handle> items(is_tuple ? PyTuple_Size(list.ptr()) : PyList_Size(list.ptr()));
  for (Py_ssize_t i = 0; i < std::ssize(items); i++) {
    items[i] = is_tuple ? PyTuple_GetItem(list.ptr(), i) : PyList_GetItem(list.ptr(), i);
  }
  return items;
}

std::vector<nb::handle> subscripts_of(nb::handle key) {
  return is_list(key) ? items_of(key) : std::vector{key};
}

nb::handle spread(const nb::args &arguments) {
  const std::vector<nb::handle> items = items_of(arguments);
  return items.size() == 1 && is_list(items[0]) ? items[0] : arguments;
}

std::optional<int> as_small_int(nb::handle object) {
  int value = 0;
  const bool is_small = !PyBool_Check(object.ptr()) && is_integer(object) && nb::try_cast(object, value);
  return is_small ? std::optional(value) : std::nullopt;
}

std::vector<Expr> to_exprs(std::span<const nb::handle> objects, std::vector<Type> beside) {
  std::vector<std::optional<Expr>> held;
  for (const nb::handle object : objects) {
    if (const auto &e = held.emplace_back(held_expr(object)); e && e->defined()) {
      beside.push_back(e->type());
    }
  }
  // Beside a float32 it gives way, so that x * np.sqrt(2) is no kernel of doubles.
  for (size_t i = 0; i < objects.size() && std::ranges::none_of(beside, &Type::is_float); i++) {
    if (!held[i] && is_real(objects[i]) && !is_integer(objects[i]) && is_typed_double(objects[i])) {
      beside.push_back(Float(64));
    }
  }
  std::vector<Expr> exprs;
  exprs.reserve(objects.size());
  for (size_t i = 0; i < objects.size(); i++) {
    exprs.push_back(held[i] ? *held[i] : literal(objects[i], beside));
  }
  return exprs;
}

std::vector<Expr> to_exprs(std::initializer_list<nb::handle> objects) {
  return to_exprs(std::span(objects.begin(), objects.size()));
}

Expr to_wide_expr(nb::handle object) {
  return to_exprs(std::span(&object, 1), {Int(64), UInt(64), Float(64)})[0];
}

bool is_tuple(nb::handle object) {
  const FuncRef *call = instance<FuncRef>(object);
  return is_list(object) || (call && call->size() > 1);
}

Tuple to_tuple(nb::handle object, std::vector<Type> beside) {
  if (const FuncRef *call = instance<FuncRef>(object)) {
    return *call;
  }
  const std::vector<nb::handle> items = subscripts_of(object);
  beside.resize(items.size(), Int(32));
  std::vector<Expr> values;
  values.reserve(items.size());
  for (size_t i = 0; i < items.size(); i++) {
    values.push_back(to_exprs(std::span(&items[i], 1), {beside[i]})[0]);
  }
  return Tuple(values);
}

std::vector<Expr> to_printable(nb::handle list) {
  return convert_each<Expr>(list, [](nb::handle item) {
    return nb::isinstance<nb::str>(item) ? Expr(nb::cast<std::string>(item)) : convert<Expr>(item);
  });
}

template <>
bool accepts<Expr>(nb::handle object) {
  return is_expr_like(object);
}
template <>
Expr convert<Expr>(nb::handle object) {
  return to_exprs({object})[0];
}

template <>
bool accepts<OptionalExpr>(nb::handle object) {
  return object.is_none() || is_expr_like(object);
}
template <>
OptionalExpr convert<OptionalExpr>(nb::handle object) {
  return {object.is_none() ? Expr() : convert<Expr>(object)};
}

template <>
bool accepts<std::vector<Expr>>(nb::handle object) {
  return is_list_of(object, is_expr_like);
}
template <>
std::vector<Expr> convert<std::vector<Expr>>(nb::handle object) {
  return to_exprs(items_of(object));
}

template <>
bool accepts<Tuple>(nb::handle object) {
  return is_expr_like(object) || is_list_of(object, is_expr_like);
}
template <>
Tuple convert<Tuple>(nb::handle object) {
  return to_tuple(object);
}

template <>
bool accepts<Target>(nb::handle object) {
  return object.is_none() || nb::isinstance<nb::str>(object) || instance<Target>(object);
}
template <>
Target convert<Target>(nb::handle object) {
  const Target *target = instance<Target>(object);
  return target ? *target : object.is_none() ? Target() : Target(nb::cast<std::string>(object));
}

template <>
bool accepts<std::vector<Target>>(nb::handle object) {
  return is_list_of(object, accepts<Target>);
}
template <>
std::vector<Target> convert<std::vector<Target>>(nb::handle object) {
  return convert_each(object, convert<Target>);
}

template <>
bool accepts<VarOrRVar>(nb::handle object) {
  return instance<Var>(object) || instance<RVar>(object) || instance<RDom>(object);
}
template <>
VarOrRVar convert<VarOrRVar>(nb::handle object) {
  if (const Var *var = instance<Var>(object)) {
    return *var;
  }
  if (const RVar *r = instance<RVar>(object)) {
    return *r;
  }
  if (const RDom *domain = instance<RDom>(object)) {
    return *domain;
  }
  throw nb::type_error(("A loop is named by a Var or an RVar, not by a " + class_name(object) + ".").c_str());
}

template <>
bool accepts<std::vector<VarOrRVar>>(nb::handle object) {
  return is_list_of(object, accepts<VarOrRVar>);
}
template <>
std::vector<VarOrRVar> convert<std::vector<VarOrRVar>>(nb::handle object) {
  return convert_each(object, convert<VarOrRVar>);
}

template <>
bool accepts<Region>(nb::handle object) {
  return is_list_of(object, [](nb::handle item) {
    return instance<Range>(item) || (is_list_of(item, accepts<OptionalExpr>) && items_of(item).size() == 2);
  });
}
template <>
Region convert<Region>(nb::handle object) {
  return convert_each<Range>(object, [](nb::handle item) {
    const Range *range = instance<Range>(item);
    return range ? *range : Range(convert<OptionalExpr>(items_of(item)[0]), convert<OptionalExpr>(items_of(item)[1]));
  });
}

template <>
bool accepts<std::vector<Argument>>(nb::handle object) {
  return is_list_of(object, [](nb::handle item) {
    return instance<Argument>(item) || instance<AnyParam>(item) || instance<OutputImageParam>(item) ||
           instance<Buffer<>>(item);
  });
}
template <>
std::vector<Argument> convert<std::vector<Argument>>(nb::handle object) {
  return convert_each<Argument>(object, [](nb::handle item) -> Argument {
    if (const AnyParam *param = instance<AnyParam>(item)) {
      return *param;
    }
    if (const OutputImageParam *image = instance<OutputImageParam>(item)) {
      return *image;
    }
    const Argument *argument = instance<Argument>(item);
    return argument ? *argument : Argument(*instance<Buffer<>>(item));
  });
}

template <>
bool accepts<Scheduled>(nb::handle object) {
  return instance<Func>(object) || instance<Stage>(object);
}
template <>
Scheduled convert<Scheduled>(nb::handle object) {
  const Func *func = instance<Func>(object);
  return {func ? func->operator Stage() : *instance<Stage>(object), object};
}

template <>
bool accepts<AnyPipeline>(nb::handle object) {
  return instance<Func>(object) || instance<Pipeline>(object);
}
template <>
AnyPipeline convert<AnyPipeline>(nb::handle object) {
  const Func *func = instance<Func>(object);
  return {func ? func->pipeline() : *instance<Pipeline>(object)};
}

template <>
bool accepts<Source>(nb::handle object) {
  return instance<Func>(object) || instance<ImageParam>(object) || instance<Buffer<>>(object);
}
template <>
Source convert<Source>(nb::handle object) {
  if (const ImageParam *image = instance<ImageParam>(object)) {
    return {image->operator Func(), image_bounds(*image)};
  }
  if (const Buffer<> *buffer = instance<Buffer<>>(object)) {
    return {Func(*buffer), image_bounds(*buffer), *buffer};
  }
  return {*instance<Func>(object), std::nullopt};
}

template <>
bool accepts<Path>(nb::handle object) {
  return nb::isinstance<nb::str>(object) || nb::hasattr(object, "__fspath__");
}
template <>
Path convert<Path>(nb::handle object) {
  const auto bytes = nb::cast<nb::bytes>(nb::module_::import_("os").attr("fsencode")(object));
  return {std::string(bytes.c_str(), bytes.size())};
}

} // namespace sylvite::python
