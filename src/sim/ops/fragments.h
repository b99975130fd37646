// The register layouts that mma and wgmma share, and their arithmetic. Every operand and every sum of products fits
// a double, exactly for integers. Floats are summed there and rounded once, which tensor cores only approximate.
#pragma once

#include "sim/exec/warp.h"
#include "sim/ops/decoder.h"

#include <vector>

namespace sylvite::sim {

struct Shape {
  uint32_t m = 0, n = 0, k = 0;
};

/// Takes a modifier such as .m16n8k16.
Shape take_shape(Decoder &decoder);
/// Takes the types of D, A and B.
void take_matrix_types(Decoder &decoder);

struct Matrix {
  Matrix(uint32_t row_count, uint32_t column_count)
      : rows(row_count), columns(column_count), values(size_t{rows} * columns) {}
  double &at(uint32_t row, uint32_t column) { return values[row * columns + column]; }

  uint32_t rows, columns;
  std::vector<double> values;
};

/// Some consecutive operands of an instruction, which hold a matrix of one type across a warp.
struct Fragment {
  Warp &warp;
  const Instruction &instruction;
  size_t first;
  Type type;
};

constexpr uint32_t fragment_registers(uint32_t rows, uint32_t columns, Type type) {
  return rows * columns * type.bits / 32 / warp_size;
}

double element_value(Type type, Value bits);
Matrix read_a(const Fragment &fragment, uint32_t m, uint32_t k);
Matrix read_b(const Fragment &fragment, uint32_t k, uint32_t n);
Matrix read_accumulator(const Fragment &fragment, uint32_t m, uint32_t n);
void write_accumulator(const Fragment &fragment, Matrix &sum);
void multiply_add(Matrix &sum, const Matrix &a, const Matrix &b);

} // namespace sylvite::sim
