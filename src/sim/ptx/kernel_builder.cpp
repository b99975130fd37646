#include "sim/ptx/kernel_builder.h"

#include "sim/error.h"
#include "sim/exec/special_registers.h"
#include "sim/ops/decoder.h"
#include "sim/ops/print.h"

#include <algorithm>
#include <charconv>

namespace sylvite::sim {

namespace {

constexpr size_t max_instructions = size_t{1} << 22;
constexpr size_t max_call_depth = 64;

/// Makes room for a variable at the end of a space, and returns its offset.
uint32_t place(const Unit &unit, const Variable &variable, uint32_t &used, uint32_t limit, const char *space) {
  const uint64_t start = (uint64_t{used} + variable.alignment - 1) & -uint64_t{variable.alignment};
  if (start + variable.size > limit) {
    unit.reject(variable.line,
                text("the kernel uses too much ", space, " (", start + variable.size, " bytes, ", limit, " max)"));
  }
  used = static_cast<uint32_t>(start + variable.size);
  return static_cast<uint32_t>(start);
}

Step jump(Warp &, const Instruction &, Mask) {
  return Step::Jump;
}
Step exit_thread(Warp &, const Instruction &, Mask) {
  return Step::Exit;
}

} // namespace

KernelBuilder::KernelBuilder(const Module &module, const Unit &unit, const Function &entry) : module_(module) {
  kernel_.name = entry.name;
  kernel_.unit = &unit;
  kernel_.function = &entry;
  kernel_.constants.emplace_back(true_slot, ~uint64_t{0});
}

Kernel KernelBuilder::build() {
  const Unit &unit = *kernel_.unit;
  Scope parameters;
  for (const Variable &parameter : kernel_.function->parameters) {
    const uint32_t limit = unit.version >= 81 ? 32764 : 4352;
    const uint32_t start = place(unit, parameter, kernel_.parameter_bytes, limit, "parameter space");
    kernel_.parameters.push_back({std::string(parameter.name), start, static_cast<uint32_t>(parameter.size)});
    parameters.names[parameter.name] = {constant(kernel_parameter_start + start), Space::Parameter, b64};
  }
  build_body(unit, *kernel_.function, std::move(parameters));

  // Every `ret` and `exit` jumps here, so that diverged lanes leave last.
  Instruction end;
  end.run = exit_thread;
  end.unit = &unit;
  end.line = kernel_.function->body.back().line;
  emit(std::move(end), false);
  rank_instructions(kernel_.code, is_branch_);
  finish_layout();
  return std::move(kernel_);
}

void KernelBuilder::finish_layout() {
  const uint32_t dynamic_start =
      (shared_start + kernel_.static_shared_bytes + dynamic_shared_alignment_ - 1) & -dynamic_shared_alignment_;
  kernel_.static_shared_bytes = dynamic_start - shared_start;
  for (const auto &[slot, offset] : dynamic_shared_offsets_) {
    kernel_.constants.emplace_back(slot, dynamic_start + offset);
  }
  for (const BufferName &buffer : kernel_.unit->buffer_names) {
    if (buffer.entry != kernel_.name) {
      continue;
    }
    if (buffer.space == Space::Shared) {
      kernel_.shared_buffers.push_back(
          {buffer.name, static_cast<uint32_t>(dynamic_start + buffer.start), static_cast<uint32_t>(buffer.size)});
    } else if (buffer.start < kernel_.parameters.size()) {
      kernel_.parameters[buffer.start].name = buffer.name;
    } else {
      kernel_.unit->reject(kernel_.function->line, text("@buffer ", quote(buffer.name), " names parameter ",
                                                        buffer.start, ", which this entry does not have"));
    }
  }
}

void KernelBuilder::build_body(const Unit &unit, const Function &function, Scope parameters) {
  frames_.push_back({&unit, &function, {}, {}});
  frames_.back().scopes.push_back(std::move(parameters));
  for (const Statement &statement : function.body) {
    switch (statement.kind) {
    case Statement::OpenScope:
      frames_.back().scopes.emplace_back().local_bytes_before = local_bytes_;
      break;
    case Statement::CloseScope:
      close_scope();
      break;
    case Statement::Declaration:
      declare(*statement.variable);
      break;
    case Statement::Label:
      if (!frames_.back().scopes.back().labels.emplace(statement.name, kernel_.code.size()).second) {
        unit.reject(statement.line, text("label ", quote(statement.name), " is defined more than once"));
      }
      break;
    case Statement::BranchTargets:
      break;
    case Statement::Instruction:
      build_instruction(statement);
      break;
    }
  }
  for (const auto &[branch, label] : frames_.back().scopes.front().unresolved_branches) {
    unit.reject(kernel_.code[branch].line, text("unknown label ", quote(label)));
  }
  for (const uint32_t branch : frames_.back().returns) {
    kernel_.code[branch].target = kernel_.code.size();
  }
  frames_.pop_back();
}

void KernelBuilder::close_scope() {
  std::vector<Scope> &scopes = frames_.back().scopes;
  const Scope &scope = scopes.back();
  for (const auto &[branch, label] : scope.unresolved_branches) {
    if (const auto found = scope.labels.find(label); found != scope.labels.end()) {
      kernel_.code[branch].target = found->second;
    } else {
      scopes[scopes.size() - 2].unresolved_branches.emplace_back(branch, label);
    }
  }
  local_bytes_ = scope.local_bytes_before;
  scopes.pop_back();
}

Slot KernelBuilder::constant(uint64_t value) {
  const auto [entry, is_new] = constant_slots_.emplace(value, kernel_.slot_count);
  if (is_new) {
    constant_values_[entry->second] = value;
    kernel_.constants.emplace_back(kernel_.slot_count++, value);
  }
  return entry->second;
}

Slot KernelBuilder::displaced(Slot address, uint64_t offset) {
  if (const auto found = constant_values_.find(address); found != constant_values_.end()) {
    return constant(found->second + offset);
  }
  dynamic_shared_offsets_[kernel_.slot_count] = offset;
  return kernel_.slot_count++;
}

KernelBuilder::Binding KernelBuilder::new_register(Type type) {
  return {kernel_.slot_count++, Space::Register, type, true};
}

void KernelBuilder::declare(const Variable &variable) {
  Scope &scope = frames_.back().scopes.back();
  if (variable.space == Space::Register && variable.range != 0) {
    scope.register_ranges[variable.name] = &variable;
  } else if (variable.space == Space::Register) {
    scope.names[variable.name] = new_register(variable.type);
  } else {
    scope.names[variable.name] = bind_memory(variable, nullptr);
  }
}

KernelBuilder::Binding KernelBuilder::bind_memory(const Variable &variable, const Module::Symbol *symbol) {
  if (variable.space == Space::Global || variable.space == Space::Constant) {
    return {constant((symbol ? *symbol : module_.symbol_of(variable)).address), variable.space, b64};
  }
  if (variable.space != Space::Shared) {
    const uint32_t start = place(unit(), variable, local_bytes_, Device::local_bytes, "local memory");
    kernel_.local_bytes = std::max(kernel_.local_bytes, local_bytes_);
    return {constant(local_start + start), variable.space, b64};
  }
  if (const auto found = shared_variables_.find(&variable); found != shared_variables_.end()) {
    return found->second;
  }
  Slot slot = sink_slot;
  if (variable.linkage == Linkage::External) {
    dynamic_shared_alignment_ = std::max(dynamic_shared_alignment_, variable.alignment);
    slot = kernel_.slot_count++;
    dynamic_shared_offsets_[slot] = 0;
  } else {
    const uint32_t start = shared_start + place(symbol ? *symbol->unit : unit(), variable, kernel_.static_shared_bytes,
                                                Device::shared_bytes_default, "static shared memory");
    kernel_.shared_buffers.push_back({std::string(variable.name), start, static_cast<uint32_t>(variable.size)});
    slot = constant(start);
  }
  return shared_variables_[&variable] = {slot, Space::Shared, b64};
}

std::optional<KernelBuilder::Binding> KernelBuilder::find_in(Scope &scope, std::string_view name) {
  if (const auto found = scope.names.find(name); found != scope.names.end()) {
    return found->second;
  }
  // The registers of a range, such as %r<100>, get their slots when first used.
  const size_t digits = name.find_last_not_of("0123456789") + 1;
  const auto range = scope.register_ranges.find(name.substr(0, digits));
  uint32_t index = 0;
  if (range == scope.register_ranges.end() ||
      std::from_chars(name.data() + digits, name.data() + name.size(), index).ec != std::errc() ||
      index >= range->second->range) {
    return std::nullopt;
  }
  return scope.names[name] = new_register(range->second->type);
}

KernelBuilder::Binding KernelBuilder::resolve(std::string_view name, int line) {
  std::vector<Scope> &scopes = frames_.back().scopes;
  for (size_t depth = scopes.size(); depth-- > 0;) {
    if (const auto binding = find_in(scopes[depth], name)) {
      return *binding;
    }
  }
  if (const Module::Symbol *symbol = module_.find(unit(), name)) {
    if (!symbol->variable) {
      unit().reject(line, text("the simulator cannot take the address of function ", quote(name)));
    }
    return bind_memory(*symbol->variable, symbol);
  }
  if (const auto found = special_registers_.find(name); found != special_registers_.end()) {
    return found->second;
  }
  if (const auto special = find_special_register(name)) {
    kernel_.special_registers.emplace_back(kernel_.slot_count, *special);
    return special_registers_[name] = {kernel_.slot_count++, Space::Register, b64};
  }
  unit().reject(line, text(name.starts_with('%') ? "unknown register " : "unresolved symbol ", quote(name)));
}

Instruction KernelBuilder::start_instruction(const Statement &statement) {
  Instruction instruction;
  instruction.unit = &unit();
  instruction.line = statement.line;
  if (!statement.guard.empty()) {
    const Binding guard = resolve(statement.guard, statement.line);
    if (guard.type != predicate_type) {
      unit().reject(statement.line, text(quote(statement.guard), " is not a predicate"));
    }
    instruction.guard = guard.slot;
    instruction.guard_flip = statement.guard_negated ? all_lanes : 0;
  }
  return instruction;
}

uint32_t KernelBuilder::emit(Instruction instruction, bool is_branch) {
  if (kernel_.code.size() == max_instructions) {
    instruction.unit->reject(instruction.line, text("the kernel has more than ", max_instructions, " instructions"));
  }
  kernel_.code.push_back(std::move(instruction));
  is_branch_.push_back(is_branch);
  return kernel_.code.size() - 1;
}

uint32_t KernelBuilder::emit_jump(Instruction instruction) {
  instruction.run = jump;
  return emit(std::move(instruction), true);
}

void KernelBuilder::build_instruction(const Statement &statement) {
  std::string_view name = statement.name;
  name.remove_suffix(name.ends_with(".uni") ? 4 : 0);
  if (name == "bra") {
    build_branch(statement);
  } else if (name == "brx.idx") {
    build_indexed_branch(statement);
  } else if (name == "call") {
    build_call(statement);
  } else if (name == "ret" || name == "exit") {
    (name == "ret" ? frames_.back() : frames_.front()).returns.push_back(emit_jump(start_instruction(statement)));
  } else {
    Instruction instruction = start_instruction(statement);
    Decoder(*this, statement, instruction).decode();
    emit(std::move(instruction), false);
  }
}

void KernelBuilder::build_branch(const Statement &statement) {
  if (statement.operands.size() != 1 || statement.operands[0].kind != Operand::Name) {
    unit().reject(statement.line, "a branch takes one label");
  }
  const uint32_t branch = emit_jump(start_instruction(statement));
  frames_.back().scopes.back().unresolved_branches.emplace_back(branch, statement.operands[0].name);
}

/// As a comparison and a branch for each target, and a trap for an index past them.
void KernelBuilder::build_indexed_branch(const Statement &statement) {
  const std::vector<Statement> &body = frames_.back().function->body;
  const auto targets = std::find_if(body.begin(), body.end(), [&](const Statement &list) {
    return list.kind == Statement::BranchTargets && statement.operands.size() == 2 &&
           list.name == statement.operands[1].name;
  });
  if (targets == body.end() || !statement.guard.empty()) {
    unit().reject(statement.line, "the simulator runs brx.idx unguarded, with an index and a .branchtargets list");
  }
  // No PTX name has a space.
  constexpr std::string_view is_chosen = "% is chosen";
  frames_.back().scopes.back().names[is_chosen] = new_register(predicate_type);
  auto build = [&](std::string_view opcode, std::string_view guard, std::vector<Operand> operands) {
    build_instruction({Statement::Instruction, false, statement.line, opcode, guard, std::move(operands), nullptr});
  };
  for (uint64_t index = 0; index < targets->operands.size(); index++) {
    build("setp.eq.u32", {},
          {{Operand::Name, false, false, is_chosen, 0, {}},
           statement.operands[0],
           {Operand::Integer, false, false, {}, index, {}}});
    build("bra", is_chosen, {targets->operands[index]});
  }
  build("trap", {}, {});
}

void KernelBuilder::bind_arguments(const std::vector<Variable> &formals, const Operand *actuals, int line,
                                   Scope &into) {
  if (formals.size() != (actuals ? actuals->items.size() : 0)) {
    unit().reject(line, "the call does not match the function's parameters");
  }
  for (size_t i = 0; i < formals.size(); i++) {
    const Binding actual = resolve(actuals->items[i].name, line);
    if (actual.space != Space::Parameter || formals[i].space != Space::Parameter) {
      unit().reject(line, "the simulator passes arguments and results in .param variables only");
    }
    into.names[formals[i].name] = actual;
  }
}

void KernelBuilder::build_vprintf(const Statement &statement) {
  const std::vector<Operand> &operands = statement.operands;
  if (operands.size() != 3 || operands[0].items.size() != 1 || operands[2].items.size() != 2) {
    unit().reject(statement.line, "vprintf has one result and two parameters");
  }
  Instruction instruction = start_instruction(statement);
  instruction.run = run_vprintf;
  size_t index = 0;
  for (const Operand *actual : {&operands[0].items[0], &operands[2].items[0], &operands[2].items[1]}) {
    const Binding binding = resolve(actual->name, statement.line);
    if (binding.space != Space::Parameter) {
      unit().reject(statement.line, "the simulator passes arguments and results in .param variables only");
    }
    instruction.addresses[index++].base = binding.slot;
  }
  emit(std::move(instruction), false);
}

void KernelBuilder::build_call(const Statement &statement) {
  const std::vector<Operand> &operands = statement.operands;
  const size_t at = !operands.empty() && operands[0].kind == Operand::List ? 1 : 0;
  if (at >= operands.size() || operands[at].kind != Operand::Name || operands.size() > at + 2) {
    unit().reject(statement.line, "the simulator runs direct calls only");
  }
  const Module::Symbol *callee = module_.find(unit(), operands[at].name);
  if (!callee && operands[at].name == "vprintf") {
    build_vprintf(statement);
    return;
  }
  if (!callee || !callee->function || callee->function->is_entry) {
    unit().reject(statement.line, text("unresolved function ", quote(operands[at].name)));
  }
  const auto is_callee = [&](const Frame &frame) { return frame.function == callee->function; };
  if (frames_.size() == max_call_depth || std::any_of(frames_.begin(), frames_.end(), is_callee)) {
    unit().reject(statement.line, text("the simulator cannot run the recursive call of ", quote(operands[at].name)));
  }
  Scope parameters;
  bind_arguments(callee->function->results, at == 1 ? operands.data() : nullptr, statement.line, parameters);
  bind_arguments(callee->function->parameters, at + 1 < operands.size() ? &operands[at + 1] : nullptr, statement.line,
                 parameters);

  // The lanes that do not call jump over the inlined body.
  Instruction skip = start_instruction(statement);
  skip.guard = statement.guard.empty() ? constant(~uint64_t{0}) : skip.guard;
  skip.guard_flip = ~skip.guard_flip;
  const uint32_t branch = emit_jump(std::move(skip));
  build_body(*callee->unit, *callee->function, std::move(parameters));
  kernel_.code[branch].target = kernel_.code.size();
}

} // namespace sylvite::sim
