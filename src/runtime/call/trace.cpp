// Trace events: to the call's handler, else the process-wide one, else printed.
#include "runtime/call/call.h"
#include "sylvite/float16.h"
#include "tables/float_formats.h"

#include <cstring>

namespace sylvite::runtime {
namespace {

std::string value_text(sylvite_type_t type, const void *value) {
  unsigned long long bits = 0;
  std::memcpy(&bits, value, type.bytes());
  if (const ir::FloatFormat *real = ir::float_format(Type(type.code, type.bits))) {
    return format("%f", real->from_bits(bits));
  }
  const int unused = 64 - type.bits;
  switch (type.code) {
  case sylvite_type_int:
    return format("%lld", static_cast<long long>(bits << unused) >> unused);
  case sylvite_type_uint:
    return format("%llu", bits);
  default:
    return format("0x%llx", bits);
  }
}

std::string line_for(const sylvite_trace_event_t &event) {
  // In the order of the event codes.
  static constexpr const char *kinds[] = {
      "Load",    "Store",       "Begin realization", "End realization", "Produce", "End produce",
      "Consume", "End consume", "Begin pipeline",    "End pipeline",    "Tag"};
  std::string line = format("%s %s.%d(", kinds[event.event], event.func, event.value_index);
  for (int d = 0; d < event.dimensions; d++) {
    line += format(d == 0 ? "%d" : ", %d", event.coordinates[d]);
  }
  line += ")";
  if (event.value) {
    line += " = " + value_text(event.type, event.value);
  } else if (event.trace_tag) {
    line += format(" tag = \"%s\"", event.trace_tag);
  }
  return line + "\n";
}

int32_t print_event(const sylvite_context_t *context, const sylvite_trace_event_t &event) {
  static std::atomic<int32_t> last_id{0};
  guarded([&] { sylvite_print(context, line_for(event).c_str()); });
  return ++last_id;
}

/// What a handler of the user's gets as the previous one, and may pass events on to.
int32_t built_in_handler(void *user_context, const sylvite_trace_event_t *event) {
  sylvite_context_t context{};
  context.user_context = user_context;
  return print_event(&context, *event);
}

std::atomic<sylvite_trace_t> process_wide_handler{built_in_handler};

} // namespace
} // namespace sylvite::runtime

using namespace sylvite::runtime;

sylvite_trace_t sylvite_set_custom_trace(sylvite_trace_t handler) {
  return process_wide_handler.exchange(handler ? handler : built_in_handler);
}

int32_t sylvite_rt_trace(sylvite_rt_call *call, const sylvite_trace_event_t *event) {
  const sylvite_context_t *context = Call::from(call).context();
  const sylvite_trace_t handler =
      context && context->custom_trace ? context->custom_trace : process_wide_handler.load();
  if (handler == built_in_handler) {
    return print_event(context, *event);
  }
  int32_t id = 0;
  guarded([&] { id = handler(context ? context->user_context : nullptr, event); });
  return id;
}
