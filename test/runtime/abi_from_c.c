/* Uses the public header from C, whose view of the structs must match C++'s. */
#include "sylvite/runtime/abi.h"

_Static_assert(sizeof(sylvite_buffer_t) == 56, "halide_buffer_t's size");
_Static_assert(offsetof(sylvite_buffer_t, host) == 16 && offsetof(sylvite_buffer_t, flags) == 24, "its fields");
_Static_assert(offsetof(sylvite_buffer_t, type) == 32 && offsetof(sylvite_buffer_t, dim) == 40, "its fields");
_Static_assert(sizeof(sylvite_type_t) == 4 && sizeof(sylvite_dimension_t) == 16, "its parts");
_Static_assert(sizeof(sylvite_context_t) == 128 && sizeof(sylvite_device_info_t) == 256, "fixed by the ABI");

void describe_from_c(sylvite_buffer_t *buffer, sylvite_dimension_t *dimension, int *data, int count) {
  const sylvite_dimension_t shape = {0, count, 1, 0};
  const sylvite_buffer_t described = {
      .host = (uint8_t *)data, .type = {sylvite_type_int, 32, 1}, .dimensions = 1, .dim = dimension};
  *dimension = shape;
  *buffer = described;
}
