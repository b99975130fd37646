#include "codegen/kernel/libdevice.h"

#include <algorithm>

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/Module.h>
#include <llvm/Linker/Linker.h>

#include "ir/support.h"

asm(".pushsection .rodata\n"
    ".balign 16\n"
    "sylvite_libdevice_begin:\n"
    ".incbin \"" SYLVITE_LIBDEVICE_PATH "\"\n"
    "sylvite_libdevice_end:\n"
    ".popsection\n");

extern "C" __attribute__((visibility("hidden"))) const char sylvite_libdevice_begin[], sylvite_libdevice_end[];

namespace sylvite::ir {

void link_libdevice(llvm::Module &module) {
  auto is_libdevice = [](const llvm::Function &function) { return function.getName().starts_with("__nv_"); };
  if (std::none_of(module.begin(), module.end(), is_libdevice)) {
    return;
  }
  llvm::StringRef bitcode(sylvite_libdevice_begin, sylvite_libdevice_end - sylvite_libdevice_begin);
  auto library = llvm::getLazyBitcodeModule(llvm::MemoryBufferRef(bitcode, "libdevice"), module.getContext());
  if (!library) {
    internal_error("libdevice cannot be read: ", llvm::toString(library.takeError()));
  }
  (*library)->setTargetTriple(module.getTargetTriple());
  (*library)->setDataLayout(module.getDataLayout());
  auto make_private = [](llvm::Module &linked, const llvm::StringSet<> &names) {
    for (const auto &name : names) {
      if (llvm::GlobalValue *value = linked.getNamedValue(name.getKey()); value && !value->isDeclaration()) {
        value->setLinkage(llvm::GlobalValue::InternalLinkage);
      }
    }
  };
  bool failed = llvm::Linker::linkModules(module, std::move(*library), llvm::Linker::LinkOnlyNeeded, make_private);
  internal_check(!failed, "libdevice cannot be linked");
  // Inlining its slow paths too leaves kernels with no calls, and so with no stack frames.
  for (llvm::Function &function : module) {
    if (function.hasLocalLinkage()) {
      function.removeFnAttr(llvm::Attribute::NoInline);
      function.addFnAttr(llvm::Attribute::AlwaysInline);
    }
  }
}

} // namespace sylvite::ir
