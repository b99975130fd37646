/* A whole program around ring_matmul: it needs Sylvite's runtime and a driver, and no compiler. */
#include "ring_matmul.h"

#include <stdio.h>

enum { side = 96 };
static float a[side][side], b[side][side], c[side][side];

static sylvite_buffer_t matrix(float (*rows)[side]) {
  static sylvite_dimension_t shape[] = {{0, side, 1, 0}, {0, side, side, 0}};
  const sylvite_buffer_t buffer = {
      .host = (uint8_t *)rows, .type = {sylvite_type_float, 32, 0}, .dimensions = 2, .dim = shape};
  return buffer;
}

int main(void) {
  /* Small integers, so that every order of summation gives the same floats. */
  for (int row = 0; row < side; row++) {
    for (int column = 0; column < side; column++) {
      a[row][column] = (float)((row + 2 * column) % 7);
      b[row][column] = (float)((3 * row + column) % 5);
    }
  }
  sylvite_buffer_t left = matrix(a), right = matrix(b), product = matrix(c);
  const bool failed = ring_matmul(&left, &right, &product) != 0 || sylvite_copy_to_host(NULL, &product) != 0;
  sylvite_device_free(NULL, &left);
  sylvite_device_free(NULL, &right);
  sylvite_device_free(NULL, &product);
  if (failed) {
    return 1; /* The runtime has printed why. */
  }

  int wrong = 0;
  for (int row = 0; row < side; row++) {
    for (int column = 0; column < side; column++) {
      float sum = 0;
      for (int k = 0; k < side; k++) {
        sum += a[row][k] * b[k][column];
      }
      wrong += sum != c[row][column];
    }
  }
  printf("%d of %d elements are wrong.\n", wrong, side * side);
  return wrong == 0 ? 0 : 1;
}
