#include "matmul/operands.h"

#include "support/parallel.h"

#include <algorithm>
#include <cstring>
#include <sylvite/float8.h>

namespace sylvite::apps::matmul {
namespace {

void require_success(int status) {
  if (status != sylvite_error_code_success) {
    throw RuntimeError(sylvite_last_error(), status);
  }
}

// Calls `body` with the buffer's host memory, as a pointer to its element type.
template <class Body>
void with_elements(const Runtime::Buffer<> &buffer, const Body &body) {
  const Type type = buffer.type();
  if (type == BFloat(16)) {
    body(static_cast<bfloat16_t *>(buffer.data()));
  } else if (type == Float(16)) {
    body(static_cast<float16_t *>(buffer.data()));
  } else if (type == Float8E4M3()) {
    body(static_cast<float8_e4m3_t *>(buffer.data()));
  } else if (type == Int(8)) {
    body(static_cast<int8_t *>(buffer.data()));
  } else if (type == Int(32)) {
    body(static_cast<int32_t *>(buffer.data()));
  } else {
    body(static_cast<float *>(buffer.data()));
  }
}

void upload(Runtime::Buffer<> &buffer) {
  buffer.set_host_dirty();
  require_success(buffer.copy_to_device());
}

void fill_input(Runtime::Buffer<> &buffer, const Problem &problem, bool transposed, decltype(element_of_a) element) {
  const int width = buffer.width();
  const int height = buffer.height();
  with_elements(buffer, [&]<class Element>(Element *data) {
    parallel_for(int64_t{problem.batch} * height, [&](int64_t line) {
      const int batch = static_cast<int>(line / height);
      const int y = static_cast<int>(line % height);
      for (int x = 0; x < width; x++) {
        data[line * width + x] = Element(transposed ? element(problem, batch, x, y) : element(problem, batch, y, x));
      }
    });
  });
  upload(buffer);
}

cublas::DataType cublas_type(Type type) {
  if (type.is_int()) {
    return type.bits() == 8 ? cublas::DataType::I8 : cublas::DataType::I32;
  }
  if (type.is_float8()) {
    return cublas::DataType::E4M3;
  }
  if (type.is_bfloat()) {
    return cublas::DataType::BF16;
  }
  return type.bits() == 16 ? cublas::DataType::F16 : cublas::DataType::F32;
}

cublas::ComputeType cublas_compute_type(Precision precision) {
  if (precision == Precision::I8) {
    return cublas::ComputeType::I32;
  }
  return precision == Precision::TF32 ? cublas::ComputeType::TF32 : cublas::ComputeType::F32;
}

} // namespace

Operands::Matrix::Matrix(Type type, int columns, int rows, int batch)
    : memory(static_cast<size_t>(type.bytes()) * columns * rows * batch),
      buffer(type, batch > 1 ? std::vector{columns, rows, batch} : std::vector{columns, rows}) {
  require_success(buffer.device_wrap_native(sylvite_cuda_device_interface(), memory.address()));
}

Operands::Operands(const Problem &problem)
    : problem_(problem), a_(input_type(problem.precision), problem.transpose_a ? problem.m : problem.k,
                            problem.transpose_a ? problem.k : problem.m, problem.batch),
      b_(input_type(problem.precision), problem.transpose_b ? problem.k : problem.n,
         problem.transpose_b ? problem.n : problem.k, problem.batch),
      c_(output_type(problem.precision), problem.n, problem.m, problem.batch), reference_(problem) {
  fill_input(a_.buffer, problem, problem.transpose_a, element_of_a);
  fill_input(b_.buffer, problem, problem.transpose_b, element_of_b);
}

cublas::Gemm Operands::as_gemm() const {
  return {.m = problem_.m,
          .n = problem_.n,
          .k = problem_.k,
          .batch = problem_.batch,
          .transpose_a = problem_.transpose_a,
          .transpose_b = problem_.transpose_b,
          .input = cublas_type(a_.buffer.type()),
          .output = cublas_type(c_.buffer.type()),
          .compute = cublas_compute_type(problem_.precision),
          .a = a_.memory.address(),
          .b = b_.memory.address(),
          .c = c_.memory.address()};
}

std::string Operands::check(const std::function<void()> &multiply) {
  Runtime::Buffer<> &c = c_.buffer;
  // NaN in each float type, and an unlikely integer.
  const unsigned char poison = problem_.precision == Precision::I8 ? 0x7f : 0xff;
  std::memset(c.data(), poison, c.size_in_bytes());
  upload(c);
  multiply();
  c.set_device_dirty(); // cuBLAS does not say so itself.
  require_success(c.copy_to_host());

  std::string errors;
  with_elements(c, [&](const auto *data) {
    errors = reference_.find_errors([&](int64_t row, double *values) {
      const auto *first = data + row * problem_.n;
      std::transform(first, first + problem_.n, values, [](auto value) { return static_cast<double>(value); });
    });
  });
  return errors;
}

} // namespace sylvite::apps::matmul
