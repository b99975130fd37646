// The entry points by name, for the JIT to link against.
#include "runtime/linkage.h"

#define SYLVITE_SYMBOL(function) {#function, reinterpret_cast<void *>(&(function))}

const sylvite_rt_symbol *sylvite_rt_symbols() {
  static const sylvite_rt_symbol symbols[] = {
      SYLVITE_SYMBOL(sylvite_rt_begin),
      SYLVITE_SYMBOL(sylvite_rt_end),
      SYLVITE_SYMBOL(sylvite_rt_fail),
      SYLVITE_SYMBOL(sylvite_rt_print),
      SYLVITE_SYMBOL(sylvite_rt_trace),
      SYLVITE_SYMBOL(sylvite_rt_finish_extern_stage),
      SYLVITE_SYMBOL(sylvite_rt_begin_device_stage),
      SYLVITE_SYMBOL(sylvite_rt_user_context),
      SYLVITE_SYMBOL(sylvite_rt_lock),
      SYLVITE_SYMBOL(sylvite_rt_unlock),
      SYLVITE_SYMBOL(sylvite_rt_write_array),
      SYLVITE_SYMBOL(sylvite_rt_recall),
      SYLVITE_SYMBOL(sylvite_rt_remember),
      SYLVITE_SYMBOL(sylvite_rt_read_element),
      SYLVITE_SYMBOL(sylvite_rt_check_buffers),
      SYLVITE_SYMBOL(sylvite_rt_check_overlap),
      SYLVITE_SYMBOL(sylvite_rt_host_address),
      SYLVITE_SYMBOL(sylvite_rt_device_address),
      SYLVITE_SYMBOL(sylvite_rt_host_malloc),
      SYLVITE_SYMBOL(sylvite_rt_host_malloc_aligned),
      SYLVITE_SYMBOL(sylvite_rt_host_free),
      SYLVITE_SYMBOL(sylvite_rt_device_malloc),
      SYLVITE_SYMBOL(sylvite_rt_device_free),
      SYLVITE_SYMBOL(sylvite_rt_buffer_malloc),
      SYLVITE_SYMBOL(sylvite_rt_buffer_free),
      SYLVITE_SYMBOL(sylvite_rt_parallel_for),
      SYLVITE_SYMBOL(sylvite_rt_load_module),
      SYLVITE_SYMBOL(sylvite_rt_release_module),
      SYLVITE_SYMBOL(sylvite_rt_launch),
      SYLVITE_SYMBOL(sylvite_rt_query_kernel),
      SYLVITE_SYMBOL(sylvite_rt_find_variable),
      SYLVITE_SYMBOL(sylvite_rt_sm_count),
      SYLVITE_SYMBOL(sylvite_rt_compute_capability),
      SYLVITE_SYMBOL(sylvite_rt_encode_tensor_map),
      SYLVITE_SYMBOL(sylvite_rt_table_address),
      SYLVITE_SYMBOL(sylvite_rt_lock_tables),
      SYLVITE_SYMBOL(sylvite_rt_unlock_tables),
      {nullptr, nullptr},
  };
  return symbols;
}
