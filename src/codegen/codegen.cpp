#include "codegen/codegen.h"

#include <llvm/IR/Module.h>

#include "codegen/host_emitter.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// The layout of a `sylvite_rt_module`.
llvm::StructType *runtime_module_type(llvm::LLVMContext &context) {
  llvm::Type *pointer = llvm::PointerType::getUnqual(context), *integer = llvm::Type::getInt32Ty(context);
  return llvm::StructType::get(pointer, pointer, integer, integer, pointer);
}

llvm::Constant *describe_kernels(llvm::Module &module, HostContext &context, const std::string &ptx) {
  llvm::IRBuilder<> builder(module.getContext());
  llvm::Constant *version =
      llvm::ConstantStruct::getAnon({context.text(module, ptx), builder.getInt32(context.kernels->capability()),
                                     builder.getInt32(context.kernels->is_exact())});
  std::vector<llvm::Constant *> kernels;
  for (const KernelInfo &kernel : context.kernels->kernels()) {
    std::string summary =
        kernel.resource_summary.empty() ? "It computes " + kernel.stage + "." : kernel.resource_summary;
    kernels.push_back(
        llvm::ConstantStruct::getAnon({context.text(module, kernel.entry), context.text(module, summary)}));
  }
  llvm::Type *kernel_type = llvm::StructType::get(builder.getPtrTy(), builder.getPtrTy());
  return llvm::ConstantStruct::get(
      runtime_module_type(module.getContext()), constant_table(module, version->getType(), {version}),
      constant_table(module, kernel_type, kernels), builder.getInt32(1), builder.getInt32(kernels.size()),
      llvm::ConstantPointerNull::get(builder.getPtrTy()));
}

} // namespace

Code generate_code(const Module &module, const CodeOptions &options) {
  llvm::LLVMContext llvm_context;
  llvm_context.setDiscardValueNames(true);
  Machine machine = Machine::host(module.target);
  std::unique_ptr<llvm::Module> host_module = machine.new_module(llvm_context);
  HostContext context{
      {{}, InPlace(module.program), module.target.has_feature(Target::StrictFloat)}, module, machine.capabilities()};

  Code code;
  code.entry_symbol = options.entry_symbol;
  std::optional<KernelModule> kernels;
  if (module.target.has_feature(Target::CUDA) && contains(module.body, StmtKind::Launch)) {
    code.module_symbol = options.entry_symbol + "_kernels";
    context.kernels = &kernels.emplace(llvm_context, module.target.get_cuda_capability_lower_bound());
    context.runtime_module = new llvm::GlobalVariable(*host_module, runtime_module_type(llvm_context), false,
                                                      llvm::GlobalValue::ExternalLinkage, nullptr, code.module_symbol);
  }
  HostEmitter::emit_entry_point(*host_module, options.entry_symbol, context);
  if (kernels) {
    code.ptx = kernels->compile_to_ptx();
    code.kernels = kernels->kernels();
    code.is_for_one_generation = kernels->is_exact();
    context.runtime_module->setInitializer(describe_kernels(*host_module, context, code.ptx));
  }
  if (options.make_bitcode) {
    code.bitcode = machine.as_bitcode(*host_module);
  } else if (options.make_object) {
    code.object = machine.compile(*host_module);
  }
  return code;
}

} // namespace sylvite::ir
