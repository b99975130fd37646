#include "runtime/call/ahead_of_time.h"

#include "runtime/buffer/allocation.h"
#include "sylvite/runtime/buffer.h"
#include "sylvite/runtime/generated.h"

#include <cstdlib>
#include <mutex>
#include <span>

namespace sylvite::runtime {
namespace {

using Targets = std::span<const sylvite_rt_target>;

std::atomic<sylvite_stream_handler_t> stream_handler{nullptr};

uint32_t detect_instruction_sets() {
  uint32_t found = 0;
#ifdef __x86_64__
  __builtin_cpu_init();
  int bit = 0;
#define SYLVITE_DETECT(name) found |= (__builtin_cpu_supports(name) ? 1U : 0U) << bit++;
  SYLVITE_INSTRUCTION_SETS(SYLVITE_DETECT)
#endif
  return found;
}

bool cpu_runs(const sylvite_rt_target &target) {
  static const uint32_t available = detect_instruction_sets();
  return (target.instruction_sets & ~available) == 0;
}

/// Asked once, since a failed search for the driver is slow.
bool has_gpu() {
  static const bool found = [] {
    // Whoever names a device wants to hear that it is missing, and not to fall back to the CPU.
    if (const char *device = std::getenv("SYLVITE_DEVICE"); device && *device) {
      return true;
    }
    try {
      driver();
      return true;
    } catch (const RuntimeError &) {
      return false;
    }
  }();
  return found;
}

bool gpu_runs(const sylvite_rt_target &target, int capability) {
  return target.exact != 0 ? target.compute_capability == capability : target.compute_capability <= capability;
}

[[noreturn]] void fail_to_choose(const char *function, Targets targets, int code, const std::string &processor) {
  std::string names;
  for (const sylvite_rt_target &target : targets) {
    names += format("%s%s%s", names.empty() ? "" : ", ", target.name, target.exact != 0 ? " (that GPU only)" : "");
  }
  fail(code, "%s cannot run on this %s. It was compiled for %s. Generate it again with a target for this machine.",
       function, processor.c_str(), names.c_str());
}

int choose_target(Call &call, const char *function, Targets targets) {
  const sylvite_rt_target *first = nullptr;
  bool wants_gpu = false;
  for (const sylvite_rt_target &target : targets) {
    if (cpu_runs(target)) {
      first = first ? first : &target;
      wants_gpu = wants_gpu || target.compute_capability != 0;
    }
  }
  if (!first) {
    fail_to_choose(function, targets, sylvite_error_code_generic_error, "CPU");
  }
  const int capability = targets.size() > 1 && wants_gpu && has_gpu() ? call.device().limits.compute_capability : 0;
  const sylvite_rt_target *best = nullptr;
  for (const sylvite_rt_target &target : targets) {
    if (cpu_runs(target) && gpu_runs(target, capability) &&
        (!best || target.compute_capability > best->compute_capability)) {
      best = &target;
    }
  }
  if (!best && capability != 0) {
    fail_to_choose(function, targets, sylvite_error_code_gpu_device_error, format("GPU (sm_%d)", capability));
  }
  // Code for a GPU can still answer a bounds query without one, and says itself what is missing.
  return static_cast<int>((best ? best : first) - targets.data());
}

sylvite_buffer_t *descriptor_of(sylvite_rt_embedded &embedded) {
  const std::atomic_ref<sylvite_buffer_t *> loaded(embedded.loaded);
  if (!loaded.load()) {
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    if (!loaded.load()) {
      const sylvite_type_t type(static_cast<sylvite_type_code_t>(embedded.type_code), embedded.type_bits);
      auto *buffer = new Runtime::Buffer<const void>(type, embedded.host, embedded.dimensions, embedded.shape);
      Allocation::of(*buffer->raw_buffer())->note_host_is_constant();
      loaded.store(buffer->raw_buffer());
    }
  }
  return loaded.load();
}

} // namespace
} // namespace sylvite::runtime

using namespace sylvite::runtime;

int sylvite_rt_choose_target(const sylvite_context_t *context, const char *function, const sylvite_rt_target *targets,
                             int32_t count, int32_t *chosen) {
  return run_as_call(context, [&](Call &call) { *chosen = choose_target(call, function, Targets(targets, count)); });
}

int sylvite_rt_embedded_buffer(const sylvite_context_t *context, sylvite_rt_embedded *embedded,
                               sylvite_buffer_t **buffer) {
  return run_as_call(context, [&](Call &) { *buffer = descriptor_of(*embedded); });
}

void sylvite_init_context(sylvite_context_t *context, void *user_context) {
  *context = {};
  context->user_context = user_context;
  if (const sylvite_stream_handler_t handler = stream_handler.load()) {
    context->stream = handler(user_context);
  }
}

sylvite_stream_handler_t sylvite_set_stream_handler(sylvite_stream_handler_t handler) {
  return stream_handler.exchange(handler);
}
