// The three matrices of a problem, on the device, with the means to check what lands in C.
#pragma once

#include "matmul/reference.h"
#include "support/cublas.h"
#include "support/driver.h"

#include <sylvite/runtime/buffer.h>

#include <functional>

namespace sylvite::apps::matmul {

class Operands {
public:
  explicit Operands(const Problem &problem);

  sylvite_buffer_t *a() { return a_.buffer; }
  sylvite_buffer_t *b() { return b_.buffer; }
  sylvite_buffer_t *c() { return c_.buffer; }
  cublas::Gemm as_gemm() const;

  // Poisons C, calls `multiply`, and says what is wrong with the result. Empty if it is right.
  std::string check(const std::function<void()> &multiply);

private:
  struct Matrix {
    Matrix(Type type, int columns, int rows, int batch);

    DeviceMemory memory;
    Runtime::Buffer<> buffer;
  };

  Problem problem_;
  Matrix a_, b_, c_;
  Reference reference_;
};

} // namespace sylvite::apps::matmul
