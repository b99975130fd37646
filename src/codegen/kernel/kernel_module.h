// The kernels of one pipeline, as they are gathered into one PTX module.
#pragma once

#include "codegen/codegen.h"
#include "codegen/common/emitter.h"
#include "codegen/common/names.h"
#include "codegen/common/uses.h"

namespace sylvite::ir {

/// The most blocks that one launch may have along y and z.
inline constexpr int grid_height_limit = 65535;
inline constexpr int tensor_map_bytes = 128, tensor_map_alignment = 64;

/// A kernel's parameters, in order.
struct KernelParameters {
  /// A device address for each.
  std::vector<ArrayUse> arrays;
  /// Each as it is stored in memory.
  std::vector<Expr> values;
  /// The axes on which the grid may take several launches. For each, an int32: the number of the first block.
  std::vector<int> split_axes;
  /// Last come this many tensor maps, by value.
  size_t tensor_maps = 0;
};

class KernelModule {
public:
  KernelModule(llvm::LLVMContext &context, int capability, const CodeOptions &options);
  ~KernelModule();

  /// The kernels and Arrays from now on are those of this pipeline.
  void begin_pipeline(size_t index) { pipeline_ = index; }

  struct Kernel {
    int index;
    KernelParameters parameters;
  };
  /// The context's Analyzer must know what holds at the launch.
  Kernel add(const Stmt &s, EmitContext &context);

  const std::vector<KernelInfo> &kernels() const { return kernels_; }
  int capability() const { return capability_; }
  /// Whether the PTX runs on its own generation alone.
  bool is_exact() const { return is_exact_; }
  std::string compile_to_ptx();
  /// The functions that the PTX leaves to the linker.
  std::vector<std::string> imports() const;
  const std::vector<KernelReport> &reports() const { return reports_; }

  // kernel_tables.cpp
  TablePlace place_of(const Array &array) const;
  /// A kernel that writes an Array has it in global memory.
  TablePlace place_of(const ArrayUse &use) const { return use.device.writes ? TablePlace() : place_of(*use.array); }
  /// For each of the bank's slots.
  const std::vector<std::string> &slot_symbols() const { return slot_symbols_; }

private:
  friend class KernelEmitter;

  /// Tells the simulator and the reader what lies at a place: `param 0` or `shared 0 4096`.
  void label_buffer(const std::string &place, const Array &array);

  const Bank &bank() const { return options_.bank; }
  void declare_tables();

  const CodeOptions &options_;
  size_t pipeline_ = 0;
  std::vector<std::string> slot_symbols_;
  std::vector<KernelReport> reports_;
  int capability_;
  bool is_exact_ = false, has_tensor_copies_ = false, has_vector_atomics_ = false;
  LlvmMachine machine_;
  std::unique_ptr<llvm::Module> module_;
  std::vector<KernelInfo> kernels_;
  StableNames stable_name_;
  std::string labels_;
  std::unordered_set<std::string> labelled_;
};

} // namespace sylvite::ir
