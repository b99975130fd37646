// The statements and expressions for which a GPU has instructions of its own.
#include "codegen/kernel/kernel_emitter.h"

#include <bit>
#include <cmath>
#include <numbers>

#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>

#include "gpu/instructions.h"
#include "ir/build.h"
#include "ir/c_string.h"
#include "tables/older_ptx.h"

namespace sylvite::ir {

namespace id = llvm::Intrinsic;

namespace {

/// Whether `e` divides a converted integer by a constant of modest size, as in `pixel / 255.0f`.
bool scales_an_integer(const Expr &e) {
  const double size = e.op() == Op::Div ? std::abs(as_float(e[1]).value_or(0)) : 0;
  return size >= 0x1p-32 && size <= 0x1p32 && e[0].op() == Op::Cast && e[0][0].type().is_int_or_uint();
}

/// The correctly rounded quotient, by products with the reciprocal. Nothing may underflow.
llvm::Value *divide_exactly(llvm::IRBuilder<> &builder, llvm::Value *dividend, float divisor) {
  const auto number = [&](float value) { return llvm::ConstantFP::get(builder.getFloatTy(), value); };
  const double reciprocal = 1.0 / divisor;
  float high = 1 / divisor;
  if (high == reciprocal) {
    return builder.CreateFMul(dividend, number(high));
  }
  // A reciprocal in two parts is good to 46 bits. No quotient is that near a tie if the divisor has at most 20.
  if (constexpr uint32_t last_four_bits = 0xf; (std::bit_cast<uint32_t>(divisor) & last_four_bits) == 0) {
    // Parts of one sign keep the sign of a zero.
    high = std::abs(high) > std::abs(reciprocal) ? std::nextafter(high, 0.0F) : high;
    llvm::Value *low_product = builder.CreateFMul(dividend, number(static_cast<float>(reciprocal - high)));
    return builder.CreateFMA(dividend, number(high), low_product);
  }
  llvm::Value *estimate = builder.CreateFMul(dividend, number(high));
  return builder.CreateFMA(builder.CreateFMA(estimate, number(-divisor), dividend), number(high), estimate);
}

} // namespace

void KernelEmitter::require(Generation::Feature feature, const char *what) const {
  if (!generation_of(kernels_.capability_).has(feature)) {
    const int oldest = oldest_with(feature).capability;
    user_error("The kernel of ", stage(), " uses ", what, ", which needs sm_", oldest,
               " or later, but the target is sm_", kernels_.capability_, ". Add cuda_capability_", oldest,
               " to the target.");
  }
}

void KernelEmitter::emit_special(const Stmt &s) {
  if (const auto *allocate = s.as<Allocate>()) {
    emit_allocate(*allocate);
  } else if (const auto *barrier = s.as<Barrier>()) {
    emit_barrier(*barrier);
  } else if (const auto *copy = s.as<AsyncCopy>()) {
    emit_async_copy(*copy);
  } else if (const auto *commit = s.as<Commit>()) {
    emit_commit(*commit);
  } else if (const auto *wait = s.as<Wait>()) {
    emit_wait(*wait);
  } else if (const auto *instruction = s.as<Instruction>()) {
    instruction->kind == Instruction::Kind::LeaveLoop ? leave_loop_if(value_of(instruction->operands[0].value))
                                                      : emit_instruction(*instruction);
  } else if (!s.as<RingStep>()) {
    internal_error("the kernel of ", stage(), " holds a statement that a GPU cannot run:\n", s);
  }
}

void KernelEmitter::emit_vector_addition(const Store &store) {
  const Expr &target = store.target;
  const Type type = target.type();
  const int count = type.bytes() * type.lanes() / 4;
  const char *element = type.bits() == 32 ? ".f32" : type.is_bfloat() ? ".bf16x2" : ".f16x2";
  const std::string name = concat("red.relaxed.gpu.global.add", type.bits() == 32 ? "" : ".noftz");
  const Expr &predicate = predicate_of(target);
  emit_if(value_of(predicate.op() == Op::Broadcast ? predicate[0] : slice_lanes(predicate, 0)), [&] {
    llvm::Type *word = type.bits() == 32 ? builder_.getFloatTy() : builder_.getInt32Ty();
    Value *words = builder_.CreateBitCast(value_of(store.value[1]), llvm::FixedVectorType::get(word, count));
    std::vector<Value *> arguments{address_of(target)};
    std::vector<llvm::Type *> types{arguments[0]->getType()};
    std::vector<std::string> operands;
    std::string constraints = "l", one_by_one;
    for (int i = 0; i < count; i++) {
      arguments.push_back(builder_.CreateExtractElement(words, i));
      types.push_back(word);
      constraints += word->isFloatTy() ? ",f" : ",r";
      operands.push_back(concat('$', i + 1));
      one_by_one += concat(name, element, " [$0+", 4 * i, "], $", i + 1, ';');
    }
    const std::string at_once = concat(name, ".v", count, element, " [$0], {", join(operands), "};");
    kernels_.has_vector_atomics_ = kernels_.has_vector_atomics_ || count > 1;
    builder_.CreateCall(llvm::InlineAsm::get(llvm::FunctionType::get(builder_.getVoidTy(), types, false),
                                             count > 1 ? concat(at_once, before_ptx_8_1, one_by_one) : one_by_one,
                                             constraints + ",~{memory}", true),
                        arguments);
  });
}

void KernelEmitter::emit_commit(const Commit &commit) {
  if (commit.queue == AsyncQueue::Copy) {
    require(Generation::AsyncCopies, "asynchronous copies");
    builder_.CreateIntrinsic(id::nvvm_cp_async_commit_group, {});
  } else {
    emit_instruction(
        {commit.queue == AsyncQueue::Matrix ? "wgmma.commit_group.sync.aligned;" : "cp.async.bulk.commit_group;", {}});
  }
}

void KernelEmitter::emit_wait(const Wait &wait) {
  if (wait.queue == AsyncQueue::Copy) {
    require(Generation::AsyncCopies, "asynchronous copies");
    builder_.CreateIntrinsic(id::nvvm_cp_async_wait_group, {builder_.getInt32(wait.pending)});
    return;
  }
  const char *name = wait.queue == AsyncQueue::Matrix ? "wgmma.wait_group.sync.aligned "
                     : wait.ends_writes               ? "cp.async.bulk.wait_group "
                                                      : "cp.async.bulk.wait_group.read ";
  if (!wait.overlapped.empty()) {
    pin_registers(wait.overlapped);
    // ptxas lifts the wait to the top of its basic block. A loop that never repeats starts a new one.
    emit_instruction({"{ .reg .pred none; .reg .b32 layers; again: mov.u32 layers, %nctaid.z; "
                      "setp.eq.u32 none, layers, 0; @none bra.uni again; }",
                      {}});
  }
  emit_instruction({concat(name, wait.pending, ';'), {}});
  // LLVM takes the sums to be ready as soon as wgmma is issued, and would move their readers above the wait.
  pin_registers(wait.registers);
}

void KernelEmitter::pin_registers(const std::vector<ArrayRef> &arrays) {
  for (const ArrayRef &array : arrays) {
    auto storage = storage_.find(array->id);
    for (size_t i = 0; storage != storage_.end() && array->type.bits() == 32 && i < storage->second.elements.size();
         i++) {
      llvm::AllocaInst *sum = storage->second.elements[i];
      llvm::Type *type = sum->getAllocatedType();
      auto *pin = llvm::InlineAsm::get(llvm::FunctionType::get(type, {type}, false), "",
                                       type->isFloatTy() ? "=f,0" : "=r,0", true);
      builder_.CreateStore(builder_.CreateCall(pin, {builder_.CreateLoad(type, sum)}), sum);
    }
  }
}

void KernelEmitter::emit_instruction(const Instruction &instruction) {
  using Role = Instruction::Role;
  kernels_.is_exact_ = kernels_.is_exact_ || instruction.is_for_one_generation;
  auto register_class = [&](llvm::Type *type) {
    return type->isFloatTy() ? "f" : module_.getDataLayout().getTypeSizeInBits(type) == 64 ? "l" : "r";
  };
  std::vector<std::string> constraints;
  std::vector<llvm::AllocaInst *> results;
  std::vector<llvm::Type *> result_types;
  std::vector<Value *> arguments;
  for (const auto &[value, role] : instruction.operands) {
    if (value.op() == Op::Load && (role == Role::Written || role == Role::Updated)) {
      results.push_back(storage_.at(value->entity->id).elements.at(*as_int(value[0])));
      result_types.push_back(results.back()->getAllocatedType());
      constraints.push_back(concat('=', register_class(result_types.back())));
    } else {
      arguments.push_back(value.op() == Op::Address ? address_of(value) : value_of(value));
      constraints.emplace_back(register_class(arguments.back()->getType()));
    }
  }
  for (size_t i = 0; i < results.size(); i++) {
    if (instruction.operands[i].role == Role::Updated) {
      Value *old = builder_.CreateLoad(result_types[i], results[i]);
      // The words of an operand get registers of their own. LLVM would otherwise reuse those that they were copied
      // from, which are written while the last product is still in flight.
      if (instruction.operands[i].value.type() == UInt(32) && is_wgmma_fence(instruction)) {
        auto *type = llvm::FunctionType::get(result_types[i], {result_types[i]}, false);
        old = builder_.CreateCall(llvm::InlineAsm::get(type, "mov.b32 $0, $1;", "=r,r", true), {old});
      }
      arguments.push_back(old);
      constraints.push_back(std::to_string(i));
    }
  }
  constraints.emplace_back("~{memory}");
  std::vector<llvm::Type *> argument_types(arguments.size());
  llvm::transform(arguments, argument_types.begin(), [](Value *argument) { return argument->getType(); });
  llvm::Type *result = results.empty()       ? builder_.getVoidTy()
                       : results.size() == 1 ? result_types[0]
                                             : llvm::StructType::get(builder_.getContext(), result_types);
  llvm::CallInst *call =
      builder_.CreateCall(llvm::InlineAsm::get(llvm::FunctionType::get(result, argument_types, false), instruction.text,
                                               join(constraints, ","), true),
                          arguments);
  call->setConvergent();
  for (unsigned i = 0; i < results.size(); i++) {
    builder_.CreateStore(results.size() == 1 ? call : builder_.CreateExtractValue(call, i), results[i]);
  }
}

void KernelEmitter::emit_barrier(const Barrier &barrier) {
  Value *number = value_of(barrier.number);
  if (barrier.threads == 0) {
    builder_.CreateIntrinsic(id::nvvm_barrier_cta_sync_aligned_all, {number});
  } else {
    builder_.CreateIntrinsic(id::nvvm_barrier_cta_sync_aligned_count, {number, builder_.getInt32(barrier.threads)});
  }
}

void KernelEmitter::emit_async_copy(const AsyncCopy &copy) {
  struct Instruction {
    int bytes;
    id::ID whole, zero_filling;
  };
  // Only 16-byte copies can bypass L1, which staged data would only crowd.
  static constexpr Instruction instructions[] = {
      {4, id::nvvm_cp_async_ca_shared_global_4, id::nvvm_cp_async_ca_shared_global_4_s},
      {8, id::nvvm_cp_async_ca_shared_global_8, id::nvvm_cp_async_ca_shared_global_8_s},
      {16, id::nvvm_cp_async_cg_shared_global_16, id::nvvm_cp_async_cg_shared_global_16_s}};
  require(Generation::AsyncCopies, "asynchronous copies");
  const Instruction *instruction =
      llvm::find_if(instructions, [&](const Instruction &row) { return row.bytes == copy.bytes; });
  internal_check(instruction != std::end(instructions), "an asynchronous copy moves ", copy.bytes, " bytes");
  Value *destination = address_of(copy.destination), *source = address_of(copy.source);
  internal_check(destination->getType() == builder_.getPtrTy(shared_space) &&
                     source->getType() == builder_.getPtrTy(global_space),
                 "an asynchronous copy is not from global to shared memory");
  if (!copy.source_bytes.defined() || is_constant(copy.source_bytes, copy.bytes)) {
    builder_.CreateIntrinsic(instruction->whole, {destination, source});
  } else {
    builder_.CreateIntrinsic(instruction->zero_filling,
                             {destination, source, value_of(cast(Int(32), copy.source_bytes))});
  }
}

llvm::Value *KernelEmitter::compute_float_function(const Expr &e) {
  if (e.type() == Float(32) && is_strict(e) && scales_an_integer(e)) {
    return divide_exactly(builder_, value_of(e[0]), static_cast<float>(*as_float(e[1])));
  }
  if (e.type() != Float(32) || is_strict(e)) {
    return nullptr;
  }
  if (e.op() == Op::Div) {
    // A constant's reciprocal, and the product with it, are each within half an ulp.
    if (std::optional<double> divisor = as_float(e[1]); divisor && std::isnormal(static_cast<float>(1 / *divisor))) {
      return builder_.CreateFMul(value_of(e[0]), llvm::ConstantFP::get(builder_.getFloatTy(), 1 / *divisor));
    }
    Value *dividend = value_of(e[0]);
    return builder_.CreateIntrinsic(id::nvvm_div_full, {dividend, value_of(e[1])});
  }
  auto apply = [&](id::ID instruction, Value *value) {
    return builder_.CreateIntrinsic(builder_.getFloatTy(), instruction, {value});
  };
  auto times = [&](Value *value, double factor) {
    return builder_.CreateFMul(value, llvm::ConstantFP::get(value->getType(), factor));
  };
  switch (static_cast<MathFunction>(e->payload)) {
  case MathFunction::Sqrt:
    return apply(id::nvvm_sqrt_approx_f, value_of(e[0]));
  case MathFunction::FastSin:
    return apply(id::nvvm_sin_approx_f, value_of(e[0]));
  case MathFunction::FastCos:
    return apply(id::nvvm_cos_approx_f, value_of(e[0]));
  case MathFunction::FastExp:
    return apply(id::nvvm_ex2_approx_ftz, times(value_of(e[0]), std::numbers::log2e));
  case MathFunction::FastExp2:
    return apply(id::nvvm_ex2_approx_ftz, value_of(e[0]));
  case MathFunction::FastLog:
    return times(apply(id::nvvm_lg2_approx_f, value_of(e[0])), std::numbers::ln2);
  case MathFunction::FastInverse:
    return apply(id::nvvm_rcp_approx_ftz_f, value_of(e[0]));
  case MathFunction::Rsqrt:
  case MathFunction::FastInverseSqrt:
    return apply(id::nvvm_rsqrt_approx_f, value_of(e[0]));
  case MathFunction::FastTanh: {
    // With this flag it is tanh.approx, which came with PTX 7.0. Only sm_75 is compiled for an older version.
    if (!generation_of(kernels_.capability_).has(Generation::FastTanh)) {
      return nullptr;
    }
    llvm::CallInst *call = apply(id::tanh, value_of(e[0]));
    call->setHasApproxFunc(true);
    return call;
  }
  default:
    return nullptr;
  }
}

llvm::Value *KernelEmitter::compute_special(const Expr &e) {
  switch (e.op()) {
  case Op::String:
    return text(e->entity->name);
  case Op::Print: {
    Value *value = value_of(e[0]);
    emit_print(e);
    return value;
  }
  case Op::Call:
    return call_device_function(e);
  default:
    internal_error(e, " is not a parameter of the kernel of ", stage());
  }
}

llvm::Value *KernelEmitter::text(const std::string &contents) {
  std::string name = concat("text", module_.global_size());
  return builder_.CreateAddrSpaceCast(builder_.CreateGlobalString(as_c_string(contents), name, global_space),
                                      builder_.getPtrTy());
}

void KernelEmitter::emit_print(const Expr &print) {
  Message message = message_of(print->operands, 1);
  if (constexpr size_t limit = 32; message.arguments.size() > limit) {
    user_error("A print() in the kernel of ", stage(), " has ", message.arguments.size(),
               " values, but a GPU prints at most ", limit, " at a time. Use several calls.");
  }
  llvm::Type *slot = builder_.getInt64Ty(), *pointer = builder_.getPtrTy();
  llvm::AllocaInst *slots = entry_alloca(llvm::ArrayType::get(slot, std::max<size_t>(message.arguments.size(), 1)));
  for (size_t i = 0; i < message.arguments.size(); i++) {
    builder_.CreateStore(message.arguments[i], builder_.CreateConstGEP1_64(slot, slots, i));
  }
  builder_.CreateCall(module_.getOrInsertFunction("vprintf", builder_.getInt32Ty(), pointer, pointer),
                      {text(message.format), slots});
}

} // namespace sylvite::ir
