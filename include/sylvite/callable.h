// Callable: a compiled pipeline that takes its inputs and outputs as arguments.
#pragma once

#include <array>
#include <functional>

#include "sylvite/pipeline.h"

namespace sylvite {

namespace ir {
struct CallableContents;
} // namespace ir

/// Immutable and independent of the Funcs that it was made from. Any number of threads may call it at once, and a warm
/// call allocates nothing.
class Callable {
public:
  /// One argument of a call. It borrows what it is made from.
  struct Value {
    enum Kind : uint8_t { Scalar, WritableBuffer, ReadOnlyBuffer };

    /// `address` points to a value of this type.
    Value(Type type, const void *address) : kind(Scalar), type(type), address(address) {}
    template <class T>
      requires std::is_arithmetic_v<T> || std::is_same_v<T, float16_t> || std::is_same_v<T, bfloat16_t>
    Value(const T &scalar) : Value(type_of<T>(), &scalar) {}
    template <class T>
      requires(!std::is_same_v<const T, const sylvite_buffer_t>)
    Value(T *const &pointer) : Value(Handle(), static_cast<const void *>(&pointer)) {}
    Value(const sylvite_buffer_t *descriptor) : kind(WritableBuffer), address(descriptor) {}
    Value(const std::nullptr_t &) : kind(WritableBuffer), address(nullptr) {}
    template <class T, int Dims>
    Value(const Runtime::Buffer<T, Dims> &buffer) : kind(kind_of<T>), address(buffer.raw_buffer()) {}
    template <class T, int Dims>
    Value(const Buffer<T, Dims> &buffer)
        : kind(kind_of<T>), address(buffer.defined() ? buffer.raw_buffer() : nullptr) {}

    template <class Element>
    static constexpr Kind kind_of = std::is_const_v<Element> ? ReadOnlyBuffer : WritableBuffer;

    Kind kind;
    /// Of a scalar.
    Type type;
    /// Of the scalar, or of the buffer's descriptor.
    const void *address;
  };

  Callable() = default;
  bool defined() const { return contents_ != nullptr; }

  /// Takes the inputs, then the outputs. A scalar must have exactly its Param's type. A failure throws RuntimeError,
  /// or with a `custom_error` handler returns its code. GPU work may still be running when the call returns.
  template <class... Args>
  int operator()(const Args &...args) const {
    return (*this)(static_cast<JITUserContext *>(nullptr), args...);
  }
  /// The same, with the context's stream and handlers.
  template <class Context, class... Args>
    requires std::is_base_of_v<JITUserContext, Context>
  int operator()(Context *context, const Args &...args) const {
    const std::array<Value, sizeof...(Args)> values{Value(args)...};
    return call(context, values.data(), values.size());
  }
  /// The same, for arguments that are known only at run time. The context may be null.
  int call(JITUserContext *context, const Value *values, size_t count) const;
  /// The same with no check of types. `argv` has the address of a JITUserContext *, and then that of each scalar's
  /// value or buffer's descriptor.
  int call_argv_fast(size_t argc, const void *const *argv) const;
  /// The same call behind a fixed signature, which may start with a JITUserContext *. Each call checks its arguments.
  template <class... Args>
  std::function<int(Args...)> make_std_function() const {
    return *this;
  }

  /// The inputs, then the outputs.
  const std::vector<Argument> &arguments() const;
  /// What it was compiled for, with the GPU's capability filled in.
  const Target &target() const;
  /// Empty if nothing runs on the GPU.
  const std::string &ptx() const;
  /// For its report and its device variables.
  CompiledModule compiled_module() const;

private:
  friend class Linker;
  friend class Pipeline;
  explicit Callable(std::shared_ptr<const ir::CallableContents> contents) : contents_(std::move(contents)) {}
  const ir::CallableContents &contents() const;

  std::shared_ptr<const ir::CallableContents> contents_;
};

} // namespace sylvite
