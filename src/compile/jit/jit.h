// Loads generated object code into this process.
#pragma once

#include <list>
#include <map>

#include "codegen/codegen.h"
#include "compile/jit/pipeline_externs.h"
#include "sylvite/jit.h"

struct LLVMOrcOpaqueLLJIT;
struct sylvite_rt_module;

namespace sylvite::ir {

class LoadedCode {
public:
  /// The object's symbols are looked up in `externs`, then the runtime, then the running program.
  /// Externs that are pipelines are compiled for `target`.
  explicit LoadedCode(const Code &code, const std::map<std::string, JITExtern> &externs = {},
                      const Target &target = {});
  LoadedCode(const LoadedCode &) = delete;
  LoadedCode &operator=(const LoadedCode &) = delete;
  /// Also unloads its kernels, once they have finished.
  ~LoadedCode();

  /// Of each pipeline that was linked.
  EntryPoint entry(size_t index = 0) const { return entries_[index]; }
  /// Null if there are no kernels.
  sylvite_rt_module *kernels() const { return kernels_; }

private:
  /// The code points into these.
  std::vector<std::string> texts_;
  std::list<PipelineExtern> pipelines_;
  std::unique_ptr<LLVMOrcOpaqueLLJIT, void (*)(LLVMOrcOpaqueLLJIT *)> jit_;
  std::vector<EntryPoint> entries_;
  sylvite_rt_module *kernels_ = nullptr;
};

} // namespace sylvite::ir
