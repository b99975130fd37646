#include "codegen/codegen.h"

#include <llvm/IR/Module.h>

#include "codegen/common/stopwatch.h"
#include "codegen/host/host_emitter.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// The layout of a `sylvite_rt_module`.
llvm::StructType *runtime_module_type(llvm::LLVMContext &context) {
  llvm::Type *pointer = llvm::PointerType::getUnqual(context), *integer = llvm::Type::getInt32Ty(context);
  return llvm::StructType::get(pointer, pointer, integer, integer, pointer, pointer);
}

llvm::Constant *describe_kernels(llvm::Module &module, HostContext &context, const std::string &ptx,
                                 const CodeOptions &options) {
  llvm::IRBuilder<> builder(module.getContext());
  llvm::Constant *version =
      llvm::ConstantStruct::getAnon({constant_text(module, ptx), builder.getInt32(context.kernels->capability()),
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
      llvm::ConstantPointerNull::get(builder.getPtrTy()), describe_linkage(module, context, options));
}

} // namespace

Code generate_code(const Module &module, const CodeOptions &options) {
  return generate_code({&module, 1}, options);
}

Code generate_code(std::span<const Module> modules, const CodeOptions &options) {
  Code code;
  Stopwatch stopwatch;
  auto end_step = [&](const char *name) { code.report.passes.push_back({name, stopwatch.lap()}); };
  const Target &target = modules[0].target;
  llvm::LLVMContext llvm_context;
  llvm_context.setDiscardValueNames(true);
  LlvmMachine machine = LlvmMachine::host(target);
  std::unique_ptr<llvm::Module> host_module = machine.new_module(llvm_context);

  code.entry_symbol = options.entry_symbol;
  std::optional<KernelModule> kernels;
  llvm::GlobalVariable *runtime_module = nullptr;
  auto has_kernel = [](const Module &module) { return contains(module.body, StmtKind::Launch); };
  if (target.has_feature(Target::CUDA) && llvm::any_of(modules, has_kernel)) {
    code.module_symbol = options.entry_symbol + "_kernels";
    kernels.emplace(llvm_context, target.get_cuda_capability_lower_bound(), options);
    runtime_module = new llvm::GlobalVariable(*host_module, runtime_module_type(llvm_context), false,
                                              llvm::GlobalValue::ExternalLinkage, nullptr, code.module_symbol);
  }
  auto context_for = [&](const Module &module) {
    return HostContext{{{}, InPlace(module.program), target.has_feature(Target::StrictFloat)},
                       module,
                       machine.capabilities(),
                       kernels ? &*kernels : nullptr,
                       runtime_module,
                       options.make_bitcode ? nullptr : &code.texts};
  };
  for (size_t i = 0; i < modules.size(); i++) {
    if (kernels) {
      kernels->begin_pipeline(i);
    }
    HostContext context = context_for(modules[i]);
    HostEmitter::emit_entry_point(
        *host_module,
        i == 0 ? code.entry_symbol : code.more_entry_symbols.emplace_back(concat(code.entry_symbol, "_", i)), context);
  }
  end_step("emit_llvm");
  if (kernels) {
    code.ptx = kernels->compile_to_ptx();
    code.kernels = kernels->kernels();
    code.is_for_one_generation = kernels->is_exact();
    code.capability = kernels->capability();
    code.device_imports = kernels->imports();
    code.report.kernels = kernels->reports();
    HostContext context = context_for(modules[0]);
    runtime_module->setInitializer(describe_kernels(*host_module, context, code.ptx, options));
    end_step("llvm_kernels");
  }
  if (options.make_bitcode) {
    code.bitcode = machine.as_bitcode(*host_module);
  } else if (options.make_object) {
    code.object = machine.compile(*host_module);
    end_step("llvm_host");
  }
  return code;
}

} // namespace sylvite::ir
