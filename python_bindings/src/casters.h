// Which Python objects stand for each C++ parameter type.
//
// nanobind lets a caster only accept or decline. These accept by an object's class, and convert it when the call is
// made, so that a bad value raises an error that says what is wrong with it.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <span>

#include "sylvite/func.h"

namespace sylvite::python {

namespace nb = nanobind;

/// A Param whose type is known only at run time.
struct AnyParam : ParamBase {
  AnyParam(Type type, const std::string &name) : ParamBase(type, name) {}
  using ParamBase::load;
  using ParamBase::store;
  using ParamBase::store_estimate;
};

/// Undefined for None.
struct OptionalExpr : Expr {};
/// A Stage, or a Func's pure definition, and the object that a directive on it returns.
struct Scheduled {
  Stage stage;
  nb::handle object;
};
/// A Pipeline, or a Func's.
struct AnyPipeline : Pipeline {};
/// A Func, or one that reads an ImageParam or a Buffer, with that one's bounds.
struct Source {
  Func func;
  std::optional<Region> bounds;
  /// Undefined unless it is a Buffer.
  Buffer<> buffer = {};
};
struct Path : std::string {};

/// The C++ object inside, or null if there is none of this class.
template <class T>
T *instance(nb::handle object) {
  nb::detail::type_caster_base<T> caster;
  return !object.is_none() && caster.from_python(object, 0, nullptr) ? caster.operator T *() : nullptr;
}

bool is_integer(nb::handle object);
/// Python's bool, or NumPy's.
bool is_truth_value(nb::handle object);
bool is_real(nb::handle object);
bool is_list(nb::handle object);
bool is_expr_like(nb::handle object);
std::string class_name(nb::handle object);

/// An object that `to_exprs` takes.
class Operand : public nb::object {
  NB_OBJECT_DEFAULT(Operand, object, "sylvite.typing.ExprLike", is_expr_like)
};
/// A result, with the type that the stubs give it.
class Self : public nb::object {
  NB_OBJECT_DEFAULT(Self, object, "typing.Self", [](nb::handle) { return true; })
};
using Any = nb::any;

/// Converts objects that are used together. An int is an int32 and a float a float32, as C++ literals are. Python has
/// no suffixes, so a wider int takes the type of another value that holds it, and a float stays double beside one.
std::vector<Expr> to_exprs(std::span<const nb::handle> objects, std::vector<Type> beside = {});
std::vector<Expr> to_exprs(std::initializer_list<nb::handle> objects);
std::vector<nb::handle> items_of(nb::handle list);
/// The values that were passed either as several arguments or as one list.
nb::handle spread(const nb::args &arguments);
/// The value of a Python int that an int32 holds.
std::optional<int> as_small_int(nb::handle object);
/// Keeps all the bits of a number, for a cast.
Expr to_wide_expr(nb::handle object);
/// Whether it stands for several values.
bool is_tuple(nb::handle object);
Tuple to_tuple(nb::handle object, std::vector<Type> beside = {});
/// What stands between the brackets of `f[x, y]`, `f[[x, y]]`, `f[x]` or `f[()]`.
std::vector<nb::handle> subscripts_of(nb::handle key);
/// These take text too.
std::vector<Expr> to_printable(nb::handle list);

template <class T>
bool accepts(nb::handle object);
template <class T>
T convert(nb::handle object);

template <class T>
class LateCaster {
public:
  template <class>
  using Cast = T &;
  template <class>
  static constexpr bool can_cast() {
    return true;
  }

  bool from_python(nb::handle object, uint32_t /*flags*/, nb::detail::cleanup_list * /*cleanup*/) noexcept {
    object_ = object;
    return accepts<T>(object);
  }
  explicit operator T &() { return value_.emplace(convert<T>(object_)); }

  static nb::handle from_cpp(const T &value, nb::rv_policy /*policy*/, nb::detail::cleanup_list * /*cleanup*/) {
    if constexpr (std::is_same_v<T, Tuple>) {
      return nb::tuple(nb::cast(value.as_vector())).release();
    } else if constexpr (std::is_same_v<T, VarOrRVar>) {
      return (value.is_rvar ? nb::cast(value.rvar) : nb::cast(value.var)).release();
    } else {
      nb::list list;
      for (const auto &element : value) {
        list.append(nb::cast(element, nb::rv_policy::copy));
      }
      return list.release();
    }
  }

private:
  nb::handle object_;
  std::optional<T> value_;
};

/// The same for a type that is a Python class too.
template <class T>
class LateClassCaster : public nb::detail::type_caster_base<T> {
  using Base = nb::detail::type_caster_base<T>;

public:
  bool from_python(nb::handle object, uint32_t flags, nb::detail::cleanup_list *cleanup) noexcept {
    if (!object.is_none() && Base::from_python(object, flags, cleanup)) {
      if constexpr (std::is_same_v<T, Expr>) {
        // Converting an undefined one may be able to say why it is undefined.
        other_ = Base::operator T *()->defined() ? nb::handle() : object;
      }
      return true;
    }
    other_ = object;
    return accepts<T>(object);
  }
  explicit operator T *() { return other_.is_valid() ? &(value_ = convert<T>(other_)) : Base::operator T *(); }
  explicit operator T &() { return *operator T *(); }

private:
  nb::handle other_;
  T value_;
};

/// The `self` of such a class's constructor, which nanobind recognizes by its name.
template <class T>
struct ConstructedCaster {
  template <class>
  using Cast = nb::pointer_and_handle<T>;
  static constexpr auto Name = nb::detail::const_name<T>();

  bool from_python(nb::handle object, uint32_t flags, nb::detail::cleanup_list *cleanup) noexcept {
    self = object;
    return caster.from_python(object, flags, cleanup);
  }
  explicit operator nb::pointer_and_handle<T>() { return {caster.operator T *(), self}; }

  nb::detail::type_caster_base<T> caster;
  nb::handle self;
};

} // namespace sylvite::python

template <>
struct nanobind::detail::type_caster<nanobind::pointer_and_handle<sylvite::Expr>>
    : sylvite::python::ConstructedCaster<sylvite::Expr> {};
template <>
struct nanobind::detail::type_caster<nanobind::pointer_and_handle<sylvite::Target>>
    : sylvite::python::ConstructedCaster<sylvite::Target> {};

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types.
#define SYLVITE_CASTER(Caster, Type, taken, returned)                                                                  \
  namespace sylvite::python {                                                                                          \
  template <>                                                                                                          \
  bool accepts<Type>(nb::handle object);                                                                               \
  template <>                                                                                                          \
  Type convert<Type>(nb::handle object);                                                                               \
  }                                                                                                                    \
  template <>                                                                                                          \
  struct nanobind::detail::type_caster<Type> : sylvite::python::Caster<Type> {                                         \
    static constexpr auto Name = io_name(taken, returned);                                                             \
  };
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
SYLVITE_CASTER(LateClassCaster, sylvite::Expr, "sylvite.typing.ExprLike", "sylvite._core.Expr")
SYLVITE_CASTER(LateClassCaster, sylvite::Target, "sylvite.typing.TargetLike", "sylvite._core.Target")
SYLVITE_CASTER(LateCaster, sylvite::Tuple, "sylvite.typing.TupleLike", "tuple[sylvite._core.Expr, ...]")
SYLVITE_CASTER(LateCaster, sylvite::VarOrRVar, "sylvite.typing.LoopLike", "sylvite._core.Var | sylvite._core.RVar")
SYLVITE_CASTER(LateCaster, sylvite::Region, "sylvite.typing.RegionLike", "list[sylvite._core.Range]")
SYLVITE_CASTER(LateCaster, std::vector<sylvite::Expr>, "collections.abc.Sequence[sylvite.typing.ExprLike]", "list[sylvite._core.Expr]")
SYLVITE_CASTER(LateCaster, std::vector<sylvite::VarOrRVar>, "collections.abc.Sequence[sylvite.typing.LoopLike]", "list[sylvite._core.Var | sylvite._core.RVar]")
SYLVITE_CASTER(LateCaster, std::vector<sylvite::Argument>, "collections.abc.Sequence[sylvite.typing.ArgumentLike]", "list[sylvite._core.Argument]")
SYLVITE_CASTER(LateCaster, std::vector<sylvite::Target>, "collections.abc.Sequence[sylvite.typing.TargetLike]", "")
SYLVITE_CASTER(LateCaster, sylvite::python::OptionalExpr, "sylvite.typing.ExprLike", "")
SYLVITE_CASTER(LateCaster, sylvite::python::Scheduled, "sylvite._core.Stage | sylvite._core.Func", "")
SYLVITE_CASTER(LateCaster, sylvite::python::AnyPipeline, "sylvite._core.Pipeline | sylvite._core.Func", "")
SYLVITE_CASTER(LateCaster, sylvite::python::Source, "sylvite.typing.FuncLike", "")
SYLVITE_CASTER(LateCaster, sylvite::python::Path, "sylvite.typing.PathLike", "")
// clang-format on
#undef SYLVITE_CASTER
