#include "compile/targets.h"

#include <cstdlib>

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>

#include "ir/support.h"
#include "sylvite/errors.h"
#include "tables/generations.h"

namespace sylvite {

namespace {

using enum Target::Feature;

/// Each x86 feature that changes the code, and the instruction sets that it stands for.
struct InstructionSet {
  Target::Feature feature;
  std::vector<const char *> needs;
};

const std::vector<InstructionSet> &instruction_sets() {
  static const std::vector<InstructionSet> sets = {{SSE41, {"sse4.1"}},
                                                   {AVX, {"avx"}},
                                                   {F16C, {"f16c"}},
                                                   {FMA, {"fma"}},
                                                   {AVX2, {"avx2", "fma", "f16c", "bmi2"}},
                                                   {AVXVNNI, {"avxvnni"}},
                                                   {AVX512, {"avx512f", "avx512cd"}},
                                                   {AVX512_KNL, {"avx512f", "avx512cd"}},
                                                   {AVX512_Skylake, {"avx512vl", "avx512bw", "avx512dq"}},
                                                   {AVX512_Cannonlake, {"avx512vl", "avx512vbmi"}},
                                                   {AVX512_Zen4, {"avx512vl", "avx512vbmi", "avx512vnni"}},
                                                   {AVX512_Zen5, {"avx512vl", "avx512vbmi", "avx512vnni"}},
                                                   {AVX512_SapphireRapids, {"avx512vl", "avx512vbmi", "avx512vnni"}}};
  return sets;
}

bool host_has(const InstructionSet &set) {
  static const std::string features = [] {
    char *list = LLVMGetHostCPUFeatures();
    std::string copy = std::string(list) + ",";
    LLVMDisposeMessage(list);
    return copy;
  }();
  for (const char *name : set.needs) {
    if (features.find(ir::concat("+", name, ",")) == std::string::npos) {
      return false;
    }
  }
  return true;
}

Target detect_host() {
#ifdef __aarch64__
  return {Target::Linux, Target::ARM, 64};
#else
  Target host(Target::Linux, Target::X86, 64);
  for (const InstructionSet &set : instruction_sets()) {
    // The others name one maker's processors, and add nothing that is used.
    bool is_general = set.feature != AVX512_KNL && set.feature != AVX512_Zen4 && set.feature != AVX512_Zen5 &&
                      set.feature != AVX512_SapphireRapids;
    host.set_feature(set.feature, is_general && host_has(set));
  }
  return host;
#endif
}

Target from_environment(std::initializer_list<const char *> variables) {
  for (const char *variable : variables) {
    if (const char *text = std::getenv(variable); text && *text) {
      try {
        return Target(text);
      } catch (const CompileError &error) {
        ir::user_error(variable, " is not a target. ", error.what());
      }
    }
  }
  return get_host_target();
}

Target::Feature device_capability() {
  sylvite_context_t quiet{};
  quiet.custom_error = [](void *, const char *) {};
  sylvite_device_info_t device{};
  if (int code = sylvite_get_device_info(&quiet, &device)) {
    throw RuntimeError(sylvite_last_error(), code);
  }
  if (const Generation &row = generation_of(device.compute_capability); row.capability <= device.compute_capability) {
    return row.target_feature;
  }
  throw RuntimeError(ir::concat("The GPU ", device.name, " is sm_", device.compute_capability,
                                ", but Sylvite needs sm_75 or later. Use a CPU schedule with the target \"host\", or "
                                "set SYLVITE_DEVICE=sim to run on the simulator."),
                     sylvite_error_code_gpu_device_error);
}

} // namespace

Target get_host_target() {
  static const Target host = detect_host();
  return host;
}

Target get_target_from_environment() {
  return from_environment({"SYLVITE_TARGET", "HL_TARGET"});
}

Target get_jit_target_from_environment() {
  return from_environment({"SYLVITE_JIT_TARGET", "HL_JIT_TARGET"}).with_feature(JIT);
}

Target ir::or_environment(const Target &target) {
  return target == Target() ? get_jit_target_from_environment() : target;
}

void ir::check_supported(const Target &target) {
  Target plain(target.os, target.arch, target.bits);
  if (!plain.supported()) {
    user_error("The target ", target.to_string(),
               " is unsupported: Sylvite compiles for 64-bit Linux on x86 and Arm. Try \"host\" or \"host-cuda\".");
  }
  for (int i = 0; i < FeatureEnd; i++) {
    auto feature = static_cast<Target::Feature>(i);
    bool is_absent = feature == EnableBacktraces;
    if (target.has_feature(feature) && (is_absent || !plain.with_feature(feature).supported())) {
      user_error("The target feature ", Target::feature_to_name(feature), " is unsupported. Remove it from ",
                 target.to_string(), ". Sylvite compiles for the CPU (\"host\") and for NVIDIA GPUs (\"host-cuda\").");
    }
  }
  if (!target.supported()) {
    user_error("The GPU generation sm_", target.get_cuda_capability_lower_bound(),
               " is unsupported. Name cuda_capability_75 or later, or no capability.");
  }
}

Target ir::for_this_machine(const Target &requested) {
  Target target = or_environment(requested);
  check_supported(target);
  Target host = get_host_target();
  if (target.arch != host.arch) {
    user_error("Running code for ", target.to_string(), " is unsupported on this machine, which is ", host.to_string(),
               ". Try the target \"host\".");
  }
  for (const InstructionSet &set : instruction_sets()) {
    if (target.arch == Target::X86 && target.has_feature(set.feature) && !host_has(set)) {
      user_error("The target feature ", Target::feature_to_name(set.feature),
                 " is unsupported by this machine's CPU, which is ", host.to_string(), ". Try the target \"host\".");
    }
  }
  if (target.has_feature(CUDA) && !names_generation(target)) {
    target.set_feature(device_capability());
  }
  return target.with_feature(JIT);
}

} // namespace sylvite
