// Every tail strategy on a length that the split does not divide, and none writes past the end.
#include "Halide.h"
#include "check.h"

using namespace Halide;

int main() {
  const Target target = get_jit_target_from_environment();
  const Buffer<int> input = noise_image<int>({32});
  struct Case {
    const char *name;
    TailStrategy pure, update;
    bool is_output; // Otherwise it may compute past the end, so it needs storage of its own.
  };
  const Case cases[] = {
      {"GuardWithIf", TailStrategy::GuardWithIf, TailStrategy::GuardWithIf, true},
      {"Predicate", TailStrategy::Predicate, TailStrategy::Predicate, true},
      {"PredicateStores", TailStrategy::PredicateStores, TailStrategy::GuardWithIf, true},
      {"ShiftInwards", TailStrategy::ShiftInwards, TailStrategy::ShiftInwardsAndBlend, true},
      {"PredicateLoads", TailStrategy::PredicateLoads, TailStrategy::RoundUpAndBlend, false},
      {"RoundUp", TailStrategy::RoundUp, TailStrategy::RoundUp, false},
  };
  bool good = true;
  for (const Case &one : cases) {
    Var x, thread;
    Func f, copy;
    f(x) = input(x) + x;
    f(x) *= 3;
    copy(x) = f(x);
    f.compute_root().vectorize(x, 8, one.pure).update().vectorize(x, 4, one.update);
    if (target.has_gpu_feature()) {
      f.gpu_tile(x, thread, 2, TailStrategy::GuardWithIf);
    }
    Buffer<int> whole(32);
    whole.fill(-1);
    Buffer<int> part = whole.cropped(0, 0, 21);
    (one.is_output ? f : copy).realize(part, target);
    part.copy_to_host();
    good &= matches<int>(one.name, whole, [](int i) { return i < 21 ? 3 * (noise(i) + i) : -1; });
  }
  return good ? 0 : 1;
}
