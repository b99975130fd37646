#include "compile/aot/c_functions.h"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Linker/Linker.h>

#include "codegen/common/machine.h"
#include "ir/c_string.h"
#include "ir/support.h"
#include "runtime/call/ahead_of_time.h"

namespace sylvite::ir {

namespace {

using llvm::Constant;
using llvm::Value;

/// The bits of sylvite_rt_target::instruction_sets.
uint32_t instruction_sets_of(const Target &target) {
  const std::string features = LlvmMachine::host(target).features() + ",";
  uint32_t needed = 0;
  int bit = 0;
#define SYLVITE_NEED(name) needed |= (features.find("+" name ",") != std::string::npos ? 1U : 0U) << bit++;
  SYLVITE_INSTRUCTION_SETS(SYLVITE_NEED)
  return needed;
}

/// The bytes from a buffer's lowest element to its highest, with zeros in the gaps.
std::string contents_of(const Buffer<> &buffer) {
  const sylvite_buffer_t &descriptor = *buffer.raw_buffer();
  if (descriptor.number_of_elements() == 0) {
    return {'\0'};
  }
  if (descriptor.is_bounds_query()) {
    user_error("The Buffer ", buffer.name(),
               " has no memory, so it cannot be built into the library. Fill it, or list it among the arguments.");
  }
  std::string bytes(descriptor.size_in_bytes(), '\0');
  char *origin = bytes.data() - descriptor.begin_offset() * descriptor.type.bytes();
  Runtime::Buffer<>(descriptor.type, origin, descriptor.dimensions, descriptor.dim).copy_from(*buffer.get());
  return bytes;
}

class CFunctions {
public:
  CFunctions(llvm::Module &module, const Signature &signature, const std::vector<CompiledVariant> &variants)
      : module_(module), signature_(signature), variants_(variants), builder_(module.getContext()),
        pointer_(builder_.getPtrTy()), integer_(builder_.getInt32Ty()) {}

  void emit() {
    emit_dispatcher();
    emit_typed(signature_.name, false);
    emit_typed(signature_.name + "_with_context", true);
    emit_argv();
    emit_metadata();
    emit_module();
  }

private:
  llvm::Function *begin_function(const std::string &name, llvm::Type *result, llvm::ArrayRef<llvm::Type *> parameters) {
    if (module_.getNamedValue(name)) {
      user_error("The library would define ", name, ", a C function that its pipeline calls. Give it another name.");
    }
    llvm::Function *function = llvm::Function::Create(llvm::FunctionType::get(result, parameters, false),
                                                      llvm::Function::ExternalLinkage, name, module_);
    function->setDoesNotThrow();
    builder_.SetInsertPoint(new_block(function));
    return function;
  }

  llvm::BasicBlock *new_block(llvm::Function *function) {
    return llvm::BasicBlock::Create(module_.getContext(), "", function);
  }

  llvm::GlobalVariable *global(Constant *value, bool is_constant = true) {
    return new llvm::GlobalVariable(module_, value->getType(), is_constant, llvm::GlobalValue::PrivateLinkage, value);
  }
  Constant *text(const std::string &contents) {
    return builder_.CreateGlobalString(as_c_string(contents), "", 0, &module_);
  }
  Constant *number(int64_t value) { return builder_.getInt32(static_cast<uint32_t>(value)); }
  static Constant *record(llvm::ArrayRef<Constant *> fields) { return llvm::ConstantStruct::getAnon(fields); }
  Constant *table(const std::vector<Constant *> &rows) {
    llvm::Type *row = rows.empty() ? integer_ : rows[0]->getType();
    return global(llvm::ConstantArray::get(llvm::ArrayType::get(row, rows.size()), rows));
  }
  Constant *null() { return llvm::ConstantPointerNull::get(builder_.getPtrTy()); }
  Value *slot(Value *pointers, size_t index) { return builder_.CreateConstGEP1_64(pointer_, pointers, index); }
  Value *pointer_array(size_t count) { return builder_.CreateAlloca(llvm::ArrayType::get(pointer_, count)); }

  /// Returns the runtime's error, if it gives one.
  void call_runtime(const char *name, const std::vector<Value *> &arguments) {
    std::vector<llvm::Type *> types;
    types.reserve(arguments.size());
    for (const Value *argument : arguments) {
      types.push_back(argument->getType());
    }
    Value *code = builder_.CreateCall(
        module_.getOrInsertFunction(name, llvm::FunctionType::get(integer_, types, false)), arguments);
    llvm::Function *function = builder_.GetInsertBlock()->getParent();
    llvm::BasicBlock *failed = new_block(function), *succeeded = new_block(function);
    builder_.CreateCondBr(builder_.CreateIsNotNull(code), failed, succeeded);
    builder_.SetInsertPoint(failed);
    builder_.CreateRet(code);
    builder_.SetInsertPoint(succeeded);
  }

  /// A sylvite_rt_embedded. Variants share the bytes of equal buffers.
  Constant *embed(const Buffer<> &buffer) {
    const sylvite_buffer_t &descriptor = *buffer.raw_buffer();
    Constant *bytes = llvm::ConstantDataArray::getString(module_.getContext(), contents_of(buffer), false);
    llvm::GlobalVariable *&data = embedded_bytes_[bytes];
    if (!data) {
      data = global(bytes);
      data->setAlignment(llvm::Align(64));
    }
    Constant *offset = builder_.getInt64(-descriptor.begin_offset() * descriptor.type.bytes());
    std::vector<Constant *> shape;
    for (const sylvite_dimension_t &dimension : llvm::ArrayRef(descriptor.dim, descriptor.dimensions)) {
      shape.push_back(record({number(dimension.min), number(dimension.extent), number(dimension.stride), number(0)}));
    }
    return global(
        record({llvm::ConstantExpr::getGetElementPtr(builder_.getInt8Ty(), data, offset), table(shape),
                number(descriptor.type.code), number(descriptor.type.bits), number(descriptor.dimensions), null()}),
        false);
  }

  void emit_call(const CompiledVariant &variant, Value *context, Value *given, Value *arguments) {
    const Snapshot &source = variant.source;
    std::vector<bool> is_given(source.buffers.size() + source.scalars.size());
    for (size_t i = 0; i < source.signature.size(); i++) {
      const auto [is_buffer, index] = source.signature[i];
      const size_t place = is_buffer ? index : source.buffers.size() + index;
      builder_.CreateStore(builder_.CreateLoad(pointer_, slot(given, i)), slot(arguments, place));
      is_given[place] = true;
    }
    for (size_t i = 0; i < source.buffers.size(); i++) {
      if (!is_given[i]) {
        call_runtime("sylvite_rt_embedded_buffer", {context, embed(source.buffers[i]->buffer), slot(arguments, i)});
      }
    }
    builder_.CreateRet(builder_.CreateCall(module_.getFunction(variant.code.entry_symbol), {context, arguments}));
  }

  /// Takes a context and the signature's arguments as an array, and runs the variant for this machine.
  void emit_dispatcher() {
    dispatcher_ = begin_function(signature_.name + ".dispatch", integer_, {pointer_, pointer_});
    dispatcher_->setLinkage(llvm::Function::InternalLinkage);
    std::vector<Constant *> targets;
    size_t most_arguments = 0;
    for (const auto &[target, source, code] : variants_) {
      const int capability = code.kernels.empty() ? 0 : target.get_cuda_capability_lower_bound();
      targets.push_back(record({text(target.to_string()), number(instruction_sets_of(target)), number(capability),
                                number(code.is_for_one_generation ? 1 : 0)}));
      most_arguments = std::max(most_arguments, source.buffers.size() + source.scalars.size());
    }
    Value *context = dispatcher_->getArg(0), *arguments = pointer_array(most_arguments);
    Value *chosen = builder_.CreateAlloca(integer_);
    targets_ = table(targets);
    call_runtime("sylvite_rt_choose_target",
                 {context, text(signature_.name), targets_, builder_.getInt32(targets.size()), chosen});
    llvm::SwitchInst *choice = builder_.CreateSwitch(builder_.CreateLoad(integer_, chosen), new_block(dispatcher_));
    for (size_t i = 0; i < variants_.size(); i++) {
      builder_.SetInsertPoint(i == 0 ? choice->getDefaultDest() : new_block(dispatcher_));
      choice->addCase(builder_.getInt32(i), builder_.GetInsertBlock());
      emit_call(variants_[i], context, dispatcher_->getArg(1), arguments);
    }
  }

  Value *context_for(Value *user_context) {
    Value *context = pointer_array(sizeof(sylvite_context_t) / sizeof(void *));
    builder_.CreateCall(module_.getOrInsertFunction("sylvite_init_context", builder_.getVoidTy(), pointer_, pointer_),
                        {context, user_context});
    return context;
  }

  /// As the header passes it: a bool as a byte, and a 16-bit float as its bits.
  llvm::Type *c_type(const Argument &argument) {
    const Type type = argument.type;
    if (argument.is_buffer() || type.is_handle()) {
      return pointer_;
    }
    if (type.is_float() && type.bits() > 16) {
      return type.bits() == 32 ? builder_.getFloatTy() : builder_.getDoubleTy();
    }
    return builder_.getIntNTy(8 * type.bytes());
  }

  void emit_typed(const std::string &name, bool takes_context) {
    const std::vector<Argument> &arguments = signature_.arguments;
    const size_t first = takes_context || signature_.has_user_context ? 1 : 0;
    std::vector<llvm::Type *> types(first, pointer_);
    for (const Argument &argument : arguments) {
      types.push_back(c_type(argument));
    }
    llvm::Function *function = begin_function(name, integer_, types);
    Value *given = pointer_array(arguments.size());
    for (size_t i = 0; i < arguments.size(); i++) {
      Value *value = function->getArg(first + i);
      if (arguments[i].is_scalar()) {
        Value *address = builder_.CreateAlloca(value->getType());
        builder_.CreateStore(value, address);
        value = address;
      }
      builder_.CreateStore(value, slot(given, i));
    }
    Value *context = first == 0 ? null() : takes_context ? function->getArg(0) : context_for(function->getArg(0));
    builder_.CreateRet(builder_.CreateCall(dispatcher_, {context, given}));
  }

  void emit_argv() {
    Value *given = begin_function(signature_.name + "_argv", integer_, {pointer_})->getArg(0), *context = null();
    if (signature_.has_user_context) {
      context = context_for(builder_.CreateLoad(pointer_, builder_.CreateLoad(pointer_, given)));
      given = slot(given, 1);
    }
    builder_.CreateRet(builder_.CreateCall(dispatcher_, {context, given}));
  }

  void emit_metadata() {
    begin_function(signature_.name + "_metadata", pointer_, {});
    std::vector<Argument> arguments = signature_.arguments;
    if (signature_.has_user_context) {
      arguments.emplace(arguments.begin(), "__user_context", Argument::InputScalar, Handle(), 0);
    }
    std::vector<Constant *> rows;
    rows.reserve(arguments.size());
    for (const Argument &argument : arguments) {
      const sylvite_type_t type = argument.type;
      rows.push_back(
          record({text(argument.name), number(argument.kind), number(argument.dimensions), number(type.as_u32())}));
    }
    std::vector<std::string> targets;
    targets.reserve(variants_.size());
    for (const CompiledVariant &variant : variants_) {
      targets.push_back(variant.target.to_string());
    }
    builder_.CreateRet(global(record(
        {number(1), builder_.getInt32(rows.size()), table(rows), text(join(targets, ",")), text(signature_.name)})));
  }

  void emit_module() {
    begin_function(signature_.name + "_module", pointer_, {});
    std::vector<Constant *> modules;
    modules.reserve(variants_.size() + 1);
    for (const CompiledVariant &variant : variants_) {
      modules.push_back(variant.code.kernels.empty() ? null() : module_.getNamedGlobal(variant.code.module_symbol));
    }
    // A failure leaves this last one chosen.
    modules.push_back(null());
    Value *chosen = builder_.CreateAlloca(integer_), *count = builder_.getInt32(variants_.size());
    builder_.CreateStore(count, chosen);
    builder_.CreateCall(module_.getFunction("sylvite_rt_choose_target"),
                        {null(), text(signature_.name), targets_, count, chosen});
    builder_.CreateRet(builder_.CreateLoad(
        pointer_, builder_.CreateGEP(pointer_, table(modules), builder_.CreateLoad(integer_, chosen))));
  }

  llvm::Module &module_;
  const Signature &signature_;
  const std::vector<CompiledVariant> &variants_;
  llvm::IRBuilder<> builder_;
  llvm::Type *pointer_, *integer_;
  llvm::Function *dispatcher_ = nullptr;
  Constant *targets_ = nullptr;
  std::map<Constant *, llvm::GlobalVariable *> embedded_bytes_;
};

void link_in(llvm::Module &module, const Code &code) {
  auto part = llvm::parseBitcodeFile(llvm::MemoryBufferRef(code.bitcode, code.entry_symbol), module.getContext());
  if (!part) {
    internal_error("LLVM cannot read its own bitcode: ", llvm::toString(part.takeError()));
  }
  internal_check(!llvm::Linker::linkModules(module, std::move(*part)), "LLVM cannot link ", code.entry_symbol);
  // What one library defines for itself must not meet another's.
  for (llvm::GlobalObject &symbol : module.global_objects()) {
    if (!symbol.isDeclaration() && symbol.hasExternalLinkage()) {
      symbol.setLinkage(llvm::GlobalValue::InternalLinkage);
    }
  }
}

} // namespace

std::string link_c_functions(const Signature &signature, const std::vector<CompiledVariant> &variants,
                             bool as_assembly) {
  std::string result;
  run_on_large_stack([&] {
    // The variants' functions name their own instruction sets. Those around them must run on any processor.
    const Target &first = variants[0].target;
    const LlvmMachine machine = LlvmMachine::host(Target(first.os, first.arch, first.bits));
    llvm::LLVMContext context;
    const std::unique_ptr<llvm::Module> module = machine.new_module(context);
    for (const CompiledVariant &variant : variants) {
      link_in(*module, variant.code);
    }
    CFunctions(*module, signature, variants).emit();
    result = machine.compile(*module, as_assembly);
  });
  return result;
}

} // namespace sylvite::ir
