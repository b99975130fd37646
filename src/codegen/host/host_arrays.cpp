// Where the host keeps each Array. A temporary that one side uses is memory on that side, and an input gets its
// addresses once. Outputs, and temporaries that both sides use, are asked of the runtime before each launch and each
// stretch of host code that uses them, and it moves them if need be.
#include "codegen/host/host_emitter.h"

#include "codegen/host/release_early.h"
#include "ir/build.h"
#include "ir/intrinsics.h"
#include "ir/traverse.h"
#include "runtime/entry_points.h"

namespace sylvite::ir {

namespace {

/// The most that one function keeps on the stack, and its room for an Array whose size is known only at run time.
/// What does not fit goes on the heap, since the caller's stack may be small.
constexpr int64_t stack_budget = 96 * 1024, stack_slot = 8 * 1024;

bool works_on_device(const Stmt &s) {
  return s.as<Launch>() != nullptr ||
         (s.as<Evaluate>() != nullptr && intrinsic_of(s.as<Evaluate>()->value) == Intrinsic::DeviceExternCall);
}

} // namespace

void HostEmitter::emit(const Stmt &s) {
  if (!s.defined()) {
    return;
  }
  if (ArrayRef array = released_array(s)) {
    release(*array);
  } else if (is_host_only_) {
    emit_host_only(s);
  } else if (s.as<Launch>() || s.as<Block>()) {
    Emitter::emit(s);
  } else if (contains(s, [](const Stmt &inner) { return works_on_device(inner); })) {
    for_each_child(s, [](const Stmt &) {}, [&](const Expr &e) { acquire(find_uses(Evaluate{e}).arrays); });
    Emitter::emit(s);
  } else {
    acquire(find_uses(s).arrays);
    is_host_only_ = true;
    emit_host_only(s);
    is_host_only_ = false;
  }
}

void HostEmitter::emit_host_only(const Stmt &s) {
  if (const auto *loop = s.as<For>(); loop != nullptr && should_outline(*loop)) {
    emit_outlined(s);
    return;
  }
  const int outer_depth = std::exchange(stage_depth_, s.as<Produce>() ? loop_depth() : stage_depth_);
  Emitter::emit(s);
  stage_depth_ = outer_depth;
}

void HostEmitter::acquire(const std::vector<ArrayUse> &uses) {
  for (const ArrayUse &use : uses) {
    if (const Home &home = homes_.at(use.array->id); home.descriptor) {
      acquire(use, home.descriptor, home.is_overwritten);
    }
  }
}

void HostEmitter::acquire(const ArrayUse &use, Value *descriptor, bool is_overwritten) {
  auto address = [&](const char *entry_point, ArrayUse::Side side) {
    int access = !side.writes ? sylvite_rt_read : is_overwritten ? sylvite_rt_overwrite : sylvite_rt_read_write;
    return ask_runtime(entry_point, {descriptor, text(use.array->name), builder_.getInt32(access)},
                       builder_.getPtrTy());
  };
  if (use.host.any()) {
    storage_[use.array->id].base = address("sylvite_rt_host_address", use.host);
  }
  if (use.device.any()) {
    homes_[use.array->id].device_address = address("sylvite_rt_device_address", use.device);
  }
}

llvm::Value *HostEmitter::allocate_on_heap(Value *name, Value *bytes) {
  return ask_runtime("sylvite_rt_host_malloc_aligned", {name, bytes, builder_.getInt32(host_alignment)},
                     builder_.getPtrTy());
}

void HostEmitter::emit_allocate(const Allocate &allocate) {
  const Array &array = *allocate.array;
  auto use = host_.array_uses.find(array.id);
  if (use == host_.array_uses.end()) {
    emit(allocate.body);
    return;
  }
  // The cap keeps the product from wrapping, and is still more than any allocator gives.
  Expr count = clamp(element_count(allocate.layout), 0, constant(Int(64), int64_t{1} << 58));
  Expr size = context_.analyzer.simplify(count * array.type.bytes());
  Value *bytes = value_of(size), *name = text(array.name);
  end_statement();

  bool on_device = use->second.device.any() && !is_host_only_;
  Home &home = homes_[array.id] = {};
  home.table = is_in_bank(array) ? describe_temporary_table(bytes) : nullptr;
  if (on_device && use->second.host.any()) {
    home.descriptor = entry_alloca(llvm::ArrayType::get(builder_.getInt64Ty(), sizeof(sylvite_buffer_t) / 8));
    call_runtime("sylvite_rt_buffer_malloc", {name, bytes, home.descriptor});
  } else if (allocate.borrowed.defined()) {
    Value *given = builder_.CreateIntToPtr(value_of(allocate.borrowed), builder_.getPtrTy());
    end_statement();
    home.is_own = builder_.CreateIsNull(given);
    home.device_address = emit_choice(
        home.is_own, [&] { return ask_runtime("sylvite_rt_device_malloc", {name, bytes}, builder_.getPtrTy()); },
        [&] { return given; });
  } else if (on_device) {
    home.device_address = ask_runtime("sylvite_rt_device_malloc", {name, bytes}, builder_.getPtrTy());
  } else if (array.memory == MemoryType::Global) {
    storage_[array.id].base = allocate_on_heap(name, bytes);
  } else if (array.memory == MemoryType::Stack || array.memory == MemoryType::Register) {
    emit_on_stack(allocate, context_.analyzer.range(size).max, bytes);
    return;
  } else {
    internal_error(array.name, " is allocated in ", array.memory, " on the host");
  }
  emit(allocate.body);
  release(array);
}

void HostEmitter::emit_on_stack(const Allocate &allocate, std::optional<int64_t> most_bytes, Value *bytes) {
  const Array &array = *allocate.array;
  int64_t room = stack_budget - stack_bytes_;
  bool always_fits = most_bytes && *most_bytes <= room;
  int64_t reserved = std::max<int64_t>(always_fits ? *most_bytes : stack_slot <= room ? stack_slot : 0, 0);
  llvm::AllocaInst *slot = entry_alloca(
      llvm::ArrayType::get(memory_type_of(array.type), std::max<int64_t>(reserved / array.type.bytes(), 1)));
  // A vector that straddles two cache lines takes twice as long.
  constexpr int cache_line = 64;
  slot->setAlignment(
      llvm::Align(std::max(allocate.layout.alignment, reserved >= cache_line ? cache_line : host_alignment)));
  builder_.CreateLifetimeStart(slot);

  Value *fits = always_fits ? builder_.getTrue() : builder_.CreateICmpSLE(bytes, builder_.getInt64(reserved));
  Value *base =
      emit_choice(fits, [&]() -> Value * { return slot; }, [&] { return allocate_on_heap(text(array.name), bytes); });
  storage_[array.id].base = base;
  stack_bytes_ += reserved;
  emit(allocate.body);
  stack_bytes_ -= reserved;
  emit_if(builder_.CreateNot(fits), [&] { call_unchecked("sylvite_rt_host_free", builder_.getVoidTy(), {base}); });
  builder_.CreateLifetimeEnd(slot);
  storage_.erase(array.id);
  homes_.erase(array.id);
}

void HostEmitter::release(const Array &array) {
  auto home = homes_.find(array.id);
  if (home == homes_.end()) {
    return;
  }
  llvm::Type *nothing = builder_.getVoidTy();
  if (home->second.descriptor) {
    call_unchecked("sylvite_rt_buffer_free", nothing, {home->second.descriptor});
  } else if (home->second.device_address) {
    emit_if(home->second.is_own ? home->second.is_own : builder_.getTrue(),
            [&] { call_unchecked("sylvite_rt_device_free", nothing, {home->second.device_address}); });
  } else {
    call_unchecked("sylvite_rt_host_free", nothing, {storage_.at(array.id).base});
  }
  homes_.erase(home);
  storage_.erase(array.id);
}

} // namespace sylvite::ir
