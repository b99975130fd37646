// The host's side of the constant bank: the structures and calls of runtime/linkage.h.
#include "codegen/host/host_emitter.h"

#include <llvm/IR/Module.h>

#include "runtime/linkage.h"

namespace sylvite::ir {

static_assert(static_cast<int>(DeviceCode::Kind::PTX) == sylvite_rt_link_ptx &&
              static_cast<int>(DeviceCode::Kind::Cubin) == sylvite_rt_link_cubin &&
              static_cast<int>(DeviceCode::Kind::Fatbin) == sylvite_rt_link_fatbin &&
              static_cast<int>(DeviceCode::Kind::Object) == sylvite_rt_link_object &&
              static_cast<int>(DeviceCode::Kind::Library) == sylvite_rt_link_library);

llvm::Constant *describe_linkage(llvm::Module &module, HostContext &context, const CodeOptions &options) {
  llvm::IRBuilder<> builder(module.getContext());
  llvm::Constant *null = llvm::ConstantPointerNull::get(builder.getPtrTy());
  auto text = [&](const std::string &contents) { return context.text(module, contents); };
  auto table = [&](const std::vector<llvm::Constant *> &rows) {
    return constant_table(module, rows.empty() ? builder.getPtrTy() : rows[0]->getType(), rows);
  };
  const Bank &bank = options.bank;
  std::vector<llvm::Constant *> inputs, slots, counted;
  for (const DeviceCode &code : options.linked_code) {
    if (code.kind() != DeviceCode::Kind::Bitcode) {
      llvm::Constant *bytes = constant_text(module, code.bytes());
      llvm::cast<llvm::GlobalVariable>(bytes)->setAlignment(llvm::Align(16));
      inputs.push_back(llvm::ConstantStruct::getAnon({text(code.name()), bytes, builder.getInt64(code.bytes().size()),
                                                      builder.getInt64(static_cast<int>(code.kind()))}));
    }
  }
  if (inputs.empty() && bank.slots.empty() && !bank.counts_reads) {
    return null;
  }
  for (const Bank::Slot &slot : bank.slots) {
    slots.push_back(llvm::ConstantStruct::getAnon({text(slot.name), text(context.kernels->slot_symbols()[slots.size()]),
                                                   builder.getInt64(slot.bytes), builder.getInt64(slot.alignment),
                                                   builder.getInt64(slot.is_pooled ? 1 : 0)}));
  }
  counted.reserve(bank.counted.size());
  for (const std::string &name : bank.counted) {
    counted.push_back(constant_text(module, name));
  }
  return table({llvm::ConstantStruct::getAnon(
      {table(inputs), builder.getInt64(inputs.size()), table(slots), builder.getInt64(slots.size()),
       bank.counts_reads ? table(counted) : null, builder.getInt64(counted.size()), text(bank.occupants)})});
}

llvm::Value *HostEmitter::store_words(const std::vector<Value *> &words) {
  llvm::Type *word = builder_.getInt64Ty();
  Value *memory = entry_alloca(llvm::ArrayType::get(word, words.size()));
  for (size_t i = 0; i < words.size(); i++) {
    builder_.CreateStore(words[i], builder_.CreateConstGEP1_64(word, memory, i));
  }
  return memory;
}

bool HostEmitter::is_in_bank(const Array &array) const {
  return host_.kernels != nullptr && host_.kernels->place_of(array).slot >= 0;
}

void HostEmitter::acquire_table(ArrayUse use, Value *descriptor) {
  const Array &array = *use.array;
  Home &home = homes_[array.id];
  home.table = entry_alloca(llvm::ArrayType::get(builder_.getInt64Ty(), sizeof(sylvite_rt_table) / 8));
  Value *is_immutable = builder_.getInt32(host_.kernels->place_of(array).is_immutable ? 1 : 0);
  home.device_address = ask_runtime("sylvite_rt_table_address",
                                    {descriptor, text(array.name), is_immutable, home.table}, builder_.getPtrTy());
  use.device = {};
  acquire(use, descriptor, false);
}

llvm::Value *HostEmitter::describe_temporary_table(Value *bytes) {
  Value *zero = builder_.getInt64(0);
  return store_words({zero, zero, zero, bytes});
}

bool HostEmitter::lock_tables(const std::vector<ArrayUse> &arrays, const std::vector<Value *> &parameters) {
  std::vector<Value *> words;
  for (size_t i = 0; i < arrays.size(); i++) {
    if (const int slot = host_.kernels->place_of(arrays[i]).slot; slot >= 0) {
      const Array &array = *arrays[i].array;
      words.insert(words.end(), {text(array.name), homes_.at(array.id).table, parameters[i], builder_.getInt64(slot)});
    }
  }
  if (!words.empty()) {
    Value *count = builder_.getInt32(words.size() * 8 / sizeof(sylvite_rt_table_use));
    call_runtime("sylvite_rt_lock_tables", {host_.runtime_module, store_words(words), count});
  }
  return !words.empty();
}

} // namespace sylvite::ir
