// One matrix product to compute: C (m x n) = A (m x k) * B (k x n), all dense and row-major.
#pragma once

#include <sylvite/type.h>

#include <string>
#include <vector>

namespace sylvite::apps::matmul {

enum class Precision {
  F32,   // float32 throughout.
  TF32,  // float32 in memory; the multiplier may keep only 10 bits of each input's mantissa.
  BF16,  // bfloat16 in and out, summed in float32.
  F16,   // float16 in and out, summed in float32.
  I8,    // int8 in, int32 out.
  E4M3,  // float8 in, summed in float32, bfloat16 out.
  Split, // float32, as three tf32 products that together are as accurate.
};

struct Problem {
  int m = 1024, n = 1024, k = 1024;
  Precision precision = Precision::F32;
  bool transpose_a = false; // A is stored k x m.
  bool transpose_b = false; // B is stored n x k.
  int batch = 1;            // Independent products, one after another in memory.

  double operations() const { return 2.0 * m * n * k * batch; }
};

Type input_type(Precision precision);
Type sum_type(Precision precision);
Type output_type(Precision precision);

const std::vector<Precision> &all_precisions();
// As --type spells it.
std::string to_string(Precision precision);
// Such as "f32/4096" or "bf16/1000x999x1001/nt/batch:8".
std::string to_string(const Problem &problem);

} // namespace sylvite::apps::matmul
