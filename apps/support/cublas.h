// cuBLAS as a baseline. It is opened at run time and is optional: the apps build and run without it or its headers.
#pragma once

#include <cstdint>
#include <string>

namespace sylvite::apps::cublas {

// The values of cudaDataType_t and cublasComputeType_t.
enum class DataType { F32 = 0, F16 = 2, I8 = 3, I32 = 10, BF16 = 14, E4M3 = 28 };
enum class ComputeType { F32 = 68, I32 = 72, TF32 = 77 };

// Dense row-major C (m x n) = A (m x k) * B (k x n). A transposed operand is stored with its sides swapped.
struct Gemm {
  int m = 0, n = 0, k = 0, batch = 1;
  bool transpose_a = false, transpose_b = false;
  DataType input = DataType::F32, output = DataType::F32;
  ComputeType compute = ComputeType::F32;
  uint64_t a = 0, b = 0, c = 0; // Device addresses.
};

// Opens "cublas" or "cublasLt", from the loader's path or the CUDA toolkit. Null if it is not there.
void *open_library(const std::string &name);

bool available();

// Queues the product on a CUstream. Returns false if cuBLAS does not support it.
bool launch(const Gemm &gemm, void *stream = nullptr);

} // namespace sylvite::apps::cublas
