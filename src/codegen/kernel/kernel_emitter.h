// Turns one Launch into an NVPTX kernel.
#pragma once

#include "codegen/kernel/kernel_module.h"
#include "tables/generations.h"

namespace sylvite::ir {

class KernelEmitter final : private Emitter {
public:
  /// Declares the newest of the module's kernels.
  KernelEmitter(KernelModule &kernels, const KernelParameters &parameters, EmitContext &context);

  void emit_kernel(const Stmt &s);

private:
  static constexpr unsigned global_space = 1, shared_space = 3;

  // kernel_emitter.cpp: parameters, ids and memory.
  static llvm::Function &declare(KernelModule &kernels, const KernelParameters &parameters);
  void emit(const Stmt &s) override;
  void emit_around_products(const Block &sequence);
  void bind_parameters();
  void bind_tensor_maps(const Launch &launch);
  void bind_ids(const Launch &launch);
  Value *read_id(llvm::Intrinsic::ID id, const Expr &extent, int64_t limit);
  void set_launch_bounds(const Launch &launch);
  void emit_allocate(const Allocate &allocate);
  Value *shared_memory();
  void guide_unrolling(const For &loop, Value *extent, llvm::BranchInst &latch) override;
  const char *atomic_scope(const Array &array) override;

  // kernel_tables.cpp: the constant bank and linked code.
  void emit_with_tables(const Stmt &body);
  void add_read_counts();
  Value *call_device_function(const Expr &e);

  // kernel_instructions.cpp: what only a GPU has.
  void emit_special(const Stmt &s) override;
  void emit_barrier(const Barrier &barrier);
  void emit_async_copy(const AsyncCopy &copy);
  void emit_vector_addition(const Store &store);
  void emit_commit(const Commit &commit);
  void emit_wait(const Wait &wait);
  /// Has LLVM finish computing their elements by here, and read them only from here on.
  void pin_registers(const std::vector<ArrayRef> &arrays);
  void emit_instruction(const Instruction &instruction);
  Value *compute_special(const Expr &e) override;
  Value *compute_float_function(const Expr &e) override;
  void emit_print(const Expr &print);
  Value *text(const std::string &contents);
  /// Refuses `what` on an older GPU, where LLVM would abort.
  void require(Generation::Feature feature, const char *what) const;
  const std::string &stage() const { return kernels_.kernels_.back().stage; }

  KernelModule &kernels_;
  const KernelParameters &parameters_;
  /// Undefined in a kernel with no wgmma.
  Expr thread_in_warpgroup_;
  int64_t local_bytes_ = 0;
};

} // namespace sylvite::ir
