// Calls that lowering makes and the host's code generator knows. Their names are not those of any C function.
#pragma once

#include <optional>

#include "ir/expr.h"

namespace sylvite::ir {

enum class Intrinsic : uint8_t {
  /// An array for an extern stage: its address or null, its element type as `sylvite_type_t::as_u32`, and then a min,
  /// an extent and a stride for each dimension. Only ever an operand of another Intrinsic.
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
  /// An ExternCall whose Descriptors are of device memory.
  DeviceExternCall,
  /// Until `resolve_target_queries`: a TargetQuestion, and the number that it asks about.
  TargetQuery,
  /// Until `find_memo_keys`: a value, and then what stands for it in the key of a memoized Func.
  MemoizeTag,
  /// Fills a Func's Arrays from an earlier call, and gives whether it could. The operands are a number for this place
  /// in the code, whether there is an eviction key, that key, how many Arrays there are, their Descriptors, and then
  /// the scalars and Descriptors of the key.
  Recall,
  /// Keeps the Arrays for a later Recall, whose operands it has.
  Remember,
  /// Writes a Descriptor's elements to the file whose path comes before it.
  WriteFile,
  /// Takes the lock that goes with an Address, and gives 0.
  Lock,
  Unlock,
  /// The element of an input at these coordinates, read before the call checks its arguments. The first operand is the
  /// input's index in Program::buffers. It is 0 if that input is a bounds query.
  EntryValue,
  /// What `user_context_value` gives.
  UserContext,
};

enum class TargetQuestion : uint8_t { Arch, OS, Feature, Bits, VectorSize };

/// `effect` is 0 for a pure call, and else a number of its own.
Expr intrinsic(Intrinsic which, Type type, std::vector<Expr> operands, uint64_t effect = 0);

/// Of the element at index 0, which has this many indices.
Expr device_address(const ArrayRef &array, size_t dimensions, bool is_written);

std::optional<Intrinsic> intrinsic_of(const Expr &e);

} // namespace sylvite::ir
