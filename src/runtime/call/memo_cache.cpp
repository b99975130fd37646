// The results of memoized Funcs. The process has one cache, from which the least recently used go first.
#include <atomic>
#include <list>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "runtime/buffer/host_elements.h"
#include "runtime/call/call.h"

namespace sylvite::runtime {
namespace {

class MemoCache {
public:
  static constexpr int64_t default_bytes = 1 << 20;

  using Results = std::vector<Runtime::Buffer<>>;

  struct Entry {
    std::string key;
    Results results;
    std::optional<uint64_t> eviction_key;
    int64_t bytes = 0;
  };

  static MemoCache &get() {
    static auto *cache = new MemoCache; // Static destructors may still run pipelines.
    return *cache;
  }

  /// Empty if there are none.
  Results find(const std::string &key) {
    const std::lock_guard lock(mutex_);
    const auto found = index_.find(key);
    if (found == index_.end()) {
      return {};
    }
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->results;
  }

  /// The newest stays even if it alone is over the limit.
  void add(Entry entry) {
    std::list<Entry> added;
    added.push_back(std::move(entry));
    const std::lock_guard lock(mutex_);
    if (index_.emplace(added.front().key, added.begin()).second) {
      shrink_to(limit_ - added.front().bytes);
      bytes_ += added.front().bytes;
      entries_.splice(entries_.begin(), added);
    }
  }

  void set_limit(int64_t bytes) {
    const std::lock_guard lock(mutex_);
    limit_ = bytes;
    shrink_to(limit_);
  }

  /// All of them if no key is given.
  void evict(std::optional<uint64_t> eviction_key) {
    const std::lock_guard lock(mutex_);
    for (auto entry = entries_.begin(); entry != entries_.end();) {
      entry = !eviction_key || entry->eviction_key == eviction_key ? remove(entry) : std::next(entry);
    }
  }

private:
  std::list<Entry>::iterator remove(std::list<Entry>::iterator entry) {
    bytes_ -= entry->bytes;
    index_.erase(entry->key);
    return entries_.erase(entry);
  }

  void shrink_to(int64_t bytes) {
    while (bytes_ > bytes && !entries_.empty()) {
      remove(std::prev(entries_.end()));
    }
  }

  std::mutex mutex_;
  /// The most recently used first.
  std::list<Entry> entries_;
  std::unordered_map<std::string_view, std::list<Entry>::iterator> index_;
  int64_t bytes_ = 0, limit_ = default_bytes;
};

std::string key_of(const sylvite_rt_memo &memo) {
  // Not the place's address, which code that is loaded later may have again.
  static std::atomic<uint64_t> places{0};
  const std::atomic_ref<uint64_t> place(*memo.place);
  if (uint64_t unset = 0; place == unset) {
    place.compare_exchange_strong(unset, ++places);
  }
  std::vector<uint64_t> words(memo.words, memo.words + memo.word_count);
  words.insert(words.end(), {place.load(), memo.eviction_key});
  std::string contents;
  for (int64_t i = 0; i < memo.buffer_count; i++) {
    const sylvite_buffer_t &buffer = memo.buffers[i];
    for (int d = 0; d < buffer.dimensions; d++) {
      words.insert(words.end(),
                   {static_cast<uint64_t>(buffer.dim[d].min), static_cast<uint64_t>(buffer.dim[d].extent)});
    }
    contents += i < memo.result_count ? "" : packed_bytes(buffer);
  }
  return contents.append(reinterpret_cast<const char *>(words.data()), words.size() * sizeof(uint64_t));
}

} // namespace
} // namespace sylvite::runtime

using namespace sylvite::runtime;

int sylvite_rt_recall(sylvite_rt_call * /*call*/, const sylvite_rt_memo *memo, int32_t *is_found) {
  return guarded([&] {
    const MemoCache::Results results = MemoCache::get().find(key_of(*memo));
    for (size_t i = 0; i < results.size(); i++) {
      host_elements(memo->buffers[i]).copy_from(results[i]);
    }
    *is_found = results.empty() ? 0 : 1;
  });
}

int sylvite_rt_remember(sylvite_rt_call * /*call*/, const sylvite_rt_memo *memo) {
  return guarded([&] {
    MemoCache::Entry entry{
        key_of(*memo), {}, memo->has_eviction_key != 0 ? std::optional(memo->eviction_key) : std::nullopt};
    entry.bytes = std::ssize(entry.key);
    for (int64_t i = 0; i < memo->result_count; i++) {
      entry.bytes +=
          static_cast<int64_t>(entry.results.emplace_back(host_elements(memo->buffers[i]).copy()).size_in_bytes());
    }
    MemoCache::get().add(std::move(entry));
  });
}

void sylvite_memoization_cache_set_size(int64_t bytes) {
  guarded([&] { MemoCache::get().set_limit(bytes == 0 ? MemoCache::default_bytes : bytes); });
}

void sylvite_memoization_cache_evict(uint64_t eviction_key) {
  guarded([&] { MemoCache::get().evict(eviction_key); });
}

void sylvite_memoization_cache_cleanup() {
  guarded([&] { MemoCache::get().evict(std::nullopt); });
}
