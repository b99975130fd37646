// The inputs of a pipeline, Param and ImageParam, and the constraints on its buffers.
#pragma once

#include "sylvite/buffer.h"

namespace sylvite {

namespace ir {
struct ParameterContents;
struct FuncContents;
} // namespace ir

class Func;

/// An entry in the argument list of a compiled function. Params, ImageParams and Buffers convert to it.
struct Argument {
  enum Kind { InputScalar, InputBuffer, OutputBuffer };

  Argument() = default;
  /// Stands for whichever input has this name.
  Argument(std::string name, Kind kind, Type type, int dimensions)
      : name(std::move(name)), kind(kind), dimensions(static_cast<uint8_t>(dimensions)), type(type) {}
  template <class T, int Dims>
  Argument(const Buffer<T, Dims> &buffer) : Argument(buffer.name(), InputBuffer, buffer.type(), buffer.dimensions()) {}

  bool is_buffer() const { return kind != InputScalar; }
  bool is_scalar() const { return kind == InputScalar; }
  bool is_input() const { return kind != OutputBuffer; }
  bool is_output() const { return kind == OutputBuffer; }
  bool operator==(const Argument &other) const {
    return name == other.name && kind == other.kind && dimensions == other.dimensions && type == other.type;
  }

  std::string name;
  Kind kind = InputScalar;
  uint8_t dimensions = 0;
  Type type;

private:
  friend struct ir::Access;
  std::shared_ptr<ir::ParameterContents> parameter_;
};

/// What a Param has whatever its type.
class ParamBase {
public:
  const std::string &name() const;
  Type type() const;

  /// Bounds on the value, checked at each call. An undefined Expr means no bound.
  void set_range(const Expr &min, const Expr &max);
  void set_min_value(const Expr &min);
  void set_max_value(const Expr &max);
  Expr min_value() const;
  Expr max_value() const;

  operator Expr() const;
  operator Argument() const;

protected:
  ParamBase(Type type, const std::string &name);

  /// Converts the value to the Param's type, and throws if that would change it.
  void store(Type type, const void *value);
  void store_estimate(Type type, const void *value);
  /// These throw unless the type is the Param's.
  void load(Type type, void *value) const;
  void check_type(Type type) const;

private:
  friend struct ir::Access;
  std::shared_ptr<ir::ParameterContents> parameter_;
};

/// A scalar input. Changing its value does not recompile. T is void if the type is known only at run time.
template <class T = void>
class Param : public ParamBase {
  using Value = std::conditional_t<std::is_void_v<T>, std::nullptr_t, T>;

public:
  static constexpr bool has_static_type = !std::is_void_v<T>;
  static Type static_type() { return type_of<T>(); }

  Param() : Param("") {}
  explicit Param(const std::string &name) : ParamBase(type_of<T>(), name) {}
  /// A template, so that 0 is not taken for a name, nor a name for a bool.
  template <class Char>
    requires std::is_same_v<Char, char>
  explicit Param(const Char *name) : Param(std::string(name)) {}
  explicit Param(Type type, const std::string &name = "")
    requires(!has_static_type)
      : ParamBase(type, name) {}
  explicit Param(Value value)
    requires(!std::is_pointer_v<T>)
      : Param("", value) {}
  Param(const std::string &name, Value value) : Param(name) { set(value); }
  Param(Value value, const Expr &min, const Expr &max) : Param("", value, min, max) {}
  Param(const std::string &name, Value value, const Expr &min, const Expr &max) : Param(name, value) {
    set_range(min, max);
  }
  /// The same Param. The type is checked at run time.
  template <class Other>
  Param(const Param<Other> &other) : ParamBase(other) {
    if constexpr (has_static_type) {
      check_type(type_of<T>());
    }
  }

  template <class Result = T>
  Result get() const {
    Result value;
    load(type_of<Result>(), static_cast<void *>(&value));
    return value;
  }

  template <class Given>
  void set(const Given &value) {
    if constexpr (std::is_pointer_v<T>) {
      const T pointer = value;
      store(Handle(), static_cast<const void *>(&pointer));
    } else {
      store(type_of<Given>(), static_cast<const void *>(&value));
    }
  }

  /// The usual value, for the autoscheduler.
  template <class Given>
  void set_estimate(const Given &value) {
    if constexpr (std::is_arithmetic_v<Given>) {
      store_estimate(type_of<Given>(), static_cast<const void *>(&value));
    }
  }
};

/// One dimension of an input or output buffer. What a setter asks for is checked at each call.
class Dimension {
public:
  Expr min() const;
  Expr extent() const;
  Expr max() const;
  Expr stride() const;

  /// An undefined Expr lifts a constraint, such as the stride of 1 that dimension 0 starts with.
  Dimension set_min(const Expr &min);
  Dimension set_extent(const Expr &extent);
  Dimension set_stride(const Expr &stride);
  Dimension set_bounds(const Expr &min, const Expr &extent);

  /// The usual bounds, for the autoscheduler.
  Dimension set_estimate(const Expr &min, const Expr &extent);
  Expr min_estimate() const;
  Expr extent_estimate() const;

  /// Another dimension of the same buffer.
  Dimension dim(int index) const;

private:
  friend class OutputImageParam;
  Dimension(std::shared_ptr<ir::ParameterContents> parameter, int index);

  std::shared_ptr<ir::ParameterContents> parameter_;
  int index_;
};

/// A buffer that is passed to a pipeline: its shape as Exprs, and the constraints on it.
class OutputImageParam {
public:
  OutputImageParam() = default;

  bool defined() const { return parameter_ != nullptr; }
  const std::string &name() const;
  Type type() const;
  int dimensions() const;
  Dimension dim(int index) const;

  Expr width() const { return dim(0).extent(); }
  Expr height() const { return dim(1).extent(); }
  Expr channels() const { return dim(2).extent(); }
  Expr left() const { return dim(0).min(); }
  Expr right() const { return dim(0).max(); }
  Expr top() const { return dim(1).min(); }
  Expr bottom() const { return dim(1).max(); }

  /// Promises that the first element, on the host or the device, is aligned to this many bytes.
  OutputImageParam &set_host_alignment(int bytes);
  int host_alignment() const;
  OutputImageParam &set_estimates(const Region &estimates);
  /// Global, or for an input Constant, from which kernels then read it.
  OutputImageParam &store_in(MemoryType memory);

  operator Argument() const;

protected:
  friend struct ir::Access;
  ir::ParameterContents &contents() const;

  std::shared_ptr<ir::ParameterContents> parameter_;
};

/// A buffer input. Binding another Buffer to it does not recompile.
class ImageParam : public OutputImageParam {
public:
  ImageParam() = default;
  ImageParam(Type type, int dimensions, const std::string &name = "");

  void set(const Buffer<> &buffer);
  Buffer<> get() const;
  void reset();

  Expr operator()(const std::vector<Expr> &coordinates) const;
  Expr operator()(const std::vector<Var> &coordinates) const;
  template <detail::ExprLike... Args>
  Expr operator()(Args &&...coordinates) const {
    return (*this)(detail::to_exprs(std::forward<Args>(coordinates)...));
  }

  /// Reports each read of the image, as Func::trace_loads does.
  void trace_loads();

  /// The Func over `_0`, `_1`... that every read goes through.
  operator Func() const;
  /// See Func::in.
  Func in() const;
  Func in(const Func &consumer) const;
  Func in(const std::vector<Func> &consumers) const;

  /// Each call checks that the buffer spans no more than this, which is the room that it then gets in Constant.
  ImageParam &set_max_size_in_bytes(int64_t bytes);
  /// Promises that no buffer is written once it has been passed here, so that it is copied to the GPU only once.
  ImageParam &set_immutable(bool is_immutable = true);

  ImageParam &add_trace_tag(const std::string &tag);

private:
  std::shared_ptr<ir::FuncContents> func_;
};

} // namespace sylvite
