#include "runtime/device/constant_bank.h"

#include "runtime/buffer/allocation.h"
#include "runtime/device/module.h"

#include <algorithm>
#include <cinttypes>
#include <cstring>
#include <utility>

namespace sylvite::runtime {
namespace {

constexpr int too_large = sylvite_error_code_buffer_allocation_too_large;
constexpr int64_t bank_bytes = 65536;
/// Streams come and go unseen, so past this many the newest waits for the rest, which can then be forgotten.
constexpr size_t most_users = 64;

void check_code(int code) {
  if (code != 0) {
    fail(code, "%s", std::string(sylvite_last_error()).c_str());
  }
}

const uint8_t *host_bytes(Call &call, const sylvite_rt_table_use &use) {
  void *address = nullptr;
  check_code(sylvite_rt_host_address(call.handle(), use.table->buffer, use.name, sylvite_rt_read, &address));
  return static_cast<const uint8_t *>(address) + use.table->begin;
}

/// Two tables have one slot only if they were equal when the pipeline was compiled.
void check_still_equal(Call &call, const sylvite_rt_table_use &a, const sylvite_rt_table_use &b) {
  const bool is_same = *a.parameter + a.table->begin == *b.parameter + b.table->begin;
  if (a.table->bytes != b.table->bytes ||
      (!is_same && std::memcmp(host_bytes(call, a), host_bytes(call, b), a.table->bytes) != 0)) {
    fail(sylvite_error_code_constraint_violated,
         "%s and %s were equal when the pipeline was compiled, so the constant bank holds them once, but they now "
         "differ. Compile the pipeline again.",
         a.name, b.name);
  }
}

} // namespace

uint64_t fresh_stamp() {
  static std::atomic<uint64_t> next{2};
  return next++;
}

ConstantBank::ConstantBank(CUmodule module, const sylvite_rt_linkage &linkage)
    : linkage_(linkage), slots_(linkage.slot_count) {
  // So that no event is lost for want of memory.
  users_.reserve(most_users + 1);
  spare_events_.reserve(most_users + 1);
  for (size_t i = 0; i < slots_.size(); i++) {
    size_t size = 0;
    check(driver().cuModuleGetGlobal(&slots_[i].symbol, &size, module, linkage.slots[i].symbol), device_error,
          "find the constant memory of", linkage.slots[i].name);
  }
}

/// The bytes that go before a table with negative strides, to keep its first element aligned.
int64_t ConstantBank::lead_of(const sylvite_rt_table_use &use) const {
  return use.table->begin & (linkage_.slots[use.slot].alignment - 1);
}

void ConstantBank::make_room(Call &call, std::span<const sylvite_rt_table_use> uses) {
  for (const sylvite_rt_table_use &use : uses) {
    const sylvite_rt_slot &description = linkage_.slots[use.slot];
    const int64_t bytes = lead_of(use) + use.table->bytes;
    if (description.is_pooled != 0) {
      needs_layout_ = std::exchange(slots_[use.slot].bytes, bytes) != bytes || needs_layout_;
      slots_[use.slot].last_call = call.serial();
    } else if (bytes > description.capacity) {
      fail(too_large, "%s spans %" PRId64 " bytes, but its place in the constant bank has %" PRId64 ".", use.name,
           bytes, description.capacity);
    }
  }
  if (!needs_layout_) {
    return;
  }
  std::string occupants = linkage_.occupants;
  int64_t end = 0, capacity = 0;
  const char *culprit = nullptr;
  for (size_t i = 0; i < slots_.size(); i++) {
    const sylvite_rt_slot &description = linkage_.slots[i];
    Slot &slot = slots_[i];
    if (description.is_pooled == 0) {
      continue;
    }
    const int64_t offset = (end + description.alignment - 1) & -description.alignment;
    slot.bytes = slot.last_call == call.serial() ? slot.bytes : 0;
    slot.stamp = slot.bytes > 0 && slot.offset == offset ? slot.stamp : 0;
    if (slot.bytes > 0) {
      slot.offset = offset;
      end = slot.offset + slot.bytes;
      capacity = description.capacity;
      culprit = !culprit && end > capacity ? description.name : culprit;
      occupants += format("\n  %s: %" PRId64 " bytes", description.name, slot.bytes);
    }
  }
  if (culprit) {
    for (Slot &slot : slots_) {
      slot.bytes = 0;
      slot.stamp = 0;
    }
    fail(too_large,
         "%s does not fit in Constant: this call's tables take %" PRId64 " bytes, padding included, but the constant "
         "bank has %" PRId64 ". Its occupants:%s\nPass smaller tables, or store one of them in Global.",
         culprit, bank_bytes - capacity + end, bank_bytes, occupants.c_str());
  }
  needs_layout_ = false;
}

void ConstantBank::join(Call &call) {
  const uint64_t id = call.stream_id();
  const auto known = std::find_if(users_.begin(), users_.end(), [&](const User &user) { return user.stream_id == id; });
  const size_t place = known - users_.begin();
  if (known == users_.end()) {
    if (!users_.empty()) {
      check(driver().cuStreamWaitEvent(call.stream(), users_[0].event, 0), device_error, "wait for the constant bank");
    }
    if (spare_events_.empty()) {
      const RelaxedCapture relaxed;
      CUevent event = nullptr;
      check(driver().cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), device_error, "create an event");
      spare_events_.push_back(event);
    }
    users_.push_back({id, spare_events_.back()});
    spare_events_.pop_back();
  }
  holder_ = place;
  if (users_.size() > most_users) {
    wait_for_others(call);
  }
}

void ConstantBank::wait_for_others(Call &call) {
  if (holder_ == none) {
    return;
  }
  for (size_t i = 0; i < users_.size(); i++) {
    if (i != holder_) {
      check(driver().cuStreamWaitEvent(call.stream(), users_[i].event, 0), device_error, "wait for the constant bank");
    }
  }
  std::swap(users_[0], users_[std::exchange(holder_, 0)]);
  for (; users_.size() > 1; users_.pop_back()) {
    spare_events_.push_back(users_.back().event);
  }
}

void ConstantBank::fill(Call &call, const sylvite_rt_table_use &use) {
  Slot &slot = slots_[use.slot];
  const sylvite_rt_table &table = *use.table;
  const CUdeviceptr source = *use.parameter + table.begin;
  const bool is_there = !was_captured_ && table.stamp != 0 && slot.stamp == table.stamp && slot.source == source &&
                        slot.source_bytes == table.bytes;
  if (is_there || table.bytes == 0) {
    return;
  }
  wait_for_others(call);
  slot.stamp = 0;
  check(driver().cuMemcpyDtoDAsync(slot.symbol + slot.offset + lead_of(use), source, table.bytes, call.stream()),
        sylvite_error_code_copy_to_device_failed, "fill the constant bank with", use.name);
  slot.source = source;
  slot.source_bytes = table.bytes;
  slot.stamp = table.stamp;
}

void ConstantBank::lock(Call &call, std::span<const sylvite_rt_table_use> uses) {
  mutex_.lock();
  call.defer(
      {[](Call &owner, const Call::Cleanup &cleanup) { static_cast<ConstantBank *>(cleanup.data)->finish(owner); },
       reinterpret_cast<uintptr_t>(this), this, nullptr});
  make_room(call, uses);
  if (call.is_capturing()) {
    was_captured_ = true;
  } else {
    join(call);
  }
  for (const sylvite_rt_table_use &use : uses) {
    const auto &first =
        *std::find_if(uses.begin(), uses.end(), [&](const auto &other) { return other.slot == use.slot; });
    if (&first == &use) {
      fill(call, use);
    } else {
      check_still_equal(call, first, use);
    }
  }
  for (const sylvite_rt_table_use &use : uses) {
    *use.parameter = slots_[use.slot].offset + lead_of(use) - use.table->begin;
  }
}

void ConstantBank::finish(Call &call) {
  // Other streams rely on the event, so without one the work has to be over.
  if (holder_ != none && driver().cuEventRecord(users_[holder_].event, call.stream()) != CUDA_SUCCESS) {
    driver().cuStreamSynchronize(call.stream());
  }
  holder_ = none;
  mutex_.unlock();
}

void ConstantBank::destroy_events() {
  for (const User &user : std::exchange(users_, {})) {
    driver().cuEventDestroy(user.event);
  }
  for (CUevent event : std::exchange(spare_events_, {})) {
    driver().cuEventDestroy(event);
  }
}

} // namespace sylvite::runtime

using namespace sylvite::runtime;

int sylvite_rt_table_address(sylvite_rt_call *call, sylvite_buffer_t *buffer, const char *name, int32_t is_immutable,
                             sylvite_rt_table *table, uint64_t *address) {
  return guarded([&] {
    Allocation *allocation = Allocation::of(*buffer);
    if (allocation && is_immutable != 0) {
      *address = allocation->use_as_immutable(Call::from(call), *buffer, name);
    } else {
      check_code(sylvite_rt_device_address(call, buffer, name, sylvite_rt_read, address));
    }
    const bool sees_writes = allocation && allocation->sees_device_writes();
    // A bare descriptor is known by its address alone.
    const uint64_t stamp = !sees_writes && is_immutable == 0 ? fresh_stamp() : allocation ? allocation->stamp() : 1;
    *table = {buffer, stamp, buffer->begin_offset() * buffer->type.bytes(),
              static_cast<int64_t>(buffer->size_in_bytes())};
  });
}

int sylvite_rt_lock_tables(sylvite_rt_call *call, sylvite_rt_module *module, const sylvite_rt_table_use *uses,
                           int32_t count) {
  return guarded([&] {
    Call &state = Call::from(call);
    load_module(state, *module).bank->lock(state, {uses, static_cast<size_t>(count)});
  });
}

int sylvite_rt_unlock_tables(sylvite_rt_call *call, sylvite_rt_module *module) {
  return guarded([&] { load_module(Call::from(call), *module).bank->unlock(Call::from(call)); });
}
