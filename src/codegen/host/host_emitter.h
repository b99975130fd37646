// Turns a Module into host code: the entry point, the stages that run on the CPU, and the launches of the others.
#pragma once

#include "codegen/kernel/kernel_module.h"

namespace sylvite::ir {

/// What the host functions of one pipeline share.
struct HostContext : EmitContext {
  const Module &module;
  Capabilities capabilities;
  /// Null without CUDA. The variable is the `sylvite_rt_module`.
  KernelModule *kernels = nullptr;
  llvm::GlobalVariable *runtime_module = nullptr;
  /// Code::texts, or null if the module must hold all of its own.
  std::vector<std::string> *imported_texts = nullptr;
  /// By each Array's id: its use in the whole pipeline.
  std::unordered_map<uint64_t, ArrayUse> array_uses = {};
  std::unordered_map<std::string, llvm::Constant *> texts = {};
  /// The `place` of each sylvite_rt_memo, by its number.
  std::unordered_map<uint64_t, llvm::Constant *> memo_places = {};

  /// A null-terminated name or message.
  llvm::Constant *text(llvm::Module &host_module, const std::string &contents);
};

/// The address of exactly these bytes and a null.
llvm::Constant *constant_text(llvm::Module &module, const std::string &contents);

/// The address of a constant array.
llvm::Constant *constant_table(llvm::Module &module, llvm::Type *row, const std::vector<llvm::Constant *> &rows);

/// The address of a `sylvite_rt_linkage`, or null if the module needs none.
llvm::Constant *describe_linkage(llvm::Module &module, HostContext &context, const CodeOptions &options);

/// Emits a function that takes the runtime's call state first, and returns at its first error with the code.
/// The runtime then frees what is left.
class HostEmitter final : private Emitter {
public:
  /// Defines an EntryPoint.
  static void emit_entry_point(llvm::Module &module, const std::string &symbol, HostContext &context);

private:
  HostEmitter(llvm::Function &function, HostContext &context);

  /// What an Array has besides its host address.
  struct Home {
    Value *device_address = nullptr;
    /// For an Array that may borrow its memory: whether it has not.
    Value *is_own = nullptr;
    /// For an Array whose addresses are asked of the runtime before each use, which may move it.
    Value *descriptor = nullptr;
    /// Whether its old contents are never needed.
    bool is_overwritten = false;
    /// For an Array that kernels read from the constant bank: its `sylvite_rt_table`.
    Value *table = nullptr;
  };

  // host_entry.cpp: from the arguments to the body.
  void emit_pipeline(Value *arguments);
  Value *argument_table();
  Value *alias_table();
  void bind_arguments(Value *arguments);
  Value *read_entry_value(Value *arguments, const Expr &source);
  void answer_bounds_queries(Value *arguments);
  Value *argument(Value *arguments, size_t index);
  Value *dimension_field(Value *descriptor, size_t dimension, size_t offset);

  // host_arrays.cpp: where Arrays live, and when they move.
  void emit(const Stmt &s) override;
  /// For a statement with no launch in it, whose Arrays have their addresses.
  void emit_host_only(const Stmt &s);
  void emit_allocate(const Allocate &allocate);
  Value *allocate_on_heap(Value *name, Value *bytes);
  void emit_on_stack(const Allocate &allocate, std::optional<int64_t> most_bytes, Value *bytes);
  void release(const Array &array);
  void acquire(const std::vector<ArrayUse> &uses);
  void acquire(const ArrayUse &use, Value *descriptor, bool is_overwritten);
  const char *atomic_scope(const Array &) override { return ""; }

  // host_tables.cpp: the constant bank.
  bool is_in_bank(const Array &array) const;
  void acquire_table(ArrayUse use, Value *descriptor);
  Value *describe_temporary_table(Value *bytes);
  /// `parameters` has the address of each Array's. Returns whether the kernel reads any from the bank.
  bool lock_tables(const std::vector<ArrayUse> &arrays, const std::vector<Value *> &parameters);
  Value *store_words(const std::vector<Value *> &words);

  // host_tasks.cpp: parallel loops, and stages that are functions of their own.
  /// Makes a function of the call state, an index and `closure_`, which this fills with `uses`. `body` gets the
  /// function's emitter and the index.
  llvm::Function *emit_task(const Uses &uses, Callback<void(HostEmitter &, Value *)> body);
  void emit_parallel(const Stmt &s);
  /// LLVM's time is quadratic in the number of loops in one function.
  bool should_outline(const For &loop) const;
  void emit_outlined(const Stmt &s);

  // host_launches.cpp
  void emit_launch(const Stmt &s);
  void emit_launch_checks(const Launch &launch, const std::vector<ArrayUse> &uses);
  Value *encode_tensor_map(const TensorMap &map);

  // host_emitter.cpp: failures, and calls of the runtime and of the user's functions.
  void emit_special(const Stmt &s) override;
  void fail_unless(const Expr &condition, int code, const std::vector<Expr> &parts, size_t first_part = 0);
  void guide_unrolling(const For &, Value *, llvm::BranchInst &) override {}
  Value *compute_special(const Expr &e) override;
  Value *compute_float_function(const Expr &e) override;
  Value *call_extern(const Expr &e);

  // host_intrinsics.cpp: extern stages, memoized Funcs, prefetches and tracing.
  /// The `sylvite_buffer_t`s of the Descriptors among some operands, and their shapes, each end to end.
  struct Descriptors {
    Value *buffers, *shapes;
    std::vector<Value *> each;
  };
  Descriptors describe_buffers(std::span<const Expr> operands, bool on_device = false);
  Value *describe_memo(const Expr &e);
  Value *compute_intrinsic(const Expr &e);
  Value *call_extern_stage(const Expr &e);
  Value *report_event(const Expr &e);
  Value *zeroed_bytes(size_t bytes);
  void store_at_byte(Value *base, size_t offset, Value *value);

  /// Calls a function of runtime/entry_points.h with the call state and these arguments, and returns its error if any.
  void call_runtime(const char *name, std::vector<Value *> arguments);
  /// The same, for one whose last parameter receives a result.
  Value *ask_runtime(const char *name, std::vector<Value *> arguments, llvm::Type *result);
  llvm::CallInst *call_unchecked(const char *name, llvm::Type *result, std::vector<Value *> arguments,
                                 size_t fixed_arguments = SIZE_MAX);
  void return_if(Value *condition, Callback<Value *()> code);
  Value *text(const std::string &contents) { return host_.text(module_, contents); }

  HostContext &host_;
  std::unordered_map<uint64_t, Home> homes_;
  /// Whether the open statement has no launch in it, and has its addresses already.
  bool is_host_only_ = false;
  int64_t stack_bytes_ = 0;
  llvm::AllocaInst *closure_ = nullptr;
  uint64_t closure_slots_ = 1;
  /// Whether this is the entry point of a long pipeline, which keeps no loops of its own.
  bool outlines_root_loops_ = false;
  /// How many of this function's loops are around the open stage; -1 if it began in another function.
  int stage_depth_ = -1;
};

} // namespace sylvite::ir
