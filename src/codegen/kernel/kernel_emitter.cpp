#include "codegen/kernel/kernel_emitter.h"

#include <llvm/IR/CFG.h>
#include <llvm/IR/ConstantRange.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>

#include "gpu/instructions.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lang/schedule/gpu_sizes.h"

namespace sylvite::ir {

namespace {

constexpr int64_t max_local_bytes = 512 * 1024;

/// Whether the store combines a register with something that it loads from global memory under a guard.
bool accumulates_guarded_load(const Store &store) {
  if (store.target.array()->memory != MemoryType::Register || !store.target.type().is_scalar()) {
    return false;
  }
  bool reads_register = false, is_guarded = false;
  for (const Expr &read : find_all(store.value, Op::Load)) {
    reads_register = reads_register || read.array()->memory == MemoryType::Register;
    is_guarded = is_guarded || (read.array()->memory == MemoryType::Global && !is_true(predicate_of(read)));
  }
  return reads_register && is_guarded;
}

bool has_wgmma(const Stmt &body) {
  return contains(body, [](const Stmt &s) { return is_wgmma_fence(s); });
}

bool is_plain_inner_loop(const For &loop) {
  return !contains(loop.body, [](const Stmt &s) {
    return s.as<For>() != nullptr || s.as<Barrier>() != nullptr || s.as<Wait>() != nullptr ||
           s.as<Instruction>() != nullptr;
  });
}

void keep_rolled(llvm::BranchInst &latch) {
  llvm::LLVMContext &context = latch.getContext();
  llvm::Metadata *hint = llvm::MDNode::get(context, llvm::MDString::get(context, "llvm.loop.unroll.disable"));
  llvm::MDNode *loop_id = llvm::MDNode::getDistinct(context, {nullptr, hint});
  loop_id->replaceOperandWith(0, loop_id);
  latch.setMetadata(llvm::LLVMContext::MD_loop, loop_id);
}

/// LLVM would end the loop on the low half of a 64-bit address. ptxas cannot count such a loop, so it would not unroll
/// it, and each load would wait for the one before. LLVM leaves alone a counter that it cannot see into.
void give_own_counter(llvm::BranchInst &latch, llvm::Value *extent) {
  llvm::BasicBlock *head = latch.getSuccessor(0);
  llvm::Type *type = extent->getType();
  llvm::IRBuilder<> builder(head, head->begin());
  llvm::PHINode *done = builder.CreatePHI(type, 2);
  builder.SetInsertPoint(&latch);
  llvm::CallInst *next = builder.CreateCall(
      llvm::InlineAsm::get(llvm::FunctionType::get(type, {type}, false), "add.s32 $0, $1, 1;", "=r,r", false), done);
  next->setDoesNotAccessMemory();
  for (llvm::BasicBlock *from : llvm::predecessors(head)) {
    done->addIncoming(from == latch.getParent() ? static_cast<llvm::Value *>(next) : builder.getInt32(0), from);
  }
  latch.setCondition(builder.CreateICmpNE(next, extent));
}

} // namespace

llvm::Function &KernelEmitter::declare(KernelModule &kernels, const KernelParameters &parameters) {
  llvm::IRBuilder<> types(kernels.module_->getContext());
  std::vector<llvm::Type *> signature(parameters.arrays.size(), types.getPtrTy(global_space));
  for (const Expr &value : parameters.values) {
    Type type = value.type();
    internal_check(type.is_scalar(), "the kernel parameter ", value->entity ? value->entity->name : "", " is a vector");
    signature.push_back(type == Float(32)   ? types.getFloatTy()
                        : type == Float(64) ? types.getDoubleTy()
                                            : types.getIntNTy(8 * type.bytes()));
  }
  signature.insert(signature.end(), parameters.split_axes.size(), types.getInt32Ty());
  signature.insert(signature.end(), parameters.tensor_maps, types.getPtrTy());
  llvm::Function *function =
      llvm::Function::Create(llvm::FunctionType::get(types.getVoidTy(), signature, false),
                             llvm::Function::ExternalLinkage, kernels.kernels_.back().entry, *kernels.module_);
  function->setCallingConv(llvm::CallingConv::PTX_Kernel);
  function->setConvergent();
  function->setDoesNotThrow();
  return *function;
}

KernelEmitter::KernelEmitter(KernelModule &kernels, const KernelParameters &parameters, EmitContext &context)
    : Emitter(declare(kernels, parameters), context, kernels.machine_.capabilities()), kernels_(kernels),
      parameters_(parameters) {}

void KernelEmitter::emit_kernel(const Stmt &s) {
  const Launch &launch = *s.as<Launch>();
  set_launch_bounds(launch);
  bind_parameters();
  bind_tensor_maps(launch);
  bind_ids(launch);
  Analyzer::Scope known = context_.analyzer.enter(s);
  emit_with_tables(launch.body);
  add_read_counts();
  builder_.CreateRetVoid();
}

/// A loop of products wants every register. LLVM would work out the thread's masks and addresses ahead of time, and
/// keep them alive throughout, unless it cannot tell that the thread's number is still the same.
void KernelEmitter::emit_around_products(const Block &sequence) {
  const auto is_loop_of_products = [](const Stmt &s) { return s.as<For>() != nullptr && has_wgmma(s); };
  const auto masks_by_thread = [&](const Stmt &s) {
    const auto *store = s.as<Store>();
    return store != nullptr && std::ranges::any_of(find_all(store->value, Op::Select), [&](const Expr &mask) {
             return mask.type() == Float(32) && mask[2] == type_min(mask.type()) &&
                    uses_variable(mask[0], thread_in_warpgroup_);
           });
  };
  Value *thread = value_of(thread_in_warpgroup_);
  bool has_waited = false;
  for (const Stmt &step : sequence.stmts) {
    emit(step);
    const bool starts_masks =
        step.as<Wait>() != nullptr && !std::exchange(has_waited, true) &&
        std::ranges::any_of(sequence.stmts, [&](const Stmt &s) { return contains(s, masks_by_thread); });
    if (starts_masks || contains(step, is_loop_of_products)) {
      llvm::FunctionType *type = llvm::FunctionType::get(builder_.getInt32Ty(), false);
      llvm::CallInst *again = builder_.CreateCall(llvm::InlineAsm::get(type, "mov.u32 $0, %tid.x;", "=r", true));
      again->setOnlyAccessesInaccessibleMemory();
      again->addRangeRetAttr(llvm::ConstantRange(llvm::APInt(32, 0), llvm::APInt(32, warpgroup_size)));
      rebind(thread_in_warpgroup_, again);
    }
  }
  if (value_of(thread_in_warpgroup_) != thread) {
    rebind(thread_in_warpgroup_, thread);
  }
}

void KernelEmitter::emit(const Stmt &s) {
  if (thread_in_warpgroup_.defined() && s.defined() && s.as<Block>() != nullptr) {
    return emit_around_products(*s.as<Block>());
  }
  if (const auto *store = s.as<Store>(); store != nullptr && store->atomic && store->target.type().is_vector() &&
                                         atomic_scope(*store->target.array()) != nullptr) {
    emit_vector_addition(*store);
    return end_statement();
  }
  Emitter::emit(s);
  // Each guarded load ends a basic block. LLVM would sink a whole unrolled sum of them to the block that uses it, and
  // so keep every operand alive until then. An empty instruction that takes the sum so far holds each step in place.
  if (const auto *store = s.as<Store>(); store != nullptr && accumulates_guarded_load(*store)) {
    Value *value = to_memory(value_of(store->target), store->target.type());
    end_statement();
    const int bits = std::max(8 * store->target.type().bytes(), 16);
    value = builder_.CreateBitOrPointerCast(value, builder_.getIntNTy(8 * store->target.type().bytes()));
    value = builder_.CreateZExt(value, builder_.getIntNTy(bits));
    llvm::FunctionType *type = llvm::FunctionType::get(builder_.getVoidTy(), {value->getType()}, false);
    llvm::CallInst *use = builder_.CreateCall(llvm::InlineAsm::get(type, "",
                                                                   bits == 16   ? "h"
                                                                   : bits == 32 ? "r"
                                                                                : "l",
                                                                   true),
                                              value);
    use->setOnlyAccessesInaccessibleMemory();
  }
}

void KernelEmitter::set_launch_bounds(const Launch &launch) {
  int64_t threads = kernels_.kernels_.back().threads;
  // The runtime refuses a larger block, and says why. A bound makes sure that any other has the registers to launch.
  if (threads < 1 || threads > most_threads) {
    threads = 1;
    for (const Launch::Axis &axis : launch.threads) {
      threads *= std::clamp<int64_t>(context_.analyzer.range(axis.extent).max.value_or(most_threads), 1, most_threads);
    }
  }
  function_.addFnAttr("nvvm.maxntid", std::to_string(std::min<int64_t>(threads, most_threads)));
  if (launch.max_registers > 0) {
    function_.addFnAttr("nvvm.maxnreg", std::to_string(kernels_.reports_.back().register_limit));
  }
  if (launch.blocks_per_sm > 0) {
    function_.addFnAttr("nvvm.minctasm", std::to_string(launch.blocks_per_sm));
  }
}

void KernelEmitter::bind_parameters() {
  std::unordered_set<uint64_t> written;
  for (const ArrayUse &use : parameters_.arrays) {
    if (use.device.writes) {
      written.insert(context_.in_place.alias_group(*use.array));
    }
  }
  unsigned index = 0;
  for (const ArrayUse &use : parameters_.arrays) {
    kernels_.label_buffer(concat("param ", index), *use.array);
    storage_[use.array->id] = {.base = function_.getArg(index++),
                               .is_invariant = !written.contains(context_.in_place.alias_group(*use.array))};
  }
  for (const Expr &value : parameters_.values) {
    Type type = value.type();
    bind(value, from_memory(builder_.CreateBitOrPointerCast(function_.getArg(index++), memory_type_of(type)), type));
  }
}

void KernelEmitter::bind_tensor_maps(const Launch &launch) {
  llvm::LLVMContext &context = builder_.getContext();
  size_t index = function_.arg_size() - launch.tensor_maps.size();
  for (const TensorMap &map : launch.tensor_maps) {
    llvm::Argument *parameter = function_.getArg(index++);
    parameter->addAttr(
        llvm::Attribute::getWithByValType(context, llvm::ArrayType::get(builder_.getInt8Ty(), tensor_map_bytes)));
    parameter->addAttr(llvm::Attribute::getWithAlignment(context, llvm::Align(tensor_map_alignment)));
    // Without this, taking its address would copy it to local memory, where TMA cannot read it.
    parameter->addAttr(llvm::Attribute::get(context, "nvvm.grid_constant"));
    bind(map.variable, parameter);
  }
}

llvm::Value *KernelEmitter::read_id(llvm::Intrinsic::ID id, const Expr &extent, int64_t limit) {
  int64_t count = std::min(context_.analyzer.range(extent).max.value_or(limit), limit);
  if (count <= 1) {
    return builder_.getInt32(0);
  }
  llvm::CallInst *call = builder_.CreateIntrinsic(id, {});
  call->addRangeRetAttr(llvm::ConstantRange(llvm::APInt(32, 0), llvm::APInt(32, count)));
  return call;
}

void KernelEmitter::bind_ids(const Launch &launch) {
  namespace id = llvm::Intrinsic;
  static constexpr id::ID thread_ids[] = {id::nvvm_read_ptx_sreg_tid_x, id::nvvm_read_ptx_sreg_tid_y,
                                          id::nvvm_read_ptx_sreg_tid_z};
  static constexpr id::ID block_ids[] = {id::nvvm_read_ptx_sreg_ctaid_x, id::nvvm_read_ptx_sreg_ctaid_y,
                                         id::nvvm_read_ptx_sreg_ctaid_z};
  size_t next_parameter = parameters_.arrays.size() + parameters_.values.size();
  if (is_constant(launch.threads[0].extent, warpgroup_size) && has_wgmma(launch.body)) {
    thread_in_warpgroup_ = launch.threads[0].variable;
  }
  for (int axis = 0; axis < 3; axis++) {
    const Launch::Axis &threads = launch.threads[axis], &blocks = launch.blocks[axis];
    Value *block = read_id(block_ids[axis], blocks.extent, axis == 0 ? INT32_MAX : grid_height_limit);
    if (llvm::is_contained(parameters_.split_axes, axis)) {
      block = builder_.CreateAdd(block, function_.getArg(next_parameter++), "", true, true);
    }
    if (blocks.variable.defined()) {
      bind(blocks.variable, block);
    }
    if (threads.variable.defined()) {
      Value *thread = read_id(thread_ids[axis], threads.extent, most_threads);
      // From a shuffle ptxas learns that a warpgroup's number is uniform, and keeps descriptors out of the registers.
      if (axis == 1 && !llvm::isa<llvm::Constant>(thread) && thread_in_warpgroup_.defined()) {
        thread = builder_.CreateIntrinsic(
            id::nvvm_shfl_sync_idx_i32, {builder_.getInt32(~0U), thread, builder_.getInt32(0), builder_.getInt32(31)});
      }
      bind(threads.variable, thread);
    }
  }
}

llvm::Value *KernelEmitter::shared_memory() {
  constexpr const char *name = "shared_memory";
  llvm::GlobalVariable *memory = module_.getNamedGlobal(name);
  if (!memory) {
    memory = new llvm::GlobalVariable(module_, llvm::ArrayType::get(builder_.getInt8Ty(), 0), false,
                                      llvm::GlobalValue::ExternalLinkage, nullptr, name, nullptr,
                                      llvm::GlobalValue::NotThreadLocal, shared_space);
    memory->setAlignment(llvm::Align(1024));
  }
  return memory;
}

void KernelEmitter::emit_allocate(const Allocate &allocate) {
  const Array &array = *allocate.array;
  llvm::Type *element = memory_type_of(array.type);
  ConstantRange count = context_.analyzer.range(element_count(allocate.layout));
  int64_t elements = std::clamp<int64_t>(count.max.value_or(0), 0, INT32_MAX);
  int64_t bytes = elements * array.type.bytes(), bytes_outside = local_bytes_;
  Storage storage;
  if (is_shared(array.memory)) {
    internal_check(allocate.offset.defined(), array.name, " has no place in shared memory");
    storage.base = builder_.CreatePtrAdd(shared_memory(), value_of(cast(Int(32), allocate.offset)));
    if (std::optional<int64_t> offset = as_int(allocate.offset); offset && count.min == count.max && bytes > 0) {
      kernels_.label_buffer(concat("shared ", *offset, " ", bytes), array);
    }
  } else if (array.memory != MemoryType::Stack && array.memory != MemoryType::Register) {
    internal_error(array.name, " is allocated in ", array.memory, " inside a kernel");
  } else if (!count.max) {
    user_error(array.name, " is stored in a GPU thread's own memory, but its size has no constant bound. Try ",
               array.name, ".bound_extent(), or compute it at a block loop or at the root.");
  } else if (local_bytes_ += bytes; local_bytes_ > max_local_bytes) {
    user_error(array.name, " brings the memory of each GPU thread of ", stage(), " to ", local_bytes_,
               " bytes, but the limit is ", max_local_bytes, ". Compute it at an inner loop or at the root.");
  } else if (array.memory == MemoryType::Stack) {
    llvm::AllocaInst *memory = entry_alloca(llvm::ArrayType::get(element, std::max<int64_t>(elements, 1)));
    memory->setAlignment(llvm::Align(std::max(16, allocate.layout.alignment)));
    storage.base = memory;
  } else {
    // A variable for each element, which mem2reg promotes however many there are. Starting them off here keeps old
    // values from staying live around the enclosing loops.
    for (int64_t i = 0; i < std::max<int64_t>(elements, 1); i++) {
      storage.elements.push_back(entry_alloca(element));
      builder_.CreateStore(llvm::Constant::getNullValue(element), storage.elements.back());
    }
  }
  end_statement();
  storage_[array.id] = std::move(storage);
  emit(allocate.body);
  storage_.erase(array.id);
  local_bytes_ = bytes_outside;
}

void KernelEmitter::guide_unrolling(const For &loop, Value *extent, llvm::BranchInst &latch) {
  if (is_plain_inner_loop(loop)) {
    give_own_counter(latch, extent);
  } else {
    keep_rolled(latch);
  }
}

const char *KernelEmitter::atomic_scope(const Array &array) {
  if (is_shared(array.memory)) {
    return "block";
  }
  return llvm::isa_and_present<llvm::Argument>(storage_.at(array.id).base) ? "device" : nullptr;
}

} // namespace sylvite::ir
