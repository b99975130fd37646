#include "support/parallel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

namespace sylvite::apps {

void parallel_for(int64_t count, const std::function<void(int64_t)> &body) {
  std::atomic<int64_t> next = 0;
  const auto work = [&] {
    for (int64_t index = next++; index < count; index = next++) {
      body(index);
    }
  };
  const int64_t threads = std::min<int64_t>(count, std::thread::hardware_concurrency());
  std::vector<std::future<void>> helpers;
  for (int64_t i = 1; i < threads; i++) {
    helpers.push_back(std::async(std::launch::async, work));
  }
  work();
  for (std::future<void> &helper : helpers) {
    helper.get();
  }
}

} // namespace sylvite::apps
