// A kernel's ties to the rest of its module: tables in the constant bank, their read counts, and linked functions.
#include "codegen/kernel/kernel_emitter.h"

#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>

#include "gpu/sync/effects.h"
#include "ir/build.h"
#include "runtime/linkage.h"

namespace sylvite::ir {

namespace {

bool has_fixed_indices(const Stmt &body, const ArraySet &tables) {
  bool are_fixed = true;
  for_each_access(body, [&](const MemoryAccess &access) {
    if (tables.contains(access.place->entity->id)) {
      const Expr &index = access.place[0];
      are_fixed = are_fixed && as_int(index.op() == Op::Ramp ? index[0] : index).has_value();
    }
  });
  return are_fixed;
}

/// LLVM folds, splits or drops a variable that it thinks is the module's own.
llvm::GlobalVariable *declare_variable(llvm::Module &module, const std::string &name, int64_t bytes, int alignment,
                                       unsigned space) {
  llvm::Type *type = llvm::ArrayType::get(llvm::Type::getInt8Ty(module.getContext()), bytes);
  auto *variable = new llvm::GlobalVariable(module, type, false, llvm::GlobalValue::ExternalLinkage,
                                            llvm::Constant::getNullValue(type), name, nullptr,
                                            llvm::GlobalValue::NotThreadLocal, space, true);
  variable->setAlignment(llvm::Align(alignment));
  return variable;
}

} // namespace

void KernelModule::declare_tables() {
  constexpr unsigned global_space = 1, constant_space = 4;
  for (const Bank::Slot &slot : bank().slots) {
    const std::string &symbol = slot_symbols_.emplace_back(
        slot.is_pooled ? "sylvite_tables"
                       : concat("table", slot_symbols_.size(), "_", as_identifier(stable_name_(slot.name))));
    if (!module_->getNamedGlobal(symbol)) {
      declare_variable(*module_, symbol, slot.bytes, slot.is_pooled ? 16 : slot.alignment, constant_space);
    }
  }
  if (const auto count = static_cast<int64_t>(bank().counted.size()); count > 0) {
    declare_variable(*module_, runtime::read_counts_symbol, 8 * count, 8, global_space);
  }
}

TablePlace KernelModule::place_of(const Array &array) const {
  const auto found = bank().places.find({pipeline_, array.id});
  return found == bank().places.end() ? TablePlace() : found->second;
}

void KernelEmitter::emit_with_tables(const Stmt &body) {
  // The tables whose place in the bank is settled at the call, and the symbols that they are counted from.
  std::vector<std::pair<Storage *, Value *>> movable;
  ArraySet movable_ids;
  Value *offsets = builder_.getInt32(0);
  for (const ArrayUse &use : parameters_.arrays) {
    const TablePlace place = kernels_.place_of(use);
    Storage &storage = storage_.at(use.array->id);
    Value *symbol = place.slot >= 0 ? module_.getNamedGlobal(kernels_.slot_symbols_[place.slot]) : nullptr;
    if (symbol != nullptr && place.is_at_symbol) {
      storage.base = symbol;
    } else if (symbol != nullptr) {
      Value *offset = builder_.CreatePtrToInt(storage.base, builder_.getInt32Ty());
      offsets = builder_.CreateOr(offsets, offset);
      // This is 0. An address that ptxas knows to be the same for a warp takes a path that is several times slower.
      Value *unknown = builder_.CreateAnd(builder_.CreateIntrinsic(llvm::Intrinsic::nvvm_read_ptx_sreg_tid_x, {}),
                                          builder_.CreateLShr(offset, 31));
      storage.base = builder_.CreatePtrAdd(symbol, builder_.CreateAdd(offset, builder_.CreateShl(unknown, 4)));
      movable.emplace_back(&storage, symbol);
      movable_ids.insert(use.array->id);
    }
    if (place.counter >= 0) {
      storage.read_count = entry_alloca(builder_.getInt64Ty());
      builder_.CreateStore(builder_.getInt64(0), storage.read_count);
    }
  }
  if (movable.empty() || !has_fixed_indices(body, movable_ids)) {
    return emit(body);
  }
  // A table that comes first in the bank is then read as operands, with no loads at all.
  const auto as_placed = [&]() -> Value * { return emit(body), nullptr; };
  const auto at_symbols = [&]() -> Value * {
    std::ranges::for_each(movable, [](const auto &table) { table.first->base = table.second; });
    return as_placed();
  };
  emit_choice(builder_.CreateIsNotNull(offsets), as_placed, at_symbols);
}

void KernelEmitter::add_read_counts() {
  for (const ArrayUse &use : parameters_.arrays) {
    if (const int counter = kernels_.place_of(use).counter; counter >= 0) {
      llvm::Type *type = builder_.getInt64Ty();
      Value *total = builder_.CreateConstGEP1_64(type, module_.getNamedGlobal(runtime::read_counts_symbol), counter);
      builder_.CreateAtomicRMW(llvm::AtomicRMWInst::Add, total,
                               builder_.CreateLoad(type, storage_.at(use.array->id).read_count), llvm::Align(8),
                               llvm::AtomicOrdering::Monotonic, builder_.getContext().getOrInsertSyncScopeID("device"));
    }
  }
}

llvm::Value *KernelEmitter::call_device_function(const Expr &e) {
  const std::string &name = e->entity->name;
  if (kernels_.options_.linked_code.empty()) {
    user_error(stage(), " runs on the GPU, which cannot call the host's C function ", name,
               ". Compute the Func that calls it on the CPU, with compute_root(). If it is a device function, it is ",
               "unresolved: add its code to CompileOptions::linked_code.");
  }
  if (!may_name_device_function(name)) {
    user_error(stage(), " calls ", as_json(name), ", which is not a name that a device function of yours can have.");
  }
  llvm::CallInst *call = call_users_function(e);
  // It is null unless the name is a function's, and of the call's type.
  if (const llvm::Function *function = call->getCalledFunction(); function == nullptr || !function->isDeclaration()) {
    user_error(stage(), " calls the device function ", name, " with other types than an earlier call, or that name is ",
               "already taken.");
  }
  // It may shuffle.
  call->setConvergent();
  return call;
}

} // namespace sylvite::ir
