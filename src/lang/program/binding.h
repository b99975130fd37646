// The user's side of one argument of a pipeline: what it is, and the value that it has now.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "sylvite/buffer.h"

namespace sylvite::ir {

struct ParameterContents;

/// A value that one thread may replace while another takes a copy to run with.
template <class T>
class Guarded {
public:
  T get() const {
    const std::lock_guard lock(mutex_);
    return value_;
  }
  /// The old value is destroyed after the lock is released, since that may run Python.
  void set(T value) {
    const std::lock_guard lock(mutex_);
    std::swap(value_, value);
  }

private:
  mutable std::mutex mutex_;
  T value_;
};

struct Binding {
  enum class Kind : uint8_t {
    /// A Param.
    Scalar,
    /// An ImageParam.
    Input,
    /// A Buffer that a definition reads directly.
    Embedded,
    Output,
  };

  Kind kind = Kind::Scalar;
  uint64_t id = 0;
  std::string name;
  Type type;
  int dimensions = 0;

  /// A scalar's value, as its own C type in the first bytes. It has none until it is set.
  Guarded<std::optional<uint64_t>> value;
  /// What an Input is bound to, which may be undefined.
  Guarded<Buffer<>> bound;
  /// The Embedded buffer.
  Buffer<> buffer;

  /// The constraints, which refer to Bindings and so cannot be owned by one.
  std::weak_ptr<ParameterContents> parameter;
};

} // namespace sylvite::ir
