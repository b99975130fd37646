// Calls that lowering makes and the host's code generator knows. Their names are not those of any C function.
#pragma once

#include <optional>

#include "ir/expr.h"

namespace sylvite::ir {

enum class Intrinsic : uint8_t {
  /// An array for an extern stage: its address or null, its element type as `sylvite_type_t::as_u32`, and then a min,
  /// an extent and a stride for each dimension. Only ever an operand of the next two.
  Descriptor,
  /// Runs an extern stage: the name of the C function, that of the Func, and then the arguments.
  ExternCall,
  /// The same as a bounds query, which is pure. It gives a handle to the shapes of its Descriptors, end to end.
  BoundsQuery,
  /// The int32 at a constant position in the result of a BoundsQuery.
  QueryAnswer,
  /// Until `size_storage`: the stride of a Temporary, from its id and the dimension.
  Stride,
  /// Fetches an Address into the cache.
  Prefetch,
  /// Reports an event: the Func's name, the event's code, the tuple element, the parent's id, a value or a tag, and
  /// then the coordinates. It gives the value of a load or a store, and else the event's id.
  Trace,
  /// The uint64 that an Address is on the GPU. The second operand says whether kernels are about to write there.
  DeviceAddress,
};

/// `effect` is 0 for a pure call, and else a number of its own.
Expr intrinsic(Intrinsic which, Type type, std::vector<Expr> operands, uint64_t effect = 0);

/// Of the element at index 0, which has this many indices.
Expr device_address(const ArrayRef &array, size_t dimensions, bool is_written);

std::optional<Intrinsic> intrinsic_of(const Expr &e);

} // namespace sylvite::ir
