// LLVM's optimizer and code generator, set up for one processor.
#pragma once

#include <memory>
#include <string>

#include "sylvite/target.h"

namespace llvm {
class LLVMContext;
class Module;
class TargetMachine;
} // namespace llvm

namespace sylvite::ir {

/// What a processor can do by itself.
struct Capabilities {
  bool fused_multiply_add = false;
  bool converts_float16 = false, rounds_to_bfloat16 = false, rounds_to_float8 = false;
  /// Whether it adds, subtracts and multiplies 16-bit floats as they are.
  bool has_float16_arithmetic = false, has_bfloat16_arithmetic = false;
  bool adds_float16_atomically = false, adds_bfloat16_atomically = false;
  /// Whether one instruction gives the greater of two float32 values, and NaN if either is.
  bool has_nan_extremes = false;
  /// Whether a float32 converts to a 32-bit integer as the language says, out of range too.
  bool converts_with_saturation = false;
  /// Of the narrowest compare-and-swap.
  int swap_bytes = 1;
  bool has_vector_unit = false;
  /// What comes before a <math.h> name in its math library.
  const char *math_prefix = "";
};

class LlvmMachine {
public:
  static LlvmMachine host(const Target &target);
  /// `exact` allows the instructions that only this generation has, as sm_90a does. `ptx_version` is 81 for 8.1,
  /// or 0 for the oldest that knows the generation.
  static LlvmMachine gpu(int capability, bool exact = false, int ptx_version = 0);

  const Capabilities &capabilities() const { return capabilities_; }
  std::unique_ptr<llvm::Module> new_module(llvm::LLVMContext &context) const;
  /// Optimizes the module, and returns it as an object file for the host or as PTX for a GPU.
  std::string compile(llvm::Module &module, bool as_assembly = false) const;
  /// The module with this processor's features marked on its functions, so that any LlvmMachine of its kind can compile
  /// it.
  std::string as_bitcode(llvm::Module &module) const;
  /// Such as "+sse2,+avx2".
  std::string features() const;

private:
  LlvmMachine(const std::string &triple, const std::string &processor, const std::string &features);

  std::shared_ptr<llvm::TargetMachine> machine_;
  Capabilities capabilities_;
};

/// Safe to call again, and from any thread.
void initialize_llvm();

} // namespace sylvite::ir
