#include "compile/jit/jit.h"

#include <dlfcn.h>

#include <llvm-c/Core.h>
#include <llvm-c/LLJIT.h>
#include <llvm/Object/ObjectFile.h>

#include "codegen/common/machine.h"
#include "ir/support.h"
#include "runtime/entry_points.h"

namespace sylvite::ir {

namespace {

void check(LLVMErrorRef error) {
  if (error) {
    internal_error("the generated code cannot be loaded: ", llvm::toString(llvm::unwrap(error)));
  }
}

template <class T>
T checked(llvm::Expected<T> result) {
  check(llvm::wrap(result.takeError()));
  return std::move(*result);
}

LLVMOrcLLJITRef create_jit() {
  initialize_llvm();
  LLVMOrcLLJITRef jit = nullptr;
  check(LLVMOrcCreateLLJIT(&jit, nullptr));
  return jit;
}

void *resolve(const std::string &name, const std::map<std::string, void *> &supplied) {
  if (auto found = supplied.find(name); found != supplied.end()) {
    return found->second;
  }
  for (const sylvite_rt_symbol *symbol = sylvite_rt_symbols(); symbol->name; symbol++) {
    if (name == symbol->name) {
      return symbol->address;
    }
  }
  if (void *address = dlsym(RTLD_DEFAULT, name.c_str())) {
    return address;
  }
  user_error("The pipeline calls the C function ", name, ", which is not in the running program. Supply it with ",
             "Pipeline::set_jit_externs(), or declare it extern \"C\" and link the program with -rdynamic.");
}

/// The address of each symbol that the object uses but does not define.
std::vector<std::pair<std::string, void *>> imports_of(const std::string &object,
                                                       const std::map<std::string, void *> &supplied) {
  std::vector<std::pair<std::string, void *>> imports;
  auto file = checked(llvm::object::ObjectFile::createObjectFile(llvm::MemoryBufferRef(object, "pipeline")));
  for (const llvm::object::SymbolRef &symbol : file->symbols()) {
    std::string name = checked(symbol.getName()).str();
    bool is_undefined = (checked(symbol.getFlags()) & llvm::object::SymbolRef::SF_Undefined) != 0;
    if (is_undefined && !name.empty() && name != "_GLOBAL_OFFSET_TABLE_") {
      imports.emplace_back(name, resolve(name, supplied));
    }
  }
  return imports;
}

} // namespace

LoadedCode::LoadedCode(const Code &code, const std::map<std::string, JITExtern> &externs, const Target &target)
    : texts_(code.texts), jit_(create_jit(), [](LLVMOrcLLJITRef jit) { LLVMConsumeError(LLVMOrcDisposeLLJIT(jit)); }) {
  LLVMOrcLLJITRef jit = jit_.get();
  LLVMOrcJITDylibRef library = LLVMOrcLLJITGetMainJITDylib(jit);
  std::map<std::string, void *> supplied;
  auto add_object = [&](const std::string &object) {
    check(LLVMOrcLLJITAddObjectFile(
        jit, library, LLVMCreateMemoryBufferWithMemoryRangeCopy(object.data(), object.size(), "pipeline")));
  };
  auto address_of = [&](const std::string &name) {
    LLVMOrcExecutorAddress address = 0;
    check(LLVMOrcLLJITLookup(jit, &address, name.c_str()));
    return address;
  };
  for (const auto &[name, function] : externs) {
    supplied[name] = function.address;
    if (function.pipeline) {
      // The dot keeps the symbol apart from any C name.
      const std::string symbol = concat("extern.", pipelines_.size());
      add_object(pipelines_.emplace_back(*function.pipeline, target).object(symbol));
      supplied[name] = reinterpret_cast<void *>(address_of(symbol));
    }
  }
  for (size_t i = 0; i < texts_.size(); i++) {
    supplied[text_symbol(i)] = texts_[i].data();
  }
  std::vector<LLVMOrcCSymbolMapPair> symbols;
  for (const auto &[name, address] : imports_of(code.object, supplied)) {
    LLVMJITSymbolFlags flags{LLVMJITSymbolGenericFlagsExported, 0};
    symbols.push_back({LLVMOrcLLJITMangleAndIntern(jit, name.c_str()), {reinterpret_cast<uintptr_t>(address), flags}});
  }
  check(LLVMOrcJITDylibDefine(library, LLVMOrcAbsoluteSymbols(symbols.data(), symbols.size())));
  add_object(code.object);
  entries_.push_back(reinterpret_cast<EntryPoint>(address_of(code.entry_symbol)));
  for (const std::string &symbol : code.more_entry_symbols) {
    entries_.push_back(reinterpret_cast<EntryPoint>(address_of(symbol)));
  }
  if (!code.module_symbol.empty()) {
    kernels_ = reinterpret_cast<sylvite_rt_module *>(address_of(code.module_symbol));
  }
}

LoadedCode::~LoadedCode() {
  if (kernels_) {
    sylvite_rt_release_module(kernels_);
  }
}

} // namespace sylvite::ir
