// Host code that is a function of its own: the body of a parallel loop, and each stage of a long pipeline.
#include "codegen/host/host_emitter.h"
#include "ir/build.h"

namespace sylvite::ir {

llvm::Function *HostEmitter::emit_task(const Uses &uses, Callback<void(HostEmitter &, Value *)> body) {
  llvm::Type *pointer = builder_.getPtrTy(), *integer = builder_.getInt32Ty();
  llvm::Function *function =
      llvm::Function::Create(llvm::FunctionType::get(integer, {pointer, integer, pointer}, false),
                             llvm::Function::InternalLinkage, "pipeline.task", module_);
  HostEmitter task(*function, host_);
  task.is_host_only_ = is_host_only_;

  // The closure is the values one after another, each with room for the widest scalar.
  // A task is over before the next begins, so all share one.
  closure_ = closure_ != nullptr ? closure_ : entry_alloca(builder_.getInt64Ty());
  uint64_t slots = 0;
  auto capture = [&](Value *value) -> Value * {
    if (llvm::isa<llvm::Constant>(value)) {
      return value;
    }
    llvm::Type *type = value->getType(), *slot = builder_.getInt64Ty();
    uint64_t first = std::exchange(slots, slots + llvm::divideCeil(module_.getDataLayout().getTypeAllocSize(type), 8));
    builder_.CreateAlignedStore(value, builder_.CreateConstGEP1_64(slot, closure_, first), llvm::Align(8));
    return task.builder_.CreateAlignedLoad(type, task.builder_.CreateConstGEP1_64(slot, function->getArg(2), first),
                                           llvm::Align(8));
  };
  for (const Expr &value : uses.values) {
    task.bind(value, capture(value_of(value)));
  }
  for (const ArrayUse &use : uses.arrays) {
    uint64_t id = use.array->id;
    task.storage_[id].base = use.host.any() ? capture(storage_.at(id).base) : nullptr;
    task.homes_[id].device_address = use.device.any() ? capture(homes_.at(id).device_address) : nullptr;
    task.homes_[id].table = use.device.any() && homes_.at(id).table ? capture(homes_.at(id).table) : nullptr;
  }
  closure_slots_ = std::max(closure_slots_, slots);
  closure_->setAllocatedType(llvm::ArrayType::get(builder_.getInt64Ty(), closure_slots_));

  body(task, function->getArg(1));
  task.builder_.CreateRet(builder_.getInt32(0));
  return function;
}

void HostEmitter::emit_parallel(const Stmt &s) {
  const For &loop = *s.as<For>();
  Uses uses = find_uses(loop.body);
  std::erase(uses.values, loop.variable);
  for (const ArrayUse &use : uses.arrays) {
    if (use.host.any() && use.device.any() && (use.host.writes || use.device.writes)) {
      user_error(use.array->name, " would have to move between the host and the GPU inside the parallel loop ",
                 loop.variable->entity->name, ", which it is stored outside of. Make that loop serial, or store ",
                 use.array->name, " inside it.");
    }
  }
  Value *extent = value_of(loop.extent);
  if (!is_host_only_) {
    acquire(uses.arrays);
  }

  Analyzer::Scope known = context_.analyzer.enter(s);
  llvm::Function *function = emit_task(uses, [&](HostEmitter &task, Value *index) {
    task.bind(loop.variable, index);
    task.emit(loop.body);
  });
  call_runtime("sylvite_rt_parallel_for", {function, builder_.getInt32(0), extent, closure_});
}

bool HostEmitter::should_outline(const For &loop) const {
  // A loop of constant extent inside others is a small tile, for which a call would cost too much.
  constexpr unsigned most_blocks = 1024;
  const bool is_crowded = function_.getMaxBlockNumber() > most_blocks && !as_int(loop.extent);
  return loop.kind == LoopKind::Serial && loop_depth() == stage_depth_ &&
         (outlines_root_loops_ ? loop_depth() == 0 : is_crowded);
}

void HostEmitter::emit_outlined(const Stmt &s) {
  llvm::Function *function = emit_task(find_uses(s), [&](HostEmitter &task, Value *) {
    task.stack_bytes_ = stack_bytes_;
    task.Emitter::emit(s);
  });
  Value *code = builder_.CreateCall(function, {function_.getArg(0), builder_.getInt32(0), closure_});
  return_if(builder_.CreateIsNotNull(code), [&] { return code; });
}

} // namespace sylvite::ir
