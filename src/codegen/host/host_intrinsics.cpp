// The calls of ir/intrinsics.h: extern stages and their bounds queries, prefetches, and trace events.
#include "codegen/host/host_emitter.h"

#include <llvm/IR/Module.h>

#include "codegen/common/names.h"
#include "ir/build.h"
#include "ir/intrinsics.h"
#include "runtime/entry_points.h"

namespace sylvite::ir {

namespace {

/// A Descriptor's operands before its shape, and for each dimension.
constexpr size_t descriptor_head = 2, dimension_operands = 3;

size_t dimensions_of(const Expr &descriptor) {
  return (descriptor->operands.size() - descriptor_head) / dimension_operands;
}

} // namespace

llvm::Value *HostEmitter::compute_intrinsic(const Expr &e) {
  switch (*intrinsic_of(e)) {
  case Intrinsic::ExternCall:
  case Intrinsic::DeviceExternCall:
  case Intrinsic::BoundsQuery:
    return call_extern_stage(e);
  case Intrinsic::QueryAnswer:
    return builder_.CreateLoad(builder_.getInt32Ty(),
                               builder_.CreateConstGEP1_64(builder_.getInt32Ty(), value_of(e[0]), *as_int(e[1])));
  case Intrinsic::Prefetch: {
    // For reading, into every level of the data cache.
    Value *arguments[] = {value_of(e[0]), builder_.getInt32(0), builder_.getInt32(3), builder_.getInt32(1)};
    builder_.CreateIntrinsic(llvm::Intrinsic::prefetch, {builder_.getPtrTy()}, arguments);
    return builder_.getInt32(0);
  }
  case Intrinsic::DeviceAddress: {
    // A table in the bank is as aligned as its readers need.
    Value *start = homes_.at(e[0]->entity->id).device_address;
    return is_in_bank(*e[0].array()) ? builder_.getInt64(0)
                                     : builder_.CreateBitOrPointerCast(start, builder_.getInt64Ty());
  }
  case Intrinsic::Trace:
    return report_event(e);
  case Intrinsic::Recall:
    return builder_.CreateIsNotNull(ask_runtime("sylvite_rt_recall", {describe_memo(e)}, builder_.getInt32Ty()));
  case Intrinsic::Remember:
    call_runtime("sylvite_rt_remember", {describe_memo(e)});
    return builder_.getInt32(0);
  case Intrinsic::WriteFile:
    call_runtime("sylvite_rt_write_array", {value_of(e[0]), describe_buffers(e->operands).buffers});
    return builder_.getInt32(0);
  case Intrinsic::Lock:
    call_runtime("sylvite_rt_lock", {value_of(e[0])});
    return builder_.getInt32(0);
  case Intrinsic::Unlock:
    call_unchecked("sylvite_rt_unlock", builder_.getVoidTy(), {value_of(e[0])});
    return builder_.getInt32(0);
  case Intrinsic::UserContext:
    return call_unchecked("sylvite_rt_user_context", builder_.getPtrTy(), {});
  default:
    internal_error(e, " should not reach code generation");
  }
}

llvm::Value *HostEmitter::zeroed_bytes(size_t bytes) {
  llvm::AllocaInst *memory = entry_alloca(llvm::ArrayType::get(builder_.getInt64Ty(), bytes / 8 + 1));
  builder_.CreateMemSet(memory, builder_.getInt8(0), bytes, llvm::Align(8));
  return memory;
}

void HostEmitter::store_at_byte(Value *base, size_t offset, Value *value) {
  builder_.CreateStore(value, builder_.CreatePtrAdd(base, builder_.getInt64(offset)));
}

HostEmitter::Descriptors HostEmitter::describe_buffers(std::span<const Expr> operands, bool on_device) {
  std::vector<Expr> descriptors;
  size_t dimension_count = 0;
  for (const Expr &operand : operands) {
    if (intrinsic_of(operand) == Intrinsic::Descriptor) {
      dimension_count += dimensions_of(descriptors.emplace_back(operand));
    }
  }
  Descriptors made{zeroed_bytes(descriptors.size() * sizeof(sylvite_buffer_t)),
                   zeroed_bytes(dimension_count * sizeof(sylvite_dimension_t)),
                   {}};
  size_t shape_offset = 0;
  for (const Expr &descriptor : descriptors) {
    Value *buffer = builder_.CreatePtrAdd(made.buffers, builder_.getInt64(made.each.size() * sizeof(sylvite_buffer_t)));
    made.each.push_back(buffer);
    const Expr &first = descriptor[0];
    if (on_device) {
      Value *device =
          builder_.CreateGEP(memory_type_of(first.array()->type), homes_.at(first->entity->id).device_address,
                             value_of(cast(Int(64), first[0])));
      store_at_byte(buffer, offsetof(sylvite_buffer_t, device), device);
    } else if (first.op() == Op::Address) {
      store_at_byte(buffer, offsetof(sylvite_buffer_t, host), value_of(first));
      store_at_byte(buffer, offsetof(sylvite_buffer_t, flags), builder_.getInt64(sylvite_buffer_flag_host_dirty));
    }
    store_at_byte(buffer, offsetof(sylvite_buffer_t, type), value_of(descriptor[1]));
    store_at_byte(buffer, offsetof(sylvite_buffer_t, dimensions), builder_.getInt32(dimensions_of(descriptor)));
    store_at_byte(buffer, offsetof(sylvite_buffer_t, dim),
                  builder_.CreatePtrAdd(made.shapes, builder_.getInt64(shape_offset)));
    for (size_t d = 0; d < dimensions_of(descriptor); d++, shape_offset += sizeof(sylvite_dimension_t)) {
      for (size_t field = 0; field < dimension_operands; field++) {
        store_at_byte(made.shapes, shape_offset + field * sizeof(int32_t),
                      value_of(descriptor[descriptor_head + d * dimension_operands + field]));
      }
    }
  }
  return made;
}

llvm::Value *HostEmitter::call_extern_stage(const Expr &e) {
  const std::string &name = e[0]->entity->name;
  if (!may_name_c_function(name)) {
    user_error(e[1]->entity->name, " is defined by ", as_json(name),
               ", which is not a name that a C function of yours can have.");
  }
  const auto operands = std::span(e->operands).subspan(2);
  const bool on_device = intrinsic_of(e) == Intrinsic::DeviceExternCall;
  const Descriptors made = describe_buffers(operands, on_device);
  Value *count = builder_.getInt32(made.each.size());
  if (on_device) {
    call_runtime("sylvite_rt_begin_device_stage", {made.buffers, count});
  }
  std::vector<Value *> arguments;
  auto next_buffer = made.each.begin();
  for (const Expr &operand : operands) {
    arguments.push_back(intrinsic_of(operand) == Intrinsic::Descriptor ? *next_buffer++ : value_of(operand));
  }
  llvm::CallInst *code = call_users_function(name, Int(32), operands, arguments);
  call_runtime("sylvite_rt_finish_extern_stage", {value_of(e[0]), value_of(e[1]), code, made.buffers, count});
  return e.type().is_handle() ? made.shapes : code;
}

llvm::Value *HostEmitter::describe_memo(const Expr &e) {
  llvm::Constant *&place = host_.memo_places[e[0]->payload];
  if (place == nullptr) {
    place = new llvm::GlobalVariable(module_, builder_.getInt64Ty(), false, llvm::GlobalValue::PrivateLinkage,
                                     builder_.getInt64(0));
  }
  auto word = [&](const Expr &value) {
    return value_of(
        cast(UInt(64), value.type().is_int_or_uint() ? value : reinterpret(UInt(value.type().bits()), value)));
  };
  const auto parts = std::span(e->operands).subspan(4);
  const Descriptors made = describe_buffers(parts);
  Value *words = zeroed_bytes(parts.size() * sizeof(uint64_t));
  size_t count = 0;
  for (const Expr &part : parts) {
    if (intrinsic_of(part) != Intrinsic::Descriptor) {
      store_at_byte(words, count++ * sizeof(uint64_t), word(part));
    }
  }
  return store_words({place, word(e[1]), word(e[2]), words, builder_.getInt64(count), made.buffers, word(e[3]),
                      builder_.getInt64(made.each.size())});
}

llvm::Value *HostEmitter::report_event(const Expr &e) {
  using Event = sylvite_trace_event_t;
  const int64_t code = *as_int(e[1]);
  const bool is_access = code == sylvite_trace_load || code == sylvite_trace_store;
  const auto coordinates = std::span(e->operands).subspan(5);
  Value *value = value_of(e[4]);
  Value *event = zeroed_bytes(sizeof(Event)), *point = zeroed_bytes(coordinates.size() * sizeof(int32_t));
  for (size_t d = 0; d < coordinates.size(); d++) {
    store_at_byte(point, d * sizeof(int32_t), value_of(coordinates[d]));
  }
  store_at_byte(event, offsetof(Event, func), value_of(e[0]));
  store_at_byte(event, offsetof(Event, event), value_of(e[1]));
  store_at_byte(event, offsetof(Event, value_index), value_of(e[2]));
  store_at_byte(event, offsetof(Event, parent_id), value_of(e[3]));
  store_at_byte(event, offsetof(Event, dimensions), builder_.getInt32(coordinates.size()));
  if (!coordinates.empty()) {
    store_at_byte(event, offsetof(Event, coordinates), point);
  }
  if (is_access) {
    Value *element = zeroed_bytes(sizeof(int64_t));
    store_at_byte(element, 0, to_memory(value, e.type()));
    store_at_byte(event, offsetof(Event, value), element);
    store_at_byte(event, offsetof(Event, type),
                  builder_.getInt32(static_cast<int>(e.type().code()) | e.type().bits() << 8));
  } else if (code == sylvite_trace_tag) {
    store_at_byte(event, offsetof(Event, trace_tag), value);
  }
  Value *id = call_unchecked("sylvite_rt_trace", builder_.getInt32Ty(), {event});
  return is_access ? value : id;
}

} // namespace sylvite::ir
