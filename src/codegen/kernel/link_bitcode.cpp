#include "codegen/kernel/link_bitcode.h"

#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/IRReader/IRReader.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Support/SourceMgr.h>

#include "ir/support.h"

namespace sylvite::ir {

namespace {

constexpr unsigned constant_space = 4;

std::unique_ptr<llvm::Module> parse(const DeviceCode &code, llvm::LLVMContext &context) {
  // The text form needs its names.
  const bool discarded_names = context.shouldDiscardValueNames();
  context.setDiscardValueNames(false);
  llvm::SMDiagnostic error;
  std::unique_ptr<llvm::Module> module = llvm::parseIR({code.bytes(), code.name()}, error, context);
  context.setDiscardValueNames(discarded_names);
  if (!module) {
    user_error("The LLVM bitcode ", code.name(), " cannot be read: ", error.getMessage().str(), ".");
  }
  llvm::StripDebugInfo(*module);
  std::string fault;
  if (llvm::raw_string_ostream stream(fault); llvm::verifyModule(*module, &stream)) {
    user_error("The LLVM bitcode ", code.name(), " is invalid: ", fault);
  }
  if (!module->getTargetTriple().isNVPTX()) {
    user_error("The LLVM bitcode ", code.name(), " is for ", module->getTargetTriple().str(),
               ", not for a GPU. Compile it with clang --cuda-device-only -emit-llvm.");
  }
  return module;
}

std::string text_of(const llvm::Type &type) {
  std::string text;
  llvm::raw_string_ostream(text) << type;
  return text;
}

void check_calls_of(const llvm::Function &function) {
  for (const llvm::User *user : function.users()) {
    const auto *call = llvm::dyn_cast<llvm::CallInst>(user);
    if (call != nullptr && call->getCalledOperand() == &function &&
        call->getFunctionType() != function.getFunctionType()) {
      user_error("The device function ", function.getName().str(), " is called as ", text_of(*call->getFunctionType()),
                 ", but is defined as ", text_of(*function.getFunctionType()), ".");
    }
  }
}

/// Left to itself, LLVM prints an error and exits.
void keep_error(const llvm::DiagnosticInfo *diagnostic, void *error) {
  if (diagnostic->getSeverity() == llvm::DS_Error) {
    llvm::raw_string_ostream stream(*static_cast<std::string *>(error));
    llvm::DiagnosticPrinterRawOStream printer(stream);
    diagnostic->print(printer);
  }
}

} // namespace

void link_bitcode(llvm::Module &module, const std::vector<DeviceCode> &linked) {
  bool has_bitcode = false;
  for (const DeviceCode &code : linked) {
    if (code.kind() != DeviceCode::Kind::Bitcode) {
      continue;
    }
    has_bitcode = true;
    std::unique_ptr<llvm::Module> unit = parse(code, module.getContext());
    unit->setTargetTriple(module.getTargetTriple());
    unit->setDataLayout(module.getDataLayout());
    std::string error;
    module.getContext().setDiagnosticHandlerCallBack(keep_error, &error);
    const bool failed = llvm::Linker::linkModules(module, std::move(unit));
    module.getContext().setDiagnosticHandlerCallBack(nullptr);
    if (failed) {
      user_error("The LLVM bitcode ", code.name(), " cannot be linked: ", error);
    }
  }
  if (!has_bitcode) {
    return;
  }
  for (llvm::Function &function : module) {
    if (function.isDeclaration()) {
      continue;
    }
    function.removeFnAttr("target-cpu");
    function.removeFnAttr("target-features");
    if (function.getCallingConv() != llvm::CallingConv::PTX_Kernel) {
      check_calls_of(function);
      function.setLinkage(llvm::GlobalValue::InternalLinkage);
      function.removeFnAttr(llvm::Attribute::OptimizeNone);
      function.removeFnAttr(llvm::Attribute::NoInline);
      function.addFnAttr(llvm::Attribute::AlwaysInline);
    }
  }
}

std::vector<LinkedConstant> constants_of_bitcode(const DeviceCode &code) {
  llvm::LLVMContext context;
  const std::unique_ptr<llvm::Module> module = parse(code, context);
  const llvm::DataLayout &layout = module->getDataLayout();
  std::vector<LinkedConstant> constants;
  for (const llvm::GlobalVariable &variable : module->globals()) {
    if (variable.getAddressSpace() == constant_space && !variable.isDeclaration()) {
      constants.push_back({variable.getName().str(), code.name(),
                           static_cast<int64_t>(layout.getTypeAllocSize(variable.getValueType())),
                           static_cast<int>(layout.getPreferredAlign(&variable).value())});
    }
  }
  return constants;
}

} // namespace sylvite::ir
