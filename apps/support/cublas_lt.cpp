#include "support/cublas_lt.h"

#include "support/cublas.h"
#include "support/driver.h"

#include <dlfcn.h>

#include <memory>
#include <stdexcept>
#include <string>

namespace sylvite::apps::cublas {
namespace {

// The values and the layout of cublasLt.h.
constexpr int transpose_a_attribute = 3, epilogue_attribute = 7, bias_attribute = 8, workspace_attribute = 1;
constexpr int32_t transposed = 1, gelu_with_bias = 36;
struct Heuristic {
  uint64_t algorithm[8];
  size_t workspace_bytes;
  int32_t rest[6];
};

constexpr size_t workspace_bytes = 32 << 20;

struct Plan {
  explicit Plan(void *library) : library(library) {}
  Plan(const Plan &) = delete;
  Plan &operator=(const Plan &) = delete;
  ~Plan() {
    for (void *layout : {weights, input, out}) {
      try_call("cublasLtMatrixLayoutDestroy", layout);
    }
    try_call("cublasLtMatmulPreferenceDestroy", preference);
    try_call("cublasLtMatmulDescDestroy", operation);
    try_call("cublasLtDestroy", handle);
  }

  // The arguments must have the types of the function's parameters.
  template <class... Arguments>
  int try_call(const char *name, Arguments... arguments) const {
    auto *function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
    return function ? function(arguments...) : -1;
  }

  template <class... Arguments>
  void call(const char *name, Arguments... arguments) const {
    if (const int status = try_call(name, arguments...); status != 0) {
      throw std::runtime_error(std::string(name) + " failed with status " + std::to_string(status) + ".");
    }
  }

  void *library;
  void *handle = nullptr, *operation = nullptr, *preference = nullptr;
  void *weights = nullptr, *input = nullptr, *out = nullptr;
  Heuristic choice{};
  DeviceMemory workspace{workspace_bytes};
};

} // namespace

Launch linear_gelu(const Linear &linear) {
  void *library = open_library("cublasLt");
  if (!library) {
    return {};
  }
  use_device();
  // It is column-major, where the same bytes read as out' = weights * input'.
  auto plan = std::make_shared<Plan>(library);
  plan->call("cublasLtCreate", &plan->handle);
  plan->call("cublasLtMatmulDescCreate", &plan->operation, ComputeType::F32, DataType::F32);
  const auto set = [&](int attribute, const auto &value) {
    plan->call("cublasLtMatmulDescSetAttribute", plan->operation, attribute, &value, sizeof value);
  };
  set(transpose_a_attribute, transposed);
  set(epilogue_attribute, gelu_with_bias);
  set(bias_attribute, linear.bias);
  const auto describe = [&](void **layout, int64_t rows, int64_t columns) {
    plan->call("cublasLtMatrixLayoutCreate", layout, DataType::BF16, rows, columns, rows);
  };
  describe(&plan->weights, linear.k, linear.n);
  describe(&plan->input, linear.k, linear.m);
  describe(&plan->out, linear.n, linear.m);
  plan->call("cublasLtMatmulPreferenceCreate", &plan->preference);
  plan->call("cublasLtMatmulPreferenceSetAttribute", plan->preference, workspace_attribute, &workspace_bytes,
             sizeof workspace_bytes);
  int found = 0;
  plan->call("cublasLtMatmulAlgoGetHeuristic", plan->handle, plan->operation, plan->weights, plan->input, plan->out,
             plan->out, plan->preference, 1, &plan->choice, &found);
  if (found == 0) {
    return {};
  }
  return [plan, linear] {
    const float one = 1, zero = 0;
    plan->call("cublasLtMatmul", plan->handle, plan->operation, &one, linear.weights, plan->weights, linear.input,
               plan->input, &zero, linear.out, plan->out, linear.out, plan->out, &plan->choice,
               plan->workspace.address(), workspace_bytes, CUstream{});
  };
}

} // namespace sylvite::apps::cublas
