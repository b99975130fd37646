#include "codegen/host_emitter.h"

#include <llvm/IR/Module.h>

#include "codegen/expansions.h"
#include "ir/build.h"
#include "ir/c_string.h"
#include "ir/intrinsics.h"
#include "runtime/entry_points.h"

namespace sylvite::ir {

llvm::Constant *constant_text(llvm::Module &module, const std::string &contents) {
  return llvm::IRBuilder<>(module.getContext()).CreateGlobalString(contents, "", 0, &module);
}

llvm::Constant *HostContext::text(llvm::Module &host_module, const std::string &contents) {
  llvm::Constant *&known = texts[contents];
  if (!known && imported_texts && has_generated_name(contents)) {
    known = host_module.getOrInsertGlobal(text_symbol(imported_texts->size()),
                                          llvm::Type::getInt8Ty(host_module.getContext()));
    imported_texts->push_back(as_c_string(contents));
  } else if (!known) {
    known = constant_text(host_module, as_c_string(contents));
  }
  return known;
}

HostEmitter::HostEmitter(llvm::Function &function, HostContext &context)
    : Emitter(function, context, context.capabilities), host_(context) {
  function.setDoesNotThrow();
}

llvm::CallInst *HostEmitter::call_unchecked(const char *name, llvm::Type *result, std::vector<Value *> arguments,
                                            size_t fixed_arguments) {
  arguments.insert(arguments.begin(), function_.getArg(0));
  std::vector<llvm::Type *> signature;
  for (size_t i = 0; i < arguments.size() && i <= fixed_arguments; i++) {
    signature.push_back(arguments[i]->getType());
  }
  llvm::FunctionType *type = llvm::FunctionType::get(result, signature, fixed_arguments != SIZE_MAX);
  return builder_.CreateCall(module_.getOrInsertFunction(name, type), arguments);
}

void HostEmitter::return_if(Value *condition, Callback<Value *()> code) {
  emit_if(condition, [&] {
    builder_.CreateRet(code());
    builder_.SetInsertPoint(new_block()); // Never reached.
  });
}

void HostEmitter::call_runtime(const char *name, std::vector<Value *> arguments) {
  Value *code = call_unchecked(name, builder_.getInt32Ty(), std::move(arguments));
  return_if(builder_.CreateIsNotNull(code), [&] { return code; });
}

llvm::Value *HostEmitter::ask_runtime(const char *name, std::vector<Value *> arguments, llvm::Type *result) {
  Value *answer = entry_alloca(result);
  arguments.push_back(answer);
  call_runtime(name, std::move(arguments));
  return builder_.CreateLoad(result, answer);
}

void HostEmitter::fail_unless(const Expr &condition, int code, const std::vector<Expr> &parts, size_t first_part) {
  return_if(builder_.CreateNot(value_of(condition)), [&]() -> Value * {
    Message message = message_of(parts, first_part);
    message.arguments.insert(message.arguments.begin(), {builder_.getInt32(code), text(message.format)});
    llvm::CallInst *call = call_unchecked("sylvite_rt_fail", builder_.getInt32Ty(), std::move(message.arguments), 2);
    call->addFnAttr(llvm::Attribute::Cold);
    return call;
  });
}

void HostEmitter::emit_special(const Stmt &s) {
  const auto *loop = s.as<For>();
  if (const auto *allocate = s.as<Allocate>()) {
    emit_allocate(*allocate);
  } else if (const auto *assertion = s.as<Assert>()) {
    fail_unless(assertion->condition, assertion->code, assertion->message);
  } else if (s.as<Launch>()) {
    emit_launch(s);
  } else if (loop && loop->kind == LoopKind::Parallel) {
    emit_parallel(s);
  } else {
    internal_error("the host cannot run this statement:\n", s);
  }
}

void HostEmitter::emit_launch_checks(const Launch &launch, const std::vector<ArrayUse> &uses) {
  // Asking for an output's address gives up its old contents, so that comes after every check that it can.
  std::vector<Stmt> checks = {launch.checks}, later;
  if (const auto *sequence = launch.checks.as<Block>()) {
    checks = sequence->stmts;
  }
  auto run = [&](const Stmt &check, const std::vector<ArrayUse> &checked) {
    auto swap_addresses = [&] {
      for (const ArrayUse &use : checked) {
        if (use.device.any()) {
          std::swap(storage_[use.array->id].base, homes_.at(use.array->id).device_address);
        }
      }
    };
    swap_addresses();
    bool was_host_only = std::exchange(is_host_only_, true);
    emit(check);
    is_host_only_ = was_host_only;
    swap_addresses();
  };
  for (const Stmt &check : checks) {
    std::vector<ArrayUse> checked = find_check_uses(check).arrays;
    if (llvm::any_of(checked, [&](const ArrayUse &use) { return homes_.at(use.array->id).descriptor; })) {
      later.push_back(check);
    } else {
      run(check, checked);
    }
  }
  acquire(uses);
  Stmt rest = block(std::move(later));
  run(rest, find_check_uses(rest).arrays);
}

llvm::Value *HostEmitter::encode_tensor_map(const TensorMap &map) {
  const Array &array = *map.base.array();
  std::vector<uint32_t> box(map.box.begin(), map.box.end());
  box.resize(std::size(sylvite_rt_tensor_tile{}.box));
  llvm::Constant *tile = llvm::ConstantStruct::getAnon(
      {host_.text(module_, array.name), builder_.getInt32(array.type.bytes()), builder_.getInt32(map.box.size()),
       builder_.getInt32(map.swizzle_bytes), llvm::ConstantDataArray::get(builder_.getContext(), box)});
  llvm::Type *wide = builder_.getInt64Ty();
  auto list = [&](const std::vector<Expr> &values) {
    Value *memory = entry_alloca(llvm::ArrayType::get(wide, values.size()));
    for (size_t d = 0; d < values.size(); d++) {
      builder_.CreateStore(value_of(cast(Int(64), values[d])), builder_.CreateConstGEP1_64(wide, memory, d));
    }
    return memory;
  };
  Value *start = builder_.CreateAdd(builder_.CreateBitOrPointerCast(homes_.at(array.id).device_address, wide),
                                    value_of(cast(Int(64), map.base[0]) * array.type.bytes()));
  llvm::AllocaInst *encoded = entry_alloca(llvm::ArrayType::get(builder_.getInt8Ty(), tensor_map_bytes));
  encoded->setAlignment(llvm::Align(tensor_map_alignment));
  Value *extents = list(map.extents);
  call_runtime("sylvite_rt_encode_tensor_map",
               {encoded, constant_table(module_, tile->getType(), {tile}), start, extents, list(map.strides)});
  return encoded;
}

void HostEmitter::emit_launch(const Stmt &s) {
  const Launch &launch = *s.as<Launch>();
  internal_check(host_.kernels, "there is a kernel, but no CUDA in the target");
  emit_launch_checks(launch, find_uses(s).arrays);
  const auto [index, parameters] = host_.kernels->add(s, context_);

  std::vector<Value *> slots;
  auto pass = [&](Value *value) {
    slots.push_back(entry_alloca(value->getType()));
    builder_.CreateStore(value, slots.back());
    return slots.back();
  };
  for (const ArrayUse &use : parameters.arrays) {
    pass(homes_.at(use.array->id).device_address);
  }
  for (const Expr &value : parameters.values) {
    pass(to_memory(value_of(value), value.type()));
  }
  std::array<Value *, 3> first_block{}, grid{};
  for (int axis : parameters.split_axes) {
    first_block[axis] = pass(builder_.getInt32(0));
  }
  for (const TensorMap &map : launch.tensor_maps) {
    slots.push_back(encode_tensor_map(map));
  }
  llvm::Type *pointer = builder_.getPtrTy();
  Value *table = entry_alloca(llvm::ArrayType::get(pointer, std::max<size_t>(slots.size(), 1)));
  for (size_t i = 0; i < slots.size(); i++) {
    builder_.CreateStore(slots[i], builder_.CreateConstGEP1_64(pointer, table, i));
  }

  auto wide = [&](const Expr &e) { return value_of(cast(Int(64), e)); };
  auto for_each_piece = [&](int axis, Callback<void()> body) {
    Value *extent = grid[axis] = wide(launch.blocks[axis].extent);
    if (!first_block[axis]) {
      body();
      return;
    }
    Value *limit = builder_.getInt64(grid_height_limit);
    Value *pieces = builder_.CreateSDiv(builder_.CreateAdd(extent, builder_.getInt64(grid_height_limit - 1)), limit);
    emit_loop(pieces, [&](Value *piece) {
      Value *first = builder_.CreateMul(piece, limit);
      builder_.CreateStore(builder_.CreateTrunc(first, builder_.getInt32Ty()), first_block[axis]);
      grid[axis] = builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, builder_.CreateSub(extent, first), limit);
      body();
    });
  };
  Value *kernel = builder_.getInt32(index);
  const bool has_tables = lock_tables(parameters.arrays, slots);
  for_each_piece(2, [&] {
    for_each_piece(1, [&] {
      call_runtime("sylvite_rt_launch", {host_.runtime_module, kernel, wide(launch.blocks[0].extent), grid[1], grid[2],
                                         wide(launch.threads[0].extent), wide(launch.threads[1].extent),
                                         wide(launch.threads[2].extent), wide(launch.shared_bytes), table});
    });
  });
  if (has_tables) {
    call_runtime("sylvite_rt_unlock_tables", {host_.runtime_module});
  }
}

llvm::Value *HostEmitter::compute_float_function(const Expr &e) {
  Expr polynomial = e.op() == Op::Math && !is_strict(e) ? as_polynomial(e) : Expr();
  return polynomial.defined() ? value_of(polynomial) : nullptr;
}

llvm::Value *HostEmitter::compute_special(const Expr &e) {
  internal_check(e.type().is_scalar(), "a call is a vector");
  switch (e.op()) {
  case Op::String:
    return text(e->entity->name);
  case Op::Builtin:
    return ask_runtime("sylvite_rt_sm_count", {}, builder_.getInt32Ty());
  case Op::Print: {
    Value *value = value_of(e[0]);
    Message message = message_of(e->operands, 1);
    message.arguments.insert(message.arguments.begin(), text(message.format));
    call_unchecked("sylvite_rt_print", builder_.getVoidTy(), std::move(message.arguments), 1);
    return value;
  }
  case Op::Require:
    fail_unless(e[0], sylvite_error_code_requirement_failed, e->operands, 2);
    return value_of(e[1]);
  default:
    return intrinsic_of(e) ? compute_intrinsic(e) : call_extern(e);
  }
}

llvm::Value *HostEmitter::call_extern(const Expr &e) {
  const std::string &name = e->entity->name;
  if (!may_name_c_function(name)) {
    user_error("The pipeline calls ", as_json(name), ", which is not a name that a C function of yours can have.");
  }
  std::vector<Value *> arguments;
  std::vector<llvm::Type *> signature;
  for (const Expr &operand : e->operands) {
    arguments.push_back(value_of(operand));
    signature.push_back(arguments.back()->getType());
  }
  llvm::FunctionType *type = llvm::FunctionType::get(type_of(e.type()), signature, false);
  llvm::CallInst *call = builder_.CreateCall(module_.getOrInsertFunction(name, type), arguments);
  return marked_as_extern(call, e);
}

} // namespace sylvite::ir
