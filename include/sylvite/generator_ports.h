// The Inputs and Outputs of a generator. Each is the ImageParam, Param or Func that it stands for, or an array of them.
#pragma once

#include <functional>

#include "sylvite/func.h"
#include "sylvite/generator_param.h"

namespace sylvite {

namespace detail {

/// One type, or those of a Tuple.
struct Types : std::vector<Type> {
  Types() = default;
  Types(const Type &type) : std::vector<Type>{type} {}
  Types(const GeneratorParam<Type> &type) : Types(type.value()) {}
  Types(std::initializer_list<Type> types) : std::vector<Type>(types) {}
  Types(const std::vector<Type> &types) : std::vector<Type>(types) {}
};

/// What `apply` gives an Input. Only one of the members is set.
struct InputSource {
  template <class T>
  explicit InputSource(const T &source) {
    if constexpr (std::is_base_of_v<ImageParam, T>) {
      images.push_back(source);
    } else if constexpr (std::is_base_of_v<Func, T>) {
      funcs.push_back(source);
    } else if constexpr (std::is_arithmetic_v<T>) {
      values = {constant_of(source)};
    } else if constexpr (std::is_same_v<T, std::vector<Expr>>) {
      values = source;
    } else if constexpr (ExprLike<T>) {
      values = to_exprs(source);
    } else if constexpr (requires { source.begin()->dim(0); }) {
      images.assign(source.begin(), source.end());
    } else if constexpr (requires { source.begin()->compute_root(); } || std::is_same_v<T, std::vector<Func>>) {
      funcs.assign(source.begin(), source.end());
    } else {
      funcs.emplace_back(source); // A Buffer.
    }
  }

  std::vector<ImageParam> images;
  std::vector<Func> funcs;
  std::vector<Expr> values;
};

/// What an Input or Output is, whatever its C++ type. It joins the generator that is being constructed.
struct Port {
  enum class Kind { Scalar, Buffer, Func };
  static constexpr int unknown = -1;

  Port(std::string name, Kind kind, bool is_output, bool is_array);
  Port(const Port &) = delete;
  Port &operator=(const Port &) = delete;

  /// These throw if something else is known already. An empty list, or `unknown`, changes nothing.
  void set_types(const Types &given);
  void set_dimensions(int given);
  void set_size(int given);
  /// Makes the handles anew from what is known.
  void refresh();
  /// These throw, and say how to supply it, if it is not known.
  const Type &known_type() const;
  int known_dimensions() const;
  size_t known_size() const;
  size_t checked_index(size_t index) const;
  void replace(const Func &replacement);
  void replace(const ImageParam &replacement);
  void bind(const InputSource &source);
  void set_estimate(const Var &var, const Expr &min, const Expr &extent);

  std::string name;
  Kind kind;
  bool is_output, is_array;
  Types types;
  int dimensions = unknown, size = unknown;
  /// For scalar inputs. Any may be undefined.
  Expr default_value, min_value, max_value;
  std::function<void(Param<> &)> set_to_default;

  /// A handle for each element. An Input<Func> has both an image and a Func.
  std::vector<Param<>> scalars;
  std::vector<ImageParam> images;
  std::vector<Func> funcs;
  /// The base class of an Input or Output that is not an array, which is kept equal to the first handle.
  ParamBase *scalar = nullptr;
  ImageParam *image = nullptr;
  Func *func = nullptr;
};

template <class T>
concept BufferType = requires { T::has_static_halide_type; };

struct NoHandle {};

struct DynamicScalar : Param<> {
  DynamicScalar() : Param<>(Int(32)) {}
};

/// What Input<T> and Output<T> share.
template <class T, bool IsOutput>
class PortBase : public std::conditional_t<
                     std::is_array_v<T>, NoHandle,
                     std::conditional_t<
                         IsOutput || std::is_same_v<T, Func>, Func,
                         std::conditional_t<BufferType<T>, ImageParam,
                                            std::conditional_t<std::is_same_v<T, Expr>, DynamicScalar, Param<T>>>>> {
protected:
  using Element = std::remove_extent_t<T>;
  static constexpr bool is_array_type = std::is_array_v<T>;
  static constexpr Port::Kind kind = BufferType<Element>             ? Port::Kind::Buffer
                                     : std::is_same_v<Element, Func> ? Port::Kind::Func
                                                                     : Port::Kind::Scalar;

public:
  const std::string &name() const { return port_.name; }
  bool is_array() const { return is_array_type; }

  /// For `configure`: these fill in what the declaration left open.
  void set_type(const Types &types) { port_.set_types(types); }
  void set_dimensions(int dimensions) { port_.set_dimensions(dimensions); }
  void set_array_size(int size)
    requires is_array_type
  {
    port_.set_size(size);
  }

  Type type() const { return port_.known_type(); }
  int dimensions() const { return port_.known_dimensions(); }

  size_t size() const
    requires is_array_type
  {
    return port_.known_size();
  }
  auto &operator[](size_t index) const
    requires is_array_type
  {
    return handles()[port_.checked_index(index)];
  }
  auto &at(size_t index) const
    requires is_array_type
  {
    return (*this)[index];
  }
  auto begin() const
    requires is_array_type
  {
    return handles().begin();
  }
  auto end() const
    requires is_array_type
  {
    return handles().begin() + size();
  }

protected:
  PortBase(const std::string &name, int size, const Types &types, int dimensions)
      : port_(name, kind, IsOutput, is_array_type) {
    if constexpr (std::is_base_of_v<Func, PortBase>) {
      port_.func = this;
    } else if constexpr (std::is_base_of_v<ImageParam, PortBase>) {
      port_.image = this;
    } else if constexpr (!is_array_type) {
      port_.scalar = this;
    }
    if constexpr (kind == Port::Kind::Buffer) {
      port_.types = Element::has_static_halide_type ? Types(Element::static_halide_type()) : Types();
      port_.dimensions = Element::static_dimensions();
    } else if constexpr (kind == Port::Kind::Scalar) {
      if constexpr (!std::is_same_v<Element, Expr>) {
        port_.types = type_of<Element>();
      }
      port_.dimensions = 0;
    }
    if constexpr (!std::is_unbounded_array_v<T>) {
      port_.size = is_array_type ? std::extent_v<T> : 1;
    }
    port_.set_size(size);
    port_.set_types(types);
    port_.set_dimensions(dimensions);
    port_.refresh();
  }

  // Mutable because the elements of an array are handles, whose constness means nothing.
  mutable Port port_;

private:
  auto &handles() const {
    if constexpr (IsOutput || kind == Port::Kind::Func) {
      return port_.funcs;
    } else if constexpr (kind == Port::Kind::Buffer) {
      return port_.images;
    } else {
      return port_.scalars;
    }
  }
};

} // namespace detail

/// T is a Buffer, Func, a number, a pointer, Expr for a scalar of any type, or an array of one of these.
/// What the declaration leaves open comes from `configure`, or from `name.type=`, `name.dim=` and `name.size=`.
template <class T>
class GeneratorInput : public detail::PortBase<T, false> {
  using Base = detail::PortBase<T, false>;
  using Element = std::remove_extent_t<T>;
  static constexpr bool is_scalar = Base::kind == detail::Port::Kind::Scalar;
  static constexpr bool has_values = is_scalar && !std::is_same_v<Element, Expr>;
  static constexpr int unknown = detail::Port::unknown;

public:
  explicit GeneratorInput(const std::string &name) : Base(name, unknown, {}, unknown) {}
  GeneratorInput(const std::string &name, const Type &type, int dimensions = unknown)
    requires(!has_values)
      : Base(name, unknown, type, dimensions) {}
  GeneratorInput(const std::string &name, int dimensions)
    requires(!is_scalar)
      : Base(name, unknown, {}, dimensions) {}
  /// The default value is what `realize` uses, and `--help` shows. The range is checked at each call.
  GeneratorInput(const std::string &name, const Element &default_value)
    requires has_values
      : GeneratorInput(name) {
    this->port_.default_value = detail::constant_of(default_value);
    this->port_.set_to_default = [default_value](Param<> &element) { element.set(default_value); };
    this->port_.refresh();
  }
  GeneratorInput(const std::string &name, const Element &default_value, const Element &min, const Element &max)
    requires has_values
      : GeneratorInput(name, default_value) {
    this->port_.min_value = detail::constant_of(min);
    this->port_.max_value = detail::constant_of(max);
    this->port_.refresh();
  }
  /// Any of those, after the size of the array.
  template <class... Rest>
    requires std::is_array_v<T>
  GeneratorInput(size_t size, const std::string &name, const Rest &...rest) : GeneratorInput(name, rest...) {
    this->port_.set_size(static_cast<int>(size));
  }

  /// Makes this input the ImageParam of a pipeline that was defined elsewhere.
  GeneratorInput &operator=(const ImageParam &image)
    requires detail::BufferType<T>
  {
    this->port_.replace(image);
    return *this;
  }

  /// The usual bounds or value, for the autoscheduler.
  GeneratorInput &set_estimate(const Var &var, const Expr &min, const Expr &extent)
    requires(!is_scalar)
  {
    this->port_.set_estimate(var, min, extent);
    return *this;
  }
  GeneratorInput &set_estimates(const Region &estimates)
    requires(!is_scalar)
  {
    for (ImageParam &image : this->port_.images) {
      image.set_estimates(estimates);
    }
    return *this;
  }
  template <class Value>
    requires is_scalar
  void set_estimate(const Value &value) {
    for (Param<> &scalar : this->port_.scalars) {
      scalar.set_estimate(value);
    }
  }
  template <class Value>
    requires(is_scalar && std::is_array_v<T>)
  void set_estimate(size_t index, const Value &value) {
    this->port_.scalars[this->port_.checked_index(index)].set_estimate(value);
  }
};

/// T is a Buffer, Func, a number for a Func of no dimensions, or an array of one of these. What the declaration and
/// the command line leave open comes from the definition.
template <class T>
class GeneratorOutput : public detail::PortBase<T, true> {
  using Base = detail::PortBase<T, true>;
  static constexpr int unknown = detail::Port::unknown;

public:
  explicit GeneratorOutput(const std::string &name, int dimensions = unknown) : Base(name, unknown, {}, dimensions) {}
  GeneratorOutput(const std::string &name, const detail::Types &types, int dimensions = unknown)
      : Base(name, unknown, types, dimensions) {}
  GeneratorOutput(size_t size, const std::string &name, int dimensions = unknown)
    requires std::is_array_v<T>
      : Base(name, static_cast<int>(size), {}, dimensions) {}
  GeneratorOutput(size_t size, const std::string &name, const detail::Types &types, int dimensions = unknown)
    requires std::is_array_v<T>
      : Base(name, static_cast<int>(size), types, dimensions) {}

  /// Makes a Func that was defined elsewhere the output.
  GeneratorOutput &operator=(const Func &func)
    requires(!std::is_array_v<T>)
  {
    this->port_.replace(func);
    return *this;
  }
  /// Makes the output a copy of these values.
  template <class Element, int Dims>
    requires(!std::is_array_v<T>)
  GeneratorOutput &operator=(const Buffer<Element, Dims> &buffer) {
    (*this)(_) = buffer(_);
    return *this;
  }

  void resize(size_t size)
    requires std::is_array_v<T>
  {
    this->port_.set_size(static_cast<int>(size));
  }

  // These are the output buffer's.
  operator OutputImageParam() const
    requires(!std::is_array_v<T>)
  {
    return this->output_buffer();
  }
  Dimension dim(int index) const { return this->output_buffer().dim(index); }
  Expr width() const { return dim(0).extent(); }
  Expr height() const { return dim(1).extent(); }
  Expr channels() const { return dim(2).extent(); }
  Expr left() const { return dim(0).min(); }
  Expr right() const { return dim(0).max(); }
  Expr top() const { return dim(1).min(); }
  Expr bottom() const { return dim(1).max(); }
  int host_alignment() const { return this->output_buffer().host_alignment(); }
  OutputImageParam set_host_alignment(int bytes) { return this->output_buffer().set_host_alignment(bytes); }
};

} // namespace sylvite
