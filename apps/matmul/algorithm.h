// The matrix product that every schedule shares.
#pragma once

#include "matmul/schedules.h"

namespace sylvite::apps::matmul {

struct Algorithm {
  explicit Algorithm(const Problem &problem);

  // The widest copy, up to 16 bytes, that rows of this many elements of `type` keep aligned.
  static int row_alignment(int elements, Type type);
  // Promises that the rows of the result start at multiples of 16 bytes, if they do, so that stores can be wide.
  void align_result();

  Problem problem;
  ImageParam a, b;
  RDom k;
  Var x{"x"}, y{"y"};
  Func product{"product"}, result{"result"}, c{"c"};
};

} // namespace sylvite::apps::matmul
