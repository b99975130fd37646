// The part of the interface with generated code that is about constant memory and linked code. See entry_points.h.
// Every field is a pointer or an i64.
#pragma once

#include "runtime/entry_points.h"

#pragma GCC visibility push(default)

extern "C" {

enum : int64_t {
  sylvite_rt_link_ptx,
  sylvite_rt_link_cubin,
  sylvite_rt_link_fatbin,
  sylvite_rt_link_object,
  sylvite_rt_link_library,
};

struct sylvite_rt_link_input {
  const char *name;
  const char *bytes; ///< Followed by a null, which `size` does not count.
  int64_t size;
  int64_t kind;
};

/// A place in the constant bank. Pooled slots share one symbol, in which each call finds room for them.
struct sylvite_rt_slot {
  const char *name;
  const char *symbol;
  int64_t capacity; ///< Of the symbol.
  int64_t alignment;
  int64_t is_pooled;
};

struct sylvite_rt_linkage {
  const sylvite_rt_link_input *inputs;
  int64_t input_count;
  const sylvite_rt_slot *slots;
  int64_t slot_count;
  /// The tables behind the 64-bit counters in the variable sylvite_read_counts. Null unless reads are counted.
  const char *const *counted;
  int64_t counted_count;
  /// A line for each occupant of the bank whose size the compiler knew, for messages.
  const char *occupants;
};

/// What a table holds during one call.
struct sylvite_rt_table {
  sylvite_buffer_t *buffer; ///< Null for a Func.
  uint64_t stamp;           ///< Equal stamps at one address mean equal contents. 0 is equal to nothing.
  int64_t begin;            ///< The lowest byte, relative to the element at the min coordinates.
  int64_t bytes;
};

/// Stands in for sylvite_rt_device_address, for an input that kernels read from the bank.
int sylvite_rt_table_address(sylvite_rt_call *call, sylvite_buffer_t *buffer, const char *name, int32_t is_immutable,
                             sylvite_rt_table *table, uint64_t *address);

struct sylvite_rt_table_use {
  const char *name;
  const sylvite_rt_table *table;
  /// The kernel's parameter. It comes with the table's device address, and gets its offset in the slot's symbol.
  uint64_t *parameter;
  int64_t slot;
};

/// These go around the launches of one kernel. The first fills the slots in stream order where need be, and no other
/// call changes the bank until the second, or until this call ends.
int sylvite_rt_lock_tables(sylvite_rt_call *call, sylvite_rt_module *module, const sylvite_rt_table_use *uses,
                           int32_t count);
int sylvite_rt_unlock_tables(sylvite_rt_call *call, sylvite_rt_module *module);

/// Links the module without loading it, and shows the driver's image to `inspect`. For the compiler.
int sylvite_rt_inspect_linked(sylvite_rt_call *call, const sylvite_rt_module *module,
                              void (*inspect)(void *closure, const char *image, size_t bytes), void *closure);

} // extern "C"

#pragma GCC visibility pop

namespace sylvite::runtime {

inline constexpr const char *read_counts_symbol = "sylvite_read_counts";
/// A profile's first line is this, a space and the version.
inline constexpr const char *profile_signature = "sylvite-profile";
inline constexpr int profile_version = 1;

} // namespace sylvite::runtime
