// Buffers that a CUDA graph writes. The runtime does not see a replay being launched, so a captured call ends with two
// more nodes for each output that has host memory: one sets a flag in pinned memory, and one records an event. Waiting
// for the event and then reading the flag tells whether there has been a replay.
#include "runtime/buffer/allocation.h"

namespace sylvite::runtime {

/// One view that graphs write. Making and destroying one need its replica's context to be current.
struct Allocation::Watch {
  Watch(Replica &replica, const sylvite_buffer_t &view)
      : replica(replica), host(view.host), footprint(Footprint::of(view)) {}
  ~Watch() {
    const RelaxedCapture relaxed;
    if (event) {
      driver().cuEventDestroy(event);
    }
    if (flag) {
      driver().cuMemFreeHost(flag);
    }
  }
  Watch(const Watch &) = delete;
  Watch &operator=(const Watch &) = delete;

  std::atomic_ref<uint32_t> has_replayed() const { return std::atomic_ref(*static_cast<uint32_t *>(flag)); }

  Replica &replica;
  /// That of the capture. A wrapped replica's own may change.
  DeviceContext *context = replica.context;
  uint8_t *host;
  Footprint footprint;
  CUevent event = nullptr;
  void *flag = nullptr;
  Watch *next = nullptr;
};

struct Allocation::WatchDuty : Call::Duty {
  WatchDuty(const Watch &watch, const char *name) : watch(watch), name(name) {}

  void discharge(Call &call) override {
    if (!call.failed()) {
      constexpr const char *action = "make the graph report its writes to";
      check(driver().cuMemsetD32Async(reinterpret_cast<CUdeviceptr>(watch.flag), 1, 1, call.stream()), device_error,
            action, name);
      check(driver().cuEventRecordWithFlags(watch.event, call.stream(), CU_EVENT_RECORD_EXTERNAL), device_error, action,
            name);
    }
  }

  const Watch &watch;
  const char *name;
};

void Allocation::watch_replays(Call &call, Replica &replica, const sylvite_buffer_t &view, const char *name) {
  const Footprint footprint = Footprint::of(view);
  Watch *watch = watches_;
  while (watch && (watch->context != &call.device() || watch->host != view.host || watch->footprint != footprint)) {
    watch = watch->next;
  }
  if (!watch) {
    const RelaxedCapture relaxed;
    auto fresh = std::make_unique<Watch>(replica, view);
    check(driver().cuEventCreate(&fresh->event, CU_EVENT_DISABLE_TIMING), device_error, "create an event for", name);
    check(driver().cuMemHostAlloc(&fresh->flag, sizeof(uint32_t), CU_MEMHOSTALLOC_DEVICEMAP), device_error,
          "allocate pinned memory for", name);
    fresh->has_replayed() = 0;
    fresh->next = watches_;
    watch = watches_ = fresh.release();
    is_watched_ = true;
    set_state(state_);
  }
  if (!call.find_duty<WatchDuty>([&](const WatchDuty &duty) { return &duty.watch == watch; })) {
    call.add_duty(std::make_unique<WatchDuty>(*watch, name));
  }
}

void Allocation::take_in_replays(Call &call, const char *name) {
  if (!watches_ || call.is_capturing()) {
    return;
  }
  const RelaxedCapture relaxed;
  for (Watch *watch = watches_; watch; watch = watch->next) {
    if (watch->context->is_destroyed()) {
      continue;
    }
    check(driver().cuEventSynchronize(watch->event), sylvite_error_code_device_sync_failed,
          "wait for the graph that writes", name);
    if (watch->has_replayed() == 0) {
      continue;
    }
    if (watch->replica.valid) {
      keep_only(&watch->replica);
    } else {
      // The rest of the allocation is newer elsewhere, so the two are put together on the host.
      download(call, name);
      const ContextScope scope(*watch->context);
      transfer(Direction::ToHost, watch->footprint, watch->host, watch->replica.origin + (watch->host - host_), nullptr,
               name);
      keep_only(nullptr);
    }
    watch->has_replayed() = 0;
  }
}

void Allocation::drop_watches() {
  is_watched_ = false;
  while (watches_) {
    ContextScope scope;
    const std::unique_ptr<Watch> watch(watches_);
    watches_ = watch->next;
    if (watch->context->is_alive()) {
      scope.enter(*watch->context);
    } else {
      watch->event = nullptr;
      watch->flag = nullptr;
    }
  }
}

} // namespace sylvite::runtime
