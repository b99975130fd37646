#include "support/cublas.h"

#include "support/driver.h"

#include <dlfcn.h>

#include <cstdlib>
#include <stdexcept>
#include <string>

namespace sylvite::apps::cublas {
namespace {

constexpr int status_not_supported = 15;
constexpr int default_algorithm = -1;

using Create = int(void **handle);
using GemmEx = int(void *handle, int transpose_a, int transpose_b, int m, int n, int k, const void *alpha, uint64_t a,
                   DataType, int pitch_a, uint64_t b, DataType, int pitch_b, const void *beta, uint64_t c, DataType,
                   int pitch_c, ComputeType, int algorithm);
using GemmStridedBatchedEx = int(void *handle, int transpose_a, int transpose_b, int m, int n, int k, const void *alpha,
                                 uint64_t a, DataType, int pitch_a, int64_t stride_a, uint64_t b, DataType, int pitch_b,
                                 int64_t stride_b, const void *beta, uint64_t c, DataType, int pitch_c,
                                 int64_t stride_c, int batch, ComputeType, int algorithm);

struct Library {
  void *handle = nullptr;
  GemmEx *gemm = nullptr;
  GemmStridedBatchedEx *batched_gemm = nullptr;
  int (*set_stream)(void *handle, void *stream) = nullptr;
  int (*set_workspace)(void *handle, uint64_t address, size_t bytes) = nullptr;
};

Library load() {
  void *library = open_library("cublas");
  if (!library) {
    return {};
  }
  use_device();
  Library loaded;
  auto *create = reinterpret_cast<Create *>(dlsym(library, "cublasCreate_v2"));
  loaded.gemm = reinterpret_cast<GemmEx *>(dlsym(library, "cublasGemmEx"));
  loaded.batched_gemm = reinterpret_cast<GemmStridedBatchedEx *>(dlsym(library, "cublasGemmStridedBatchedEx"));
  loaded.set_stream = reinterpret_cast<decltype(loaded.set_stream)>(dlsym(library, "cublasSetStream_v2"));
  loaded.set_workspace = reinterpret_cast<decltype(loaded.set_workspace)>(dlsym(library, "cublasSetWorkspace_v2"));
  return create && loaded.set_stream && loaded.set_workspace && loaded.gemm && loaded.batched_gemm &&
                 create(&loaded.handle) == 0
             ? loaded
             : Library{};
}

const Library &library() {
  static const Library loaded = load();
  return loaded;
}

} // namespace

void *open_library(const std::string &name) {
  const char *home = std::getenv("CUDA_HOME");
  const std::string toolkit = std::string(home ? home : "/usr/local/cuda") + "/lib64/";
  for (const std::string &file : {"lib" + name + ".so.13", "lib" + name + ".so.12"}) {
    for (const std::string &folder : {std::string(), toolkit}) {
      if (void *library = dlopen((folder + file).c_str(), RTLD_LAZY | RTLD_LOCAL)) {
        return library;
      }
    }
  }
  return nullptr;
}

bool available() {
  return library().handle != nullptr;
}

bool launch(const Gemm &gemm, void *stream) {
  static constexpr float float_one = 1;
  static constexpr int32_t integer_one = 1;
  static constexpr int32_t zero = 0; // Also 0.0f.
  const void *one = gemm.compute == ComputeType::I32 ? static_cast<const void *>(&integer_one) : &float_one;
  const int pitch_a = gemm.transpose_a ? gemm.m : gemm.k;
  const int pitch_b = gemm.transpose_b ? gemm.k : gemm.n;

  // cuBLAS is column-major, where the same bytes read as C' = B' * A'.
  const Library &cublas = library();
  // A graph cannot allocate, so cuBLAS gets the workspace that NVIDIA advises. Setting the stream forgets it.
  constexpr size_t workspace_size = 32 << 20;
  static const DeviceMemory *const workspace = new DeviceMemory(workspace_size);
  cublas.set_stream(cublas.handle, stream);
  cublas.set_workspace(cublas.handle, workspace->address(), workspace_size);
  int status = 0;
  if (gemm.batch == 1) {
    status = cublas.gemm(cublas.handle, gemm.transpose_b, gemm.transpose_a, gemm.n, gemm.m, gemm.k, one, gemm.b,
                         gemm.input, pitch_b, gemm.a, gemm.input, pitch_a, &zero, gemm.c, gemm.output, gemm.n,
                         gemm.compute, default_algorithm);
  } else {
    status = cublas.batched_gemm(cublas.handle, gemm.transpose_b, gemm.transpose_a, gemm.n, gemm.m, gemm.k, one, gemm.b,
                                 gemm.input, pitch_b, int64_t{gemm.k} * gemm.n, gemm.a, gemm.input, pitch_a,
                                 int64_t{gemm.m} * gemm.k, &zero, gemm.c, gemm.output, gemm.n, int64_t{gemm.m} * gemm.n,
                                 gemm.batch, gemm.compute, default_algorithm);
  }
  if (status != 0 && status != status_not_supported) {
    throw std::runtime_error("cuBLAS failed with status " + std::to_string(status) + ".");
  }
  return status == 0;
}

} // namespace sylvite::apps::cublas
