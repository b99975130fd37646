// The CUDA program that the pipelines are added to. nvcc compiles it.
#pragma once

#include <cstdint>

namespace program {

inline constexpr int table_size = 8192;

// Fills the program's own __constant__ table, and returns its device address. Throws std::runtime_error.
uint64_t set_table(const float *values);

// Whether one of the program's own kernels reads these values from that table.
bool sees_table(const float *values);

} // namespace program
