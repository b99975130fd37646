#include "sim/ops/fragments.h"

#include <algorithm>
#include <charconv>

namespace sylvite::sim {

namespace {

/// A fragment is made of tiles of 8 rows, first down and then across. Each row of a tile is held by four lanes, each
/// with a run of adjacent elements. Calls visit(register, shift, row, column) for every element.
template <class Visit>
void for_each_element(const Fragment &fragment, uint32_t rows, uint32_t columns, uint32_t run, const Visit &visit) {
  const uint32_t per_lane = rows * columns / warp_size, tiles_down = rows / 8;
  for (uint32_t i = 0; i < per_lane; i++) {
    const uint32_t tile = i / run, bit = i * fragment.type.bits;
    Lanes &lanes = fragment.warp.operand(fragment.instruction, fragment.first + bit / 32);
    const uint32_t row = tile % tiles_down * 8, column = tile / tiles_down * 4 * run + i % run;
    for (uint32_t lane = 0; lane < warp_size; lane++) {
      visit(lanes[lane], bit % 32, row + lane / 4, column + lane % 4 * run);
    }
  }
}

Matrix read(const Fragment &fragment, uint32_t rows, uint32_t columns, uint32_t run) {
  Matrix matrix(rows, columns);
  for_each_element(fragment, rows, columns, run, [&](Value bits, uint32_t shift, uint32_t row, uint32_t column) {
    matrix.at(row, column) = element_value(fragment.type, bits >> shift);
  });
  return matrix;
}

Value element_bits(const Fragment &fragment, double value) {
  if (fragment.type.is_float()) {
    return fragment.type == f32 ? bits_of(static_cast<float>(value)) : encode_float(fragment.type.format(), value);
  }
  const auto sum = static_cast<int64_t>(value);
  return fragment.instruction.has(Saturate) ? std::clamp<int64_t>(sum, INT32_MIN, INT32_MAX) : sum;
}

} // namespace

Shape take_shape(Decoder &decoder) {
  const std::string_view name = decoder.take_prefixed("m");
  const char *next = name.data(), *end = next + name.size();
  auto read_extent = [&](char letter) {
    uint32_t extent = 0;
    if (next != end && *next == letter) {
      next = std::from_chars(next + 1, end, extent).ptr;
    }
    return extent;
  };
  const Shape shape{read_extent('m'), read_extent('n'), read_extent('k')};
  if (next != end || shape.m == 0 || shape.n == 0 || shape.k == 0 || std::max({shape.m, shape.n, shape.k}) > 256) {
    decoder.reject("it needs a shape, such as .m16n8k16");
  }
  return shape;
}

void take_matrix_types(Decoder &decoder) {
  Instruction &instruction = decoder.instruction;
  const Type sum = instruction.type = decoder.take_type("f32 f16 s32");
  const std::string_view inputs = sum == s32 ? "s8 u8" : sum == f32 ? "f16 bf16 tf32 e4m3 e5m2" : "f16";
  instruction.source_type = decoder.take_type(inputs);
  instruction.second_source_type = decoder.take_type(inputs);
  if (instruction.source_type != instruction.second_source_type &&
      instruction.source_type.bits + instruction.second_source_type.bits > 16) {
    decoder.reject("A and B must have one type");
  }
}

double element_value(Type type, Value bits) {
  if (type.is_integer()) {
    return static_cast<double>(static_cast<int64_t>(type.extend(bits)));
  }
  if (type.bits == 32) { // Tensor cores ignore the low bits of a tf32.
    return as_single(type == f32 ? bits : bits & ~Value{0x1fff});
  }
  return decode_float(type.format(), bits);
}

Matrix read_a(const Fragment &fragment, uint32_t m, uint32_t k) {
  return read(fragment, m, k, 32 / fragment.type.bits);
}

Matrix read_b(const Fragment &fragment, uint32_t k, uint32_t n) {
  Matrix transposed = read_a(fragment, n, k), b(k, n);
  for (uint32_t row = 0; row < k; row++) {
    for (uint32_t column = 0; column < n; column++) {
      b.at(row, column) = transposed.at(column, row);
    }
  }
  return b;
}

Matrix read_accumulator(const Fragment &fragment, uint32_t m, uint32_t n) {
  return read(fragment, m, n, 2);
}

void write_accumulator(const Fragment &fragment, Matrix &sum) {
  for_each_element(fragment, sum.rows, sum.columns, 2, [&](Value &bits, uint32_t shift, uint32_t row, uint32_t column) {
    bits = (shift == 0 ? 0 : bits) | element_bits(fragment, sum.at(row, column)) << shift;
  });
}

void multiply_add(Matrix &sum, const Matrix &a, const Matrix &b) {
  constexpr uint32_t step = 8; // Every shape's n is a multiple of this.
  for (uint32_t row = 0; row < sum.rows; row++) {
    for (uint32_t column = 0; column < sum.columns; column += step) {
      std::array<double, step> totals{};
      for (uint32_t k = 0; k < a.columns; k++) {
        const double factor = a.values[row * a.columns + k];
        const double *others = &b.values[k * b.columns + column];
        for (uint32_t i = 0; i < step; i++) {
          totals[i] += factor * others[i];
        }
      }
      for (uint32_t i = 0; i < step; i++) {
        sum.at(row, column + i) += totals[i];
      }
    }
  }
}

} // namespace sylvite::sim
