// The state of one call on one thread: its CUDA context, and what must be released or undone when it ends.
#pragma once

#include "runtime/call/failure.h"
#include "runtime/device/device_context.h"
#include "runtime/entry_points.h"

#include <atomic>
#include <memory>
#include <new>
#include <optional>
#include <vector>

namespace sylvite::runtime {

class Call {
public:
  /// Something to do when the call ends, unless it is released before.
  struct Cleanup {
    void (*run)(Call &call, const Cleanup &cleanup);
    uint64_t key; ///< What release() finds it by: a temporary's address, or 0 if it is never released early.
    void *data;
    void *detail;
  };

  /// What the whole call, parallel loops included, owes a buffer once its last kernel is launched. It may throw.
  struct Duty {
    virtual ~Duty() = default;
    virtual void discharge(Call &call) = 0;
    Duty *next = nullptr;
  };

  explicit Call(const sylvite_context_t *context);
  /// The state for one thread's share of a parallel loop in `parent`, which may be another thread's.
  Call(const Call &parent, bool is_on_other_thread);
  ~Call() { release_all(); }
  Call(const Call &) = delete;
  Call &operator=(const Call &) = delete;

  static Call &from(sylvite_rt_call *call) { return *std::launder(reinterpret_cast<Call *>(call)); }
  sylvite_rt_call *handle() { return reinterpret_cast<sylvite_rt_call *>(this); }

  const sylvite_context_t *context() const { return context_; }
  CUstream stream() {
    if (asks_for_stream_) [[unlikely]] {
      device();
    }
    // No other thread can name the caller's per-thread stream, but the legacy stream is ordered with it.
    return stream_ == CU_STREAM_PER_THREAD && is_on_other_thread_ ? nullptr : stream_;
  }

  static constexpr uint64_t legacy_stream = 0, any_stream = UINT64_MAX;
  /// Unlike a handle, never reused. It is any_stream under capture, since a graph may be replayed on any.
  uint64_t stream_id() { return !stream() ? legacy_stream : stream_id_ ? *stream_id_ : identify_stream(); }
  bool is_capturing() { return stream_id() == any_stream; }
  /// False if work that other threads gave to the GPU would escape a capture.
  bool can_use_other_threads() {
    return stream_ != CU_STREAM_PER_THREAD || !(device_ || inherited_device_) || !is_capturing();
  }

  /// The CUDA context that the call runs in, current from now until the call ends.
  DeviceContext &device() { return device_ ? *device_ : enter_device(); }

  /// Throws if the stream is being captured into a graph. The call "would have to <action> <subject>".
  void refuse_under_capture(const char *action, const char *subject);

  /// Unique to the whole call, parallel loops included, and never 0.
  uint64_t serial();

  /// Tells the pipeline's loaded module from every other that there has been.
  uint64_t module_id() const { return root_->module_id_; }
  void set_module_id(uint64_t id) { root_->module_id_.store(id, std::memory_order_relaxed); }

  /// Whether an output is also an input, so that overwriting it must keep what it holds.
  bool in_place() const { return root_->in_place_; }
  void set_in_place() { root_->in_place_ = true; }

  bool failed() const { return failed_; }
  void set_failed() { failed_ = true; }

  /// If there is no memory to remember `cleanup`, runs it and throws.
  void defer(const Cleanup &cleanup);
  void release(uint64_t key);

  /// Any of the call's threads may use these two.
  void add_duty(std::unique_ptr<Duty> duty);
  /// The first duty of this kind that `matches`, or null.
  template <typename Kind, typename Test>
  Kind *find_duty(const Test &matches) const {
    for (Duty *duty = root_->duties_; duty; duty = duty->next) {
      if (auto *found = dynamic_cast<Kind *>(duty); found && matches(*found)) {
        return found;
      }
    }
    return nullptr;
  }
  /// Returns 0, or the code of a duty that failed, after which the call has failed too.
  int discharge_duties();

private:
  static constexpr size_t inline_cleanups = 11;

  /// Gives back a CUDA context that came from the user's handler, once the call has left it.
  struct Lease {
    ~Lease();

    const Call *holder = nullptr;
  };

  DeviceContext &enter_device();
  DeviceContext &choose_device();
  uint64_t identify_stream();
  Cleanup &cleanup_at(size_t i) { return i < inline_cleanups ? cleanups_[i] : more_cleanups_[i - inline_cleanups]; }
  void run_cleanup(size_t i);
  void release_all();

  const sylvite_context_t *context_;
  Call *root_;
  DeviceContext *device_ = nullptr;
  DeviceContext *inherited_device_ = nullptr;
  Lease lease_;
  ContextScope scope_;
  CUstream stream_;
  std::optional<uint64_t> stream_id_;
  /// Whether a handler has yet to give the stream, which it can once the CUDA context is known.
  bool asks_for_stream_;
  bool is_on_other_thread_ = false;
  bool in_place_ = false;
  bool failed_ = false;
  std::atomic<uint64_t> serial_{0};
  std::atomic<uint64_t> module_id_{0};
  std::atomic<Duty *> duties_{nullptr};
  size_t cleanup_count_ = 0;
  Cleanup cleanups_[inline_cleanups];
  std::vector<Cleanup> more_cleanups_;
};

static_assert(sizeof(Call) <= sizeof(sylvite_rt_call) && alignof(Call) <= alignof(sylvite_rt_call));

/// Throws if the context, which may be null, sets what this runtime does not know or half of a pair.
void check_context(const sylvite_context_t *context);

/// Runs body(call) as a call of its own, for the public C functions.
template <typename Body>
int run_as_call(const sylvite_context_t *context, const Body &body) {
  sylvite_rt_call call;
  sylvite_rt_begin(&call, context);
  return sylvite_rt_end(&call, guarded([&] {
    check_context(context);
    body(Call::from(&call));
  }));
}

} // namespace sylvite::runtime
