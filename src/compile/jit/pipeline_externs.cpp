#include "compile/jit/pipeline_externs.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include "codegen/common/machine.h"
#include "sylvite/func.h"

namespace sylvite {

JITExtern::JITExtern(const Pipeline &stage) : pipeline(std::make_shared<Pipeline>(stage)) {}

JITExtern::JITExtern(const Func &stage) : JITExtern(Pipeline(stage)) {}

} // namespace sylvite

namespace sylvite::ir {

PipelineExtern::PipelineExtern(Pipeline pipeline, const Target &target)
    : callable_(pipeline.compile_to_callable(pipeline.infer_arguments(), target)) {}

int PipelineExtern::run(const PipelineExtern *self, const void **arguments) {
  // Nothing may be thrown through generated code.
  JITUserContext context;
  context.handlers.custom_error = [](JITUserContext *, const char *message) {
    sylvite_default_error(nullptr, message);
  };
  JITUserContext *const first = &context;
  arguments[0] = static_cast<const void *>(&first);
  return self->callable_.call_argv_fast(self->callable_.arguments().size() + 1, arguments);
}

std::string PipelineExtern::object(const std::string &name) const {
  llvm::LLVMContext context;
  const LlvmMachine machine = LlvmMachine::host(callable_.target());
  const std::unique_ptr<llvm::Module> module = machine.new_module(context);
  llvm::IRBuilder<> builder(context);
  llvm::Type *pointer = builder.getPtrTy(), *code = builder.getInt32Ty();

  std::vector<llvm::Type *> signature;
  for (const Argument &argument : callable_.arguments()) {
    const Type type = argument.is_scalar() ? argument.type : Handle();
    signature.push_back(type.is_handle()    ? pointer
                        : type == Float(32) ? builder.getFloatTy()
                        : type == Float(64) ? builder.getDoubleTy()
                                            : builder.getIntNTy(8 * type.bytes()));
  }
  llvm::Function *function = llvm::Function::Create(llvm::FunctionType::get(code, signature, false),
                                                    llvm::Function::ExternalLinkage, name, *module);
  builder.SetInsertPoint(llvm::BasicBlock::Create(context, "", function));
  llvm::Value *addresses = builder.CreateAlloca(llvm::ArrayType::get(pointer, signature.size() + 1));
  for (llvm::Argument &argument : function->args()) {
    llvm::Value *address = &argument;
    if (callable_.arguments()[argument.getArgNo()].is_scalar()) {
      address = builder.CreateAlloca(argument.getType());
      builder.CreateStore(&argument, address);
    }
    builder.CreateStore(address, builder.CreateConstGEP1_32(pointer, addresses, argument.getArgNo() + 1));
  }
  const auto literal = [&](auto *address) {
    return builder.CreateIntToPtr(builder.getInt64(reinterpret_cast<uintptr_t>(address)), pointer);
  };
  builder.CreateRet(builder.CreateCall(llvm::FunctionType::get(code, {pointer, pointer}, false), literal(&run),
                                       {literal(this), addresses}));
  return machine.compile(*module);
}

} // namespace sylvite::ir
