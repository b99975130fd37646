#include "codegen/common/machine.h"

#include <mutex>

#include <llvm-c/Core.h>
#include <llvm-c/Target.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/OptBisect.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Target/TargetMachine.h>

#include "codegen/common/long_functions.h"
#include "codegen/host/lone_lane_stores.h"
#include "codegen/kernel/widen_extremes.h"
#include "ir/interrupt.h"
#include "ir/support.h"
#include "tables/generations.h"

namespace sylvite::ir {

namespace {

// The schedule has already decided what is unrolled and vectorized, so neither list touches a loop's shape. NVPTX adds
// passes of its own for addresses, and ptxas optimizes again, so kernels need little. No pass here clones a barrier.
constexpr const char *kernel_passes = "nvvm-reflect,always-inline,globaldce,"
                                      "function(mem2reg,early-cse,simplifycfg,loop-mssa(licm),early-cse,adce)";
constexpr const char *fewest_kernel_passes = "nvvm-reflect,always-inline,globaldce,function(mem2reg,simplifycfg,adce)";

std::string host_passes(bool analyzes_loops) {
  return concat("function(sroa,early-cse<memssa>,simplifycfg,instcombine<no-verify-fixpoint>,loop-mssa(licm),",
                analyzes_loops ? "loop(indvars)," : "",
                "gvn,vector-combine,instcombine<no-verify-fixpoint>,loop-mssa(licm),dse,adce,simplifycfg)");
}

std::string x86_features(const Target &target) {
  using enum Target::Feature;
  bool full_avx512 =
      target.features_any_of({AVX512_Skylake, AVX512_Cannonlake, AVX512_SapphireRapids, AVX512_Zen4, AVX512_Zen5});
  bool avx512 = full_avx512 || target.features_any_of({AVX512, AVX512_KNL});
  bool avx2 = avx512 || target.features_any_of({AVX2, AVXVNNI});
  std::string features = "+sse2";
  auto add = [&](bool wanted, const char *names) { features += wanted ? names : ""; };
  add(target.has_feature(SSE41), ",+sse4.1");
  add(target.has_feature(AVX), ",+avx,+popcnt");
  add(avx2, ",+avx2,+popcnt,+bmi,+bmi2,+lzcnt");
  add(avx2 || target.has_feature(FMA), ",+fma");
  add(avx2 || target.has_feature(F16C), ",+f16c");
  add(target.has_feature(AVXVNNI), ",+avxvnni");
  add(avx512, ",+avx512f,+avx512cd");
  add(full_avx512, ",+avx512vl,+avx512bw,+avx512dq");
  add(target.features_any_of({AVX512_Cannonlake, AVX512_SapphireRapids, AVX512_Zen4, AVX512_Zen5}), ",+avx512vbmi");
  add(target.features_any_of({AVX512_SapphireRapids, AVX512_Zen4, AVX512_Zen5}), ",+avx512vnni");
  return features;
}

void set_llvm_option(const char *name, const char *value = "true") {
  llvm::cl::Option *option = llvm::cl::getRegisteredOptions().lookup(name);
  internal_check(option && !option->addOccurrence(0, name, value), "LLVM has no option ", name);
}

/// Keeps the first error, which LLVM would otherwise print before it exits.
void keep_error(LLVMDiagnosticInfoRef diagnostic, void *destination) {
  auto &error = *static_cast<std::string *>(destination);
  if (LLVMGetDiagInfoSeverity(diagnostic) == LLVMDSError && error.empty()) {
    char *description = LLVMGetDiagInfoDescription(diagnostic);
    error = description;
    LLVMDisposeMessage(description);
  }
}

void optimize(llvm::Module &module, llvm::TargetMachine &machine, const char *passes) {
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef error =
      LLVMRunPasses(llvm::wrap(&module), passes, reinterpret_cast<LLVMTargetMachineRef>(&machine), options);
  LLVMDisposePassBuilderOptions(options);
  if (error) {
    internal_error("LLVM refused its passes: ", llvm::toString(llvm::unwrap(error)));
  }
}

/// Turns off some of the code generator's own passes.
struct PassGate : llvm::OptPassGate {
  bool isEnabled() const override { return true; }
  bool shouldRunPass(llvm::StringRef name, llvm::StringRef) const override {
    // No exception may pass through LLVM, so a compile that has been interrupted hurries to its end.
    return !is_interrupted() && !llvm::is_contained(skipped, name);
  }

  // These two of NVPTX's take a third of a compile to look for what addresses have in common, which the emitter has
  // already factored out.
  std::vector<llvm::StringRef> skipped = {"slsr", "nary-reassociate"};
};

} // namespace

void initialize_llvm() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    // This copy of LLVM is private, so its global state is ours to set.
    set_llvm_option("nvptx-short-ptr");
    // Accesses are already as wide as they may be, and this pass would read the gaps between them.
    set_llvm_option("disable-nvptx-load-store-vectorizer");
    set_llvm_option("nvptx-no-f32x2");
    // The register coalescer takes quadratic time to merge a long chain of values into one register.
    set_llvm_option("large-interval-size-threshold", "256");
    set_llvm_option("large-interval-freq-threshold", "0");
    LLVMInstallFatalErrorHandler([](const char *reason) { internal_error("LLVM failed: ", reason); });
  });
}

LlvmMachine::LlvmMachine(const std::string &triple_name, const std::string &processor, const std::string &features) {
  initialize_llvm();
  llvm::Triple triple(triple_name);
  std::string error;
  const llvm::Target *target = llvm::TargetRegistry::lookupTarget(triple, error);
  if (!target) {
    user_error("The architecture ", triple.getArchName().str(),
               " is unsupported: this build of Sylvite compiles host code only for its own. Try the target \"host\".");
  }
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  machine_.reset(target->createTargetMachine(triple, processor, features, options, llvm::Reloc::PIC_));
}

LlvmMachine LlvmMachine::host(const Target &target) {
  bool is_x86 = target.arch == Target::X86;
  std::string features = is_x86 ? x86_features(target) : "+neon";
  LlvmMachine machine(is_x86 ? "x86_64-unknown-linux-gnu" : "aarch64-unknown-linux-gnu", is_x86 ? "x86-64" : "generic",
                      features);
  machine.capabilities_ = {.fused_multiply_add = !is_x86 || features.find("+fma") != std::string::npos,
                           .converts_float16 = !is_x86 || features.find("+f16c") != std::string::npos,
                           .has_nan_extremes = !is_x86,
                           .has_vector_unit = true};
  return machine;
}

LlvmMachine LlvmMachine::gpu(int capability, bool exact, int ptx_version) {
  // LLVM picks the oldest PTX version that knows this GPU, so that the oldest drivers can load it.
  const Generation &generation = generation_of(capability);
  LlvmMachine machine("nvptx64-nvidia-cuda", concat("sm_", capability, exact ? Generation::exact_suffix : ""),
                      ptx_version > 0 ? concat("+ptx", ptx_version) : "");
  machine.capabilities_ = {.fused_multiply_add = true,
                           .converts_float16 = true,
                           .rounds_to_bfloat16 = generation.has(Generation::RoundingToBfloat16),
                           .rounds_to_float8 = generation.has(Generation::RoundingToFloat8),
                           .has_float16_arithmetic = true,
                           .has_bfloat16_arithmetic = generation.has(Generation::RoundingToBfloat16),
                           .adds_float16_atomically = true,
                           .adds_bfloat16_atomically = generation.has(Generation::AtomicBfloat16Add),
                           .has_nan_extremes = generation.has(Generation::ExtremesOfNaN),
                           .converts_with_saturation = true,
                           .swap_bytes = 4,
                           .math_prefix = "__nv_"};
  return machine;
}

std::unique_ptr<llvm::Module> LlvmMachine::new_module(llvm::LLVMContext &context) const {
  auto module = std::make_unique<llvm::Module>("sylvite", context);
  module->setTargetTriple(machine_->getTargetTriple());
  module->setDataLayout(machine_->createDataLayout());
  return module;
}

std::string LlvmMachine::features() const {
  return machine_->getTargetFeatureString().str();
}

std::string LlvmMachine::as_bitcode(llvm::Module &module) const {
  for (llvm::Function &function : module) {
    if (!function.isDeclaration()) {
      function.addFnAttr("target-features", features());
    }
  }
  std::string bitcode;
  llvm::raw_string_ostream stream(bitcode);
  llvm::WriteBitcodeToFile(module, stream);
  return bitcode;
}

std::string LlvmMachine::compile(llvm::Module &module, bool as_assembly) const {
  std::string error;
  llvm::raw_string_ostream error_stream(error);
  if (llvm::verifyModule(module, &error_stream)) {
    internal_error("the generated code is invalid: ", error);
  }
  bool is_gpu = machine_->getTargetTriple().isNVPTX();
  if (!is_gpu) {
    for (llvm::Function &function : module) {
      function.addFnAttr("tune-cpu", "generic");
    }
  }
  LLVMContextRef context = llvm::wrap(&module.getContext());
  LLVMContextSetDiagnosticHandler(context, keep_error, &error);
  PassGate gate;
  const bool is_deep = has_very_deep_loops(module);
  if (is_deep) {
    gate.skipped.emplace_back("Loop Strength Reduction");
  }
  if (is_gpu) {
    const bool is_branchy = has_very_many_branches(module);
    optimize(module, *machine_, is_branchy ? fewest_kernel_passes : kernel_passes);
    if (is_branchy) {
      // Each is quadratic in the branches, and ptxas does their work again.
      gate.skipped.insert(gate.skipped.end(), {"early-cse", "codegenprepare", "machine-sink"});
    }
    cut_long_sums(module);
    widen_extremes(module);
  } else {
    spare_long_glue(module);
    optimize(module, *machine_, host_passes(!is_deep).c_str());
    scalarize_lone_lane_stores(module);
    const size_t longest = longest_block(module);
    // The usual register allocator is quadratic too, and straight-line code this long waits on the decoder anyway.
    if (constexpr size_t longest_optimized = 16384; longest > longest_optimized) {
      machine_->setOptLevel(llvm::CodeGenOptLevel::None);
    }
    if (longest > longest_whole_block) {
      split_long_blocks(module);
      gate.skipped.emplace_back("Loop Strength Reduction");
    }
  }

  llvm::SmallString<0> output;
  llvm::raw_svector_ostream stream(output);
  llvm::legacy::PassManager passes;
  auto kind = is_gpu || as_assembly ? llvm::CodeGenFileType::AssemblyFile : llvm::CodeGenFileType::ObjectFile;
  internal_check(!machine_->addPassesToEmitFile(passes, stream, nullptr, kind), "LLVM cannot emit code");
  llvm::OptPassGate &usual_gate = module.getContext().getOptPassGate();
  module.getContext().setOptPassGate(gate);
  passes.run(module);
  module.getContext().setOptPassGate(usual_gate);
  LLVMContextSetDiagnosticHandler(context, nullptr, nullptr);
  internal_check(error.empty(), "LLVM failed: ", error);
  return output.str().str();
}

} // namespace sylvite::ir
