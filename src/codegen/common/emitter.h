// Turns flattened IR into the body of one LLVM function: all that the host and the GPU have in common.
// A bool is an i1, stored as a byte; a 16-bit float is an i16; a handle is a pointer.
#pragma once

#include <llvm/IR/IRBuilder.h>
#include <span>

#include "arith/analyzer.h"
#include "codegen/common/machine.h"
#include "ir/support.h"
#include "lower/storage/in_place.h"

namespace sylvite::ir {

/// All that host code assumes of an address, since a custom allocator need give no more than malloc does.
inline constexpr int host_alignment = 16;

/// What all the functions of one pipeline share.
struct EmitContext {
  Analyzer analyzer;
  InPlace in_place;
  bool strict_float = false;
};

class Emitter {
public:
  Emitter(const Emitter &) = delete;
  Emitter &operator=(const Emitter &) = delete;
  virtual ~Emitter() = default;

protected:
  using Value = llvm::Value;

  Emitter(llvm::Function &function, EmitContext &context, const Capabilities &capabilities);

  /// Where an Array is.
  struct Storage {
    Value *base = nullptr;
    /// In place of a base, for an Array in a GPU's registers: a variable for each element.
    std::vector<llvm::AllocaInst *> elements = {};
    /// Whether nothing writes it while the function runs.
    bool is_invariant = false;
    /// For a profile: an int64 to which each load adds its elements.
    llvm::AllocaInst *read_count = nullptr;
  };

  /// Forgets, when it ends, the values that were emitted or bound since it began.
  class [[nodiscard]] Scope {
  public:
    explicit Scope(Emitter &emitter) : emitter_(emitter), size_(emitter.pure_order_.size()) {}
    Scope(const Scope &) = delete;
    ~Scope();

  private:
    Emitter &emitter_;
    size_t size_;
  };

  /// A printf format and its arguments, each a 64-bit integer, a double or a pointer.
  struct Message {
    std::string format;
    std::vector<Value *> arguments;
  };

  // Statements.
  virtual void emit(const Stmt &s);
  /// Every kind of statement but Block, Let, If, Store, Produce, Evaluate and a serial For.
  virtual void emit_special(const Stmt &s) = 0;
  /// Prepares a finished loop for an assembler that unrolls loops itself.
  virtual void guide_unrolling(const For &loop, Value *extent, llvm::BranchInst &latch) = 0;
  /// Runs `body` for 0 <= i < extent. Returns the branch back to its start, or null if it never runs.
  llvm::BranchInst *emit_loop(Value *extent, Callback<void(Value *)> body);
  void leave_loop_if(Value *condition);
  void emit_if(Value *condition, Callback<void()> then_case);
  /// Evaluates only the side that is chosen.
  Value *emit_choice(Value *condition, Callback<Value *()> if_true, Callback<Value *()> if_false);
  /// How many serial loops of this function are open.
  int loop_depth() const { return loop_depth_; }
  /// Forgets the values that belong to one statement.
  void end_statement();

  // Expressions.
  Value *value_of(const Expr &e);
  /// A Call, Print, Require, Builtin or String.
  virtual Value *compute_special(const Expr &e) = 0;
  /// A float32 or float64 Div or Math node that the target has its own way with, or null for the usual way.
  virtual Value *compute_float_function(const Expr &e) = 0;
  /// Gives `e` a value until the current Scope ends.
  void bind(const Expr &e, Value *value);
  /// Gives a bound variable another value, and forgets all that was worked out from the old one.
  void rebind(const Expr &variable, Value *value);
  bool is_strict(const Expr &e) const { return e->strict || context_.strict_float; }
  /// Calls a C or device function of the user's, whose type follows from the arguments. They are the values of
  /// `operands`.
  llvm::CallInst *call_users_function(const std::string &name, Type result, std::span<const Expr> operands,
                                      const std::vector<Value *> &arguments);
  /// The same for a Call.
  llvm::CallInst *call_users_function(const Expr &call);
  Message message_of(const std::vector<Expr> &parts, size_t first = 0);

  // Memory.
  Value *address_of(const Expr &access);
  /// Null if no other thread can see the Array.
  virtual const char *atomic_scope(const Array &array) = 0;
  llvm::AllocaInst *entry_alloca(llvm::Type *type);

  // Types.
  llvm::Type *type_of(Type type);
  llvm::Type *memory_type_of(Type type) { return type_of(type.is_bool() ? type.with_bits(8) : type); }
  Value *to_memory(Value *value, Type type) { return builder_.CreateZExtOrBitCast(value, memory_type_of(type)); }
  Value *from_memory(Value *value, Type type) { return type.is_bool() ? builder_.CreateIsNotNull(value) : value; }
  llvm::BasicBlock *new_block() { return llvm::BasicBlock::Create(builder_.getContext(), "", &function_); }

  llvm::Function &function_;
  llvm::Module &module_;
  llvm::IRBuilder<> builder_;
  EmitContext &context_;
  Capabilities capabilities_;
  /// By the Array's id.
  std::unordered_map<uint64_t, Storage> storage_;

private:
  // emit_statements.cpp
  void emit_let(const Stmt &s);
  void emit_for(const Stmt &s);
  void emit_conditional(const If &conditional);
  void forget_impure_since(size_t size);

  // emit_values.cpp
  Value *compute(const Expr &e);
  Value *compute_constant(const Expr &e);
  Value *compute_cast(const Expr &e);
  Value *compute_float_to_integer(const Expr &e);
  Value *compute_vector_clamp(const Expr &e);
  Value *compute_reinterpret(const Expr &e);
  Value *compute_shuffle(const Expr &e);
  Value *repeat(Value *value, int times);
  Value *lane_of(Value *value, int lane);
  Value *from_lanes(Type type, Callback<Value *(int)> lane_value);

  // emit_short_floats.cpp
  bool has_arithmetic(Type type) const;
  llvm::Type *native_type_of(Type type);
  Value *as_native(Value *bits, Type type);
  Value *compute_short_float(const Expr &e);
  Value *compute_concat(const Expr &e);
  Value *compute_half_cast(const Expr &e);
  /// Null unless `e` converts an integer of so few values that they fit in the mantissa.
  Value *convert_small_integer(const Expr &e, const ConstantRange &range);

  // emit_arithmetic.cpp
  Value *compute_integer(const Expr &e);
  Value *compute_division(const Expr &e);
  Value *compute_shift(const Expr &e);
  Value *compute_float(const Expr &e);
  Value *compute_float_extreme(const Expr &e);
  Value *compute_float_remainder(const Expr &e);
  Value *compute_fused(const Expr &e);
  Value *compute_math(const Expr &e);
  Value *call_math_library(const char *function, const Expr &e);

  // emit_memory.cpp
  const Storage &storage_of(const Expr &access);
  Value *element_pointer(const Expr &access, const Expr &index);
  Value *lane_pointer(const Expr &access, int lane);
  /// Emits an address ahead of its guard, so that a run of guarded accesses shares the arithmetic.
  void prepare_address(const Expr &access);
  int loop_depth_of(const Expr &e);
  llvm::Instruction *tagged(llvm::Instruction *instruction, const Expr &access);
  Value *compute_load(const Expr &e);
  Value *load_all_lanes(const Expr &e);

  Value *load_some_lanes(const Expr &e);
  void emit_store(const Store &store);
  void store_all_lanes(const Expr &target, Value *value);
  void store_some_lanes(const Expr &target, Value *value);
  void emit_atomic(const Store &store, const char *scope);
  void emit_compare_and_swap(const Store &store, llvm::SyncScope::ID scope);

  // emit_vector_loads.cpp
  /// Null if there is no better way than a lane at a time.
  Value *load_scattered(const Expr &e);
  Value *load_strided(const Expr &e, int stride);
  Value *gather(const Expr &e);

  /// Pure values last as long as their Scope. The others last to the end of their statement at most.
  ExprMap<Value *> pure_values_, impure_values_;
  std::vector<Expr> pure_order_, impure_order_;
  /// How many loops are open, and how many of them each expression varies in.
  int loop_depth_ = 0;
  ExprMap<int> loop_depths_;
  /// The blocks that leave the innermost loop early. They get their branches when it ends.
  std::vector<llvm::BasicBlock *> loop_exits_;
  std::unordered_map<uint64_t, llvm::MDNode *> alias_tags_;
};

} // namespace sylvite::ir
