// Loads generated object code into this process.
#pragma once

#include <map>

#include "codegen/codegen.h"
#include "sylvite/jit.h"

struct LLVMOrcOpaqueLLJIT;
struct sylvite_rt_module;

namespace sylvite::ir {

class LoadedCode {
public:
  /// The object's symbols are looked up in `externs`, then the runtime, then the running program.
  explicit LoadedCode(const Code &code, const std::map<std::string, JITExtern> &externs = {});
  LoadedCode(const LoadedCode &) = delete;
  LoadedCode &operator=(const LoadedCode &) = delete;
  /// Also unloads its kernels, once they have finished.
  ~LoadedCode();

  EntryPoint entry() const { return entry_; }
  /// Null if there are no kernels.
  sylvite_rt_module *kernels() const { return kernels_; }

private:
  std::unique_ptr<LLVMOrcOpaqueLLJIT, void (*)(LLVMOrcOpaqueLLJIT *)> jit_;
  EntryPoint entry_ = nullptr;
  sylvite_rt_module *kernels_ = nullptr;
};

} // namespace sylvite::ir
