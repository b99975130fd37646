// A kernel's launch: its checks, its parameters, and a grid in as many pieces as the GPU needs.
#include "codegen/host/host_emitter.h"

#include "ir/build.h"
#include "runtime/entry_points.h"

namespace sylvite::ir {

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

} // namespace sylvite::ir
