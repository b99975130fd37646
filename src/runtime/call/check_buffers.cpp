// Checks that a pipeline's buffer arguments are what it was compiled for.
#include "runtime/call/call.h"

#include <cstdlib>

namespace sylvite::runtime {
namespace {

const char *role(const sylvite_rt_argument &argument) {
  return (argument.flags & sylvite_rt_argument_output) != 0 ? "Output" : "Input";
}

void check_kind(const sylvite_rt_argument &argument, const sylvite_buffer_t *buffer) {
  if (!buffer) {
    fail(sylvite_error_code_buffer_argument_is_null, "%s buffer %s is null.", role(argument), argument.name);
  }
  const sylvite_type_t expected(static_cast<sylvite_type_code_t>(argument.type_code), argument.type_bits);
  if (buffer->type != expected) {
    fail(sylvite_error_code_bad_type, "%s buffer %s has type %s, but the pipeline needs %s.", role(argument),
         argument.name, type_name(buffer->type).c_str(), type_name(expected).c_str());
  }
  if (buffer->dimensions != argument.dimensions) {
    fail(sylvite_error_code_bad_dimensions, "%s buffer %s has %d dimensions, but the pipeline needs %d.",
         role(argument), argument.name, buffer->dimensions, argument.dimensions);
  }
  if (buffer->dimensions > 0 && !buffer->dim) {
    fail(sylvite_error_code_bad_dimensions, "%s buffer %s has %d dimensions, but its dim array is null.",
         role(argument), argument.name, buffer->dimensions);
  }
}

void check_size(const sylvite_rt_argument &argument, const sylvite_buffer_t &buffer) {
  // Doubles cannot overflow here, and are exact near the 32-bit limit.
  double elements = 1;
  double span = 1;
  for (int d = 0; d < buffer.dimensions; d++) {
    const sylvite_dimension_t &dimension = buffer.dim[d];
    if (dimension.extent < 0) {
      fail(sylvite_error_code_buffer_extents_negative, "%s buffer %s has a negative extent, %d, in dimension %d.",
           role(argument), argument.name, dimension.extent, d);
    }
    if (int64_t{dimension.min} + dimension.extent > INT32_MAX) {
      fail(sylvite_error_code_buffer_extents_too_large,
           "%s buffer %s has min %d and extent %d in dimension %d, which together do not fit 32 bits.", role(argument),
           argument.name, dimension.min, dimension.extent, d);
    }
    elements *= dimension.extent;
    span += static_cast<double>(std::labs(dimension.stride) * (int64_t{dimension.extent} - 1));
  }
  const bool large = (argument.flags & sylvite_rt_argument_large) != 0;
  const double limit = large ? 0x1p62 : INT32_MAX;
  const char *advice = large ? "" : " Add large_buffers to the target.";
  const double bytes = span * buffer.type.bytes();
  if (elements > 0 && bytes > limit) {
    fail(sylvite_error_code_buffer_allocation_too_large, "%s buffer %s spans %.0f bytes, but the limit is %.0f.%s",
         role(argument), argument.name, bytes, limit, advice);
  }
  if (elements > limit) {
    fail(sylvite_error_code_buffer_extents_too_large, "%s buffer %s has %.0f elements, but the limit is %.0f.%s",
         role(argument), argument.name, elements, limit, advice);
  }
}

} // namespace
} // namespace sylvite::runtime

using namespace sylvite::runtime;

int sylvite_rt_check_buffers(sylvite_rt_call *call, const sylvite_rt_argument *arguments,
                             sylvite_buffer_t *const *buffers, int32_t count, int32_t *is_bounds_query) {
  return guarded([&] {
    *is_bounds_query = 0;
    check_context(Call::from(call).context());
    for (int i = 0; i < count; i++) {
      check_kind(arguments[i], buffers[i]);
      if (buffers[i]->is_bounds_query()) {
        *is_bounds_query = 1;
      } else {
        check_size(arguments[i], *buffers[i]);
      }
    }
  });
}
