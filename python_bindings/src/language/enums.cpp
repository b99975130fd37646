// The enumerations, under the names that Halide's Python module gives them.
#include "bindings.h"
#include "sylvite/device_code.h"
#include "sylvite/effects.h"
#include "sylvite/placement.h"

namespace sylvite::python {
namespace {

/// `names` is the text of `values`.
template <class Enum>
void bind_enum(nb::handle scope, const char *name, const char *doc, const char *names,
               std::initializer_list<Enum> values) {
  nb::enum_<Enum> type(scope, name, doc);
  std::istringstream list(names);
  for (const Enum value : values) {
    std::string word;
    std::getline(list >> std::ws, word, ',');
    type.value(word == "None" ? "None_" : word.c_str(), value);
  }
  type.def("__int__", [](Enum value) { return static_cast<int>(value); });
}

} // namespace

#define SYLVITE_ENUM(Enum, name, doc, ...)                                                                             \
  {                                                                                                                    \
    using enum Enum;                                                                                                   \
    bind_enum<Enum>(module, name, doc, #__VA_ARGS__, {__VA_ARGS__});                                                   \
  }

void bind_enums(nb::module_ &module) {
  SYLVITE_ENUM(MemoryType, "MemoryType", "Where a Func's values are kept.", Auto, Global, Heap, Stack, Register,
               GPUShared, GPUSharedAsync, Constant, GPUTexture, LockedCache, VTCM, AMXTile)
  SYLVITE_ENUM(TailStrategy, "TailStrategy", "What a split does when its factor does not divide the extent.", RoundUp,
               GuardWithIf, Predicate, PredicateLoads, PredicateStores, ShiftInwards, ShiftInwardsAndBlend,
               RoundUpAndBlend, Auto)
  SYLVITE_ENUM(Partition, "Partition", "Whether a loop is split into an interior and its edges.", Auto, Never, Always)
  SYLVITE_ENUM(LoopAlignStrategy, "LoopAlignStrategy", "Which iterations of two loops compute_with runs together.",
               AlignStart, AlignEnd, NoAlign, Auto)
  SYLVITE_ENUM(PrefetchBoundStrategy, "PrefetchBoundStrategy", "A prefetch never faults, so all give the same code.",
               Clamp, GuardWithIf, NonFaulting)
  SYLVITE_ENUM(CopyEngine, "CopyEngine", "The hardware that gpu_copy uses.", Threads, TMA)
  SYLVITE_ENUM(MatmulPrecision, "MatmulPrecision", "What tile_matmul may do to float32 operands.", Exact, TF32,
               SplitFloat32)
  SYLVITE_ENUM(DeviceAPI, "DeviceAPI", "Where a loop runs. Sylvite has the host and CUDA.", None, Host, Default_GPU,
               CUDA, OpenCL, Metal, Hexagon, HexagonDma, D3D12Compute, Vulkan, WebGPU)
  SYLVITE_ENUM(Type::Code, "TypeCode", "A kind of number.", Int, UInt, Float, Handle, BFloat, Float8E4M3, Float8E5M2)
  SYLVITE_ENUM(Purity, "Purity", "Whether equal calls of a C function may be merged, moved or dropped.", Impure, Pure)
  SYLVITE_ENUM(NameMangling, "NameMangling", "How the name of an extern stage is linked.", Default, C, CPlusPlus)
  SYLVITE_ENUM(Argument::Kind, "ArgumentKind", "The role of an Argument.", InputScalar, InputBuffer, OutputBuffer)
  SYLVITE_ENUM(StmtOutputFormat, "StmtOutputFormat", "What compile_to_lowered_stmt writes.", Text, HTML)
  SYLVITE_ENUM(PlacementStrategy, "PlacementStrategy", "How to fill the room that is left in the constant bank.",
               Explicit, FirstCome, LargestFirst, SmallestFirst, ProfileGuided, Custom)
  SYLVITE_ENUM(DeviceCode::Kind, "DeviceCodeKind", "The format of a DeviceCode.", PTX, Cubin, Fatbin, Object, Library,
               Bitcode)
  SYLVITE_ENUM(Target::OS, "TargetOS", "An operating system. Sylvite compiles for Linux.", OSUnknown, Linux, Windows,
               OSX, Android, IOS, QuRT, NoOS, Fuchsia, WebAssemblyRuntime)
  SYLVITE_ENUM(Target::Arch, "TargetArch", "An instruction set. Sylvite compiles for X86 and ARM.", ArchUnknown, X86,
               ARM, Hexagon, POWERPC, WebAssembly, RISCV)
  SYLVITE_ENUM(Target::Feature, "TargetFeature", "A feature of a Target. Some belong to other compilers.", JIT, Debug,
               EnableBacktraces, NoAsserts, NoBoundsQuery, NoRuntime, UserContext, StrictFloat, LargeBuffers,
               NoBarrierElision, CheckUnsafePromises, TraceLoads, TraceStores, TraceRealizations, TracePipeline, CUDA,
               CUDACapability30, CUDACapability32, CUDACapability35, CUDACapability50, CUDACapability61,
               CUDACapability70, CUDACapability75, CUDACapability80, CUDACapability86, CUDACapability87,
               CUDACapability89, CUDACapability90, CUDACapability100, CUDACapability103, CUDACapability110,
               CUDACapability120, CUDACapability121, SSE41, AVX, AVX2, AVXVNNI, FMA, FMA4, F16C, AVX512, AVX512_KNL,
               AVX512_Skylake, AVX512_Cannonlake, AVX512_SapphireRapids, AVX512_Zen4, AVX512_Zen5, AVX10_1, X86APX,
               ARMv7s, NoNEON, ARMDotProd, ARMFp16, SVE, SVE2, ARMv8a, ARMv81a, ARMv82a, ARMv83a, ARMv84a, ARMv85a,
               ARMv86a, ARMv87a, ARMv88a, ARMv89a, VSX, POWER_ARCH_2_07, RVV, OpenCL, CLDoubles, CLHalf, CLAtomics64,
               EGL, Metal, D3D12Compute, WebGPU, SPIRV, Vulkan, VulkanInt8, VulkanInt16, VulkanInt64, VulkanFloat16,
               VulkanFloat64, VulkanV10, VulkanV12, VulkanV13, HexagonDma, HVX, HVX_v62, HVX_v65, HVX_v66, HVX_v68,
               WasmMvpOnly, WasmSimd128, WasmThreads, WasmBulkMemory, Profile, ProfileByTimer, CPlusPlusMangling,
               FuzzFloatStores, SoftFloatABI, MSAN, TSAN, ASAN, SanitizerCoverage, EmbedBitcode, EnableLLVMLoopOpt,
               LLVMLargeCodeModel, Semihosting, Simulator, FeatureEnd, HVX_128)
  SYLVITE_ENUM(Target::Processor, "TargetProcessorTune", "A processor to tune for. It changes nothing here.",
               ProcessorGeneric, K8, K8_SSE3, AMDFam10, BtVer1, BdVer1, BdVer2, BdVer3, BdVer4, BtVer2, ZnVer1, ZnVer2,
               ZnVer3, ZnVer4, ZnVer5)
  SYLVITE_ENUM(OutputFileType, "OutputFileType",
               "A form that compile_to writes. Those from bitcode on belong to other compilers.", assembly, c_header,
               object, static_library, device_code, stmt, stmt_html, conceptual_stmt, conceptual_stmt_html, bitcode,
               c_source, compiler_log, cpp_stub, featurization, function_info_header, hlpipe, llvm_assembly,
               python_extension, pytorch_wrapper, registration, schedule)
}

#undef SYLVITE_ENUM

} // namespace sylvite::python
