// Operands for the tests that feed tile_matmul, and the ways of staging them.
#pragma once

#include <gtest/gtest.h>

#include "gpu/hopper_test.h"
#include "sylvite/sylvite.h"

namespace sylvite::test {

/// Small whole numbers, whose products and sums bfloat16 operands give exactly.
template <class Number>
Number small_number(const Number &x, const Number &y, const Number &z) {
  return (x * 7 + y * 13 + z * 5 + x * y % 5) % 7 - 3;
}

/// Plane z holds small_number(x, y, z + seed).
inline Buffer<> small_numbers(const std::vector<int> &sizes, int seed) {
  const Var x, y, z;
  Func f;
  if (sizes.size() == 2) {
    f(x, y) = cast(BFloat(16), small_number<Expr>(x, y, seed));
  } else {
    f(x, y, z) = cast(BFloat(16), small_number<Expr>(x, y, z + seed));
  }
  return f.realize(sizes, get_host_target());
}

inline Buffer<int> table_of(const std::vector<int> &values) {
  Buffer<int> table(static_cast<int>(values.size()));
  std::ranges::copy(values, table.data());
  return table;
}

struct Staging {
  const char *name;
  MemoryType memory;
  CopyEngine engine;
  int slots;
  bool is_async;

  void apply(Func tile, const Func &consumer, const VarOrRVar &loop) const {
    tile.compute_at(LoopLevel(consumer, loop)).store_in(memory).gpu_copy(engine).ring_buffer(slots);
    if (is_async) {
      tile.async();
    }
  }
  Target target() const { return engine == CopyEngine::TMA ? hopper : Target("host-cuda-cuda_capability_80"); }
  friend std::ostream &operator<<(std::ostream &stream, const Staging &staging) { return stream << staging.name; }
};

inline constexpr Staging stagings[] = {{"shared", MemoryType::GPUShared, CopyEngine::Threads, 1, false},
                                       {"ring", MemoryType::GPUSharedAsync, CopyEngine::Threads, 3, false},
                                       {"tma", MemoryType::GPUSharedAsync, CopyEngine::TMA, 3, false},
                                       {"producer", MemoryType::GPUSharedAsync, CopyEngine::TMA, 3, true}};

/// Runs once for each Staging.
class StagedProduct : public OnHopper, public testing::WithParamInterface<Staging> {
protected:
  void SetUp() override {
    if (GetParam().engine == CopyEngine::TMA) {
      OnHopper::SetUp();
    }
  }

  Var x{"x"}, y{"y"}, z{"z"}, xi{"xi"}, yi{"yi"}, yw{"yw"};
  RVar ko{"ko"}, ki{"ki"};
  Func product{"product"}, out{"out"};
};

} // namespace sylvite::test
