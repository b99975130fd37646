/* Chains two generated libraries on the GPU, from C. Exits with the negated code of a call that fails. */
#include "differences.h"
#include "scale.h"

#include <stdio.h>
#include <string.h>

enum { count = 100 };

static sylvite_buffer_t describe(float *values, sylvite_dimension_t *shape) {
  const sylvite_buffer_t buffer = {
      .host = (uint8_t *)values, .type = {sylvite_type_float, 32, 0}, .dimensions = 1, .dim = shape};
  return buffer;
}

int main(void) {
  float squares[count + 1], scaled[count + 1] = {0}, steps[count] = {0};
  for (int i = 0; i <= count; i++) {
    squares[i] = (float)(i * i);
  }
  sylvite_dimension_t longer = {0, count + 1, 1, 0}, shorter = {0, count, 1, 0};
  sylvite_buffer_t first = describe(squares, &longer), second = describe(scaled, &longer),
                   third = describe(steps, &shorter);

  if (differences(&third, &second) != sylvite_error_code_access_out_of_bounds ||
      !strstr(sylvite_last_error(), "buffer values")) {
    return 100;
  }
  int code = scale(&first, 3.0F, &second);
  if (code != 0) {
    return scaled[count] == 0 ? -code : 101;
  }
  code = differences(&second, &third);
  code = code != 0 ? code : sylvite_copy_to_host(NULL, &third);
  sylvite_device_free(NULL, &first);
  sylvite_device_free(NULL, &second);
  sylvite_device_free(NULL, &third);
  for (int i = 0; code == 0 && i < count; i++) {
    if (steps[i] != (float)(3 * (2 * i + 1))) {
      return 102;
    }
  }
  printf("The last step is %g\n", steps[count - 1]);
  return -code;
}
