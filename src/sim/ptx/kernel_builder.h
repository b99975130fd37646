// Turns an entry into a Kernel: resolves names through their scopes, lays out memory, and inlines every call.
#pragma once

#include "sim/ptx/module.h"

#include <unordered_map>

namespace sylvite::sim {

class KernelBuilder {
public:
  /// What a name stands for: a register, or a constant slot that holds a variable's address.
  struct Binding {
    Slot slot = sink_slot;
    Space space = Space::Register;
    Type type;
    bool is_writable = false;
  };

  KernelBuilder(const Module &module, const Unit &unit, const Function &entry);
  Kernel build();

  Binding resolve(std::string_view name, int line);
  Slot constant(uint64_t value);
  /// The slot that holds a variable's address plus an offset.
  Slot displaced(Slot address, uint64_t offset);
  const Unit &unit() const { return *frames_.back().unit; }
  Kernel &kernel() { return kernel_; }

private:
  struct Scope {
    std::unordered_map<std::string_view, Binding> names;
    std::unordered_map<std::string_view, const Variable *> register_ranges;
    std::unordered_map<std::string_view, uint32_t> labels;
    std::vector<std::pair<uint32_t, std::string_view>> unresolved_branches;
    uint32_t local_bytes_before = 0;
  };

  struct Frame {
    const Unit *unit;
    const Function *function;
    std::vector<Scope> scopes;
    std::vector<uint32_t> returns;
  };

  void finish_layout();
  void build_body(const Unit &unit, const Function &function, Scope parameters);
  void close_scope();
  void declare(const Variable &variable);
  Binding bind_memory(const Variable &variable, const Module::Symbol *symbol);
  Binding new_register(Type type);
  std::optional<Binding> find_in(Scope &scope, std::string_view name);

  Instruction start_instruction(const Statement &statement);
  uint32_t emit(Instruction instruction, bool is_branch);
  uint32_t emit_jump(Instruction instruction);
  void build_instruction(const Statement &statement);
  void build_branch(const Statement &statement);
  void build_vprintf(const Statement &statement);
  void build_indexed_branch(const Statement &statement);
  void build_call(const Statement &statement);
  void bind_arguments(const std::vector<Variable> &formals, const Operand *actuals, int line, Scope &into);

  const Module &module_;
  Kernel kernel_;
  std::vector<bool> is_branch_;
  std::vector<Frame> frames_;
  std::unordered_map<uint64_t, Slot> constant_slots_;
  std::unordered_map<Slot, uint64_t> constant_values_;
  std::unordered_map<std::string_view, Binding> special_registers_;
  std::unordered_map<const Variable *, Binding> shared_variables_;
  std::unordered_map<Slot, uint64_t> dynamic_shared_offsets_; // These get their values once the static size is known.
  uint32_t dynamic_shared_alignment_ = 1;
  uint32_t local_bytes_ = 0;
};

} // namespace sylvite::sim
