// Locks for the atomic updates that the hardware cannot make in one step.
#include <mutex>

#include "runtime/call/call.h"

using namespace sylvite::runtime;

namespace {

/// Recursive, since an update may call a C function that runs another pipeline.
std::recursive_mutex &lock_of_element(const void *address) {
  struct alignas(64) Padded {
    std::recursive_mutex mutex;
  };
  static Padded locks[251];
  return locks[reinterpret_cast<uintptr_t>(address) % std::size(locks)].mutex;
}

} // namespace

int sylvite_rt_lock(sylvite_rt_call *call, const void *address) {
  return guarded([&] {
    std::recursive_mutex &mutex = lock_of_element(address);
    mutex.lock();
    // The update may fail before it unlocks.
    const auto unlock = [](Call &, const Call::Cleanup &cleanup) {
      static_cast<std::recursive_mutex *>(cleanup.data)->unlock();
    };
    Call::from(call).defer({unlock, reinterpret_cast<uintptr_t>(&mutex), &mutex, nullptr});
  });
}

void sylvite_rt_unlock(sylvite_rt_call *call, const void *address) {
  Call::from(call).release(reinterpret_cast<uintptr_t>(&lock_of_element(address)));
}
