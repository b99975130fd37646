// How a compiled pipeline learns that something it was made from has changed.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace sylvite::ir {

/// Counts the changes to one object. Observers hold the count alone, so they do not keep the object alive.
class Edits {
public:
  class Observer {
  public:
    explicit Observer(const Edits &edits) : count_(edits.count_), seen_(count_->load()) {}
    bool unchanged() const { return count_->load(std::memory_order_relaxed) == seen_; }

  private:
    std::shared_ptr<const std::atomic<uint64_t>> count_;
    uint64_t seen_;
  };

  Edits() = default;
  Edits(const Edits &) = delete;
  Edits &operator=(const Edits &) = delete;

  void note() { count_->fetch_add(1); }

private:
  std::shared_ptr<std::atomic<uint64_t>> count_ = std::make_shared<std::atomic<uint64_t>>(0);
};

} // namespace sylvite::ir
