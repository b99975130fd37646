// The user's side of one argument of a pipeline: what it is, and the value that it has now.
#pragma once

#include <memory>
#include <string>

#include "sylvite/buffer.h"

namespace sylvite::ir {

struct ParameterContents;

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

  /// A scalar's value, as its own C type in the first bytes. It starts as 0.
  alignas(8) unsigned char value[8] = {};
  /// What an Input is bound to, which may be undefined, or the Embedded buffer.
  Buffer<> buffer;

  /// The constraints, which refer to Bindings and so cannot be owned by one.
  std::weak_ptr<ParameterContents> parameter;
};

} // namespace sylvite::ir
