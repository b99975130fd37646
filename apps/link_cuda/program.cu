#include "program.h"

#include <algorithm>
#include <stdexcept>
#include <vector>

namespace program {

__constant__ float table[table_size];
__device__ float seen[table_size];

__global__ void read_table() {
  seen[blockIdx.x] = table[blockIdx.x];
}

static void check(cudaError_t result) {
  if (result != cudaSuccess) {
    throw std::runtime_error(cudaGetErrorString(result));
  }
}

uint64_t set_table(const float *values) {
  void *address = nullptr;
  check(cudaMemcpyToSymbol(table, values, sizeof table));
  check(cudaGetSymbolAddress(&address, table));
  return reinterpret_cast<uint64_t>(address);
}

bool sees_table(const float *values) {
  std::vector<float> copy(table_size);
  read_table<<<table_size, 1>>>();
  check(cudaMemcpyFromSymbol(copy.data(), seen, sizeof seen));
  return std::equal(copy.begin(), copy.end(), values);
}

} // namespace program
