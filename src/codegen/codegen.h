// The back end: from a lowered Module to PTX and the host's object code. Call it inside run_on_large_stack.
#pragma once

#include <span>

#include "gpu/constants/pack_constants.h"
#include "lower/module.h"
#include "sylvite/device_code.h"

namespace sylvite::ir {

/// The host code's entry point. `arguments` holds a `sylvite_buffer_t *` for each of Program::buffers, then a pointer
/// to the value of each of Program::scalars. The result is a sylvite_error_code_t.
using EntryPoint = int (*)(const sylvite_context_t *context, void *const *arguments);

struct CodeOptions {
  std::string entry_symbol = "sylvite_pipeline";
  /// Without it, only the PTX is made.
  bool make_object = true;
  /// Makes bitcode in place of the object, for linking with other code.
  bool make_bitcode = false;
  /// `compile` fills these in.
  Bank bank = {};
  std::vector<DeviceCode> linked_code = {};
};

struct KernelInfo {
  /// Its name in the PTX, and that of its stage.
  std::string entry, stage;
  std::string resource_summary;
  /// 0 where they are known only at run time.
  int64_t threads = 0, shared_bytes = 0;
};

/// Plain data, with no ties to the Module or to LLVM.
struct Code {
  /// Empty if there are no kernels.
  std::string ptx;
  /// In the order that the runtime numbers them.
  std::vector<KernelInfo> kernels;
  /// A position-independent object file, with the PTX in it.
  std::string object;
  /// The object's texts that have generated names, which it imports as `text_symbol(index)`. So it does not depend on
  /// the numbers in those names, and the cache can use it for a pipeline that has others.
  std::vector<std::string> texts;
  /// The object before it is optimized, with all its texts.
  std::string bitcode;
  /// Whether later GPUs cannot run the PTX, as with sm_90a.
  bool is_for_one_generation = false;
  /// The object's EntryPoint, and its `sylvite_rt_module` if there are kernels.
  std::string entry_symbol, module_symbol;
  /// Those of the pipelines after the first, if several were linked.
  std::vector<std::string> more_entry_symbols;

  /// The PTX's generation, and the functions that it needs from linked code.
  int capability = 0;
  std::vector<std::string> device_imports;
  /// It has no register figures until it is measured.
  Report report;
  bool fails_on_spill = false;
};

inline std::string text_symbol(size_t index) {
  return "sylvite.text." + std::to_string(index);
}

Code generate_code(const Module &module, const CodeOptions &options = {});
/// Several pipelines for one target, whose kernels go into one PTX module.
Code generate_code(std::span<const Module> modules, const CodeOptions &options);

} // namespace sylvite::ir
