/* Calls the GPU library from C, with the names that its header alone declares. */
#include "brighten_gpu.h"

#include <string.h>

static void count_error(void *user_context, const char *message) {
  *(int *)user_context += strstr(message, "input") != NULL;
}

int main(void) {
  uint8_t pixels[3] = {30, 60, 90}, result[3] = {0};
  halide_dimension_t shape[2] = {{0, 3, 1, 0}, {0, 1, 3, 0}};
  struct halide_buffer_t input = {
      .host = pixels, .flags = halide_buffer_flag_host_dirty, .dimensions = 2, .dim = shape};
  input.type.code = halide_type_uint;
  input.type.bits = 8;
  halide_buffer_t output = input;
  output.host = result;

  int errors = 0;
  halide_set_error_handler(count_error);
  if (brighten_gpu(&errors, NULL, 1, &output) != halide_error_code_buffer_argument_is_null || errors != 1) {
    return 1;
  }
  if (brighten_gpu(&errors, &input, 1, &output) != 0 || halide_copy_to_host(&errors, &output) != 0) {
    return 2;
  }
  halide_device_free(NULL, &input);
  halide_device_free(NULL, &output);
  return result[0] == 31 && result[1] == 61 && result[2] == 51 ? 0 : 3;
}
