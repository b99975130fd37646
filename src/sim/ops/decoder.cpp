#include "sim/ops/decoder.h"

#include "sim/error.h"

#include <algorithm>

namespace sylvite::sim {

namespace {

constexpr Handler (*families[])(Decoder &) = {
    decode_move,     decode_memory,     decode_float_arithmetic, decode_integer,    decode_bits,
    decode_compare,  decode_convert,    decode_atomic,           decode_collective, decode_synchronization,
    decode_mbarrier, decode_async_copy, decode_bulk_copy,        decode_mma,        decode_wgmma,
};

bool is_listed(std::string_view word, std::string_view list) {
  while (!list.empty()) {
    const std::string_view item = list.substr(0, list.find(' '));
    if (item == word) {
      return true;
    }
    list.remove_prefix(std::min(item.size() + 1, list.size()));
  }
  return false;
}

} // namespace

Decoder::Decoder(KernelBuilder &builder, const Statement &statement, Instruction &decoded)
    : instruction(decoded), builder_(builder), statement_(statement) {
  std::string_view rest = statement.name;
  opcode = rest.substr(0, rest.find('.'));
  rest.remove_prefix(opcode.size());
  while (!rest.empty()) {
    modifiers_.push_back(rest.substr(1, rest.find('.', 1) - 1));
    rest.remove_prefix(modifiers_.back().size() + 1);
  }
}

void Decoder::decode() {
  for (const auto family : families) {
    instruction.run = family(*this);
    if (!instruction.run) {
      continue;
    }
    if (!modifiers_.empty()) {
      reject(text("the simulator does not know .", modifiers_.front(), " here"));
    }
    if (operands_left() != 0) {
      reject("it has too many operands");
    }
    return;
  }
  builder_.unit().reject(statement_.line, text("unknown instruction ", quote(statement_.name)));
}

void Decoder::reject(const std::string &why) const {
  builder_.unit().reject(statement_.line, text("cannot run ", quote(statement_.name), ": ", why));
}

void Decoder::require_target(int capability) const {
  if (builder_.unit().target < capability) {
    reject(text("it requires .target sm_", capability, " or higher"));
  }
}

void Decoder::require_exact_target(int oldest) const {
  if (builder_.unit().target < oldest || !builder_.unit().target_is_exact) {
    reject(text("it requires .target sm_", oldest, "a, or a later one that ends in a"));
  }
}

void Decoder::require_hopper() const {
  if (builder_.unit().target != 90 || !builder_.unit().target_is_exact) {
    reject("it requires .target sm_90a");
  }
}

bool Decoder::has(std::string_view modifier) const {
  return std::find(modifiers_.begin(), modifiers_.end(), modifier) != modifiers_.end();
}

bool Decoder::has_float_type() const {
  return std::any_of(modifiers_.begin(), modifiers_.end(),
                     [](std::string_view modifier) { return type_named(modifier).value_or(b32).is_float(); });
}

bool Decoder::take(std::string_view modifier) {
  const auto found = std::find(modifiers_.begin(), modifiers_.end(), modifier);
  if (found == modifiers_.end()) {
    return false;
  }
  modifiers_.erase(found);
  return true;
}

void Decoder::require(std::string_view modifier) {
  require_any({modifier});
}

int Decoder::take_any(Names names) {
  for (const std::string_view &name : names) {
    if (take(name)) {
      return static_cast<int>(&name - names.begin());
    }
  }
  return -1;
}

int Decoder::require_any(Names names) {
  const int position = take_any(names);
  if (position < 0) {
    std::string choices;
    for (const std::string_view name : names) {
      choices += text(choices.empty() ? "." : " or .", name);
    }
    reject("it needs " + choices);
  }
  return position;
}

std::string_view Decoder::take_prefixed(std::string_view prefix) {
  for (const std::string_view modifier : modifiers_) {
    if (modifier.starts_with(prefix)) {
      take(modifier);
      return modifier;
    }
  }
  return "";
}

Type Decoder::take_type(std::string_view allowed) {
  for (const std::string_view modifier : modifiers_) {
    if (const auto type = type_named(modifier)) {
      if (!is_listed(modifier, allowed)) {
        break;
      }
      take(modifier);
      return *type;
    }
  }
  reject(text("its type must be one of: ", allowed));
}

Space Decoder::take_space() {
  for (const std::string_view modifier : modifiers_) {
    if (const auto space = space_named(modifier); space && *space != Space::Register) {
      take(modifier);
      return *space;
    }
  }
  return Space::Generic;
}

bool Decoder::take_ordering() {
  take_any({"cta", "cluster", "gpu", "sys"});
  constexpr uint32_t flags[] = {0, Acquire, Release, Acquire | Release};
  const int ordering = take_any({"relaxed", "acquire", "release", "acq_rel"});
  instruction.flags |= ordering < 0 ? 0 : flags[ordering];
  return ordering >= 0;
}

const Operand *Decoder::peek() const {
  return operands_left() != 0 ? &statement_.operands[next_operand_] : nullptr;
}

bool Decoder::next_is_predicate() {
  const Operand *operand = peek();
  return operand && operand->kind == Operand::Name &&
         builder_.resolve(operand->name, statement_.line).type == predicate_type;
}

const Operand &Decoder::next() {
  if (operands_left() == 0) {
    reject("it has too few operands");
  }
  return statement_.operands[next_operand_++];
}

void Decoder::check_type(const Operand &operand, Type declared, Type used) const {
  if ((declared == predicate_type) != (used == predicate_type) || declared.bytes() < used.bytes()) {
    reject(text(quote(operand.name), " has the wrong type"));
  }
}

void Decoder::add_result(const Operand &operand, Type type) {
  Slot slot = sink_slot;
  if (operand.kind != Operand::Name || operand.negated || operand.value != 0) {
    reject("a result must be a register");
  }
  if (operand.name != "_") {
    const KernelBuilder::Binding binding = builder_.resolve(operand.name, statement_.line);
    if (!binding.is_writable) {
      reject(text(quote(operand.name), " cannot be written"));
    }
    check_type(operand, binding.type, type);
    slot = binding.slot;
  }
  instruction.operands.push_back(slot);
  instruction.result_count++;
}

void Decoder::add_source(const Operand &operand, Type type) {
  if (operand.kind > Operand::Double) {
    reject("expected a register or a number");
  }
  if (operand.kind != Operand::Name) {
    constant_source(literal_bits(operand, type));
    return;
  }
  const KernelBuilder::Binding binding = builder_.resolve(operand.name, statement_.line);
  check_type(operand, binding.type, type);
  const bool may_negate = type == predicate_type && is_listed(opcode, "setp set vote bar barrier");
  if ((operand.negated && !may_negate) || (operand.value != 0 && binding.space == Space::Register)) {
    reject(text(quote(operand.name), " must stand alone"));
  }
  instruction.set_if(operand.negated, NegatedPredicate);
  instruction.operands.push_back(operand.value != 0 ? builder_.displaced(binding.slot, operand.value) : binding.slot);
}

void Decoder::result(Type type) {
  if (result_vector(type) != 1) {
    reject("it has one result");
  }
}

void Decoder::source(Type type) {
  if (source_vector(type) != 1) {
    reject("expected one operand, not a vector");
  }
}

void Decoder::sources(Type type, int count) {
  for (int i = 0; i < count; i++) {
    source(type);
  }
}

size_t Decoder::result_vector(Type type) {
  const Operand &operand = next();
  if (operand.kind != Operand::Vector) {
    add_result(operand, type);
    return 1;
  }
  for (const Operand &item : operand.items) {
    add_result(item, type);
  }
  return operand.items.size();
}

size_t Decoder::source_vector(Type type) {
  const Operand &operand = next();
  if (operand.kind != Operand::Vector) {
    add_source(operand, type);
    return 1;
  }
  for (const Operand &item : operand.items) {
    add_source(item, type);
  }
  return operand.items.size();
}

void Decoder::result_and_predicate(Type type) {
  const Operand &operand = next();
  Operand sink;
  sink.name = "_";
  add_result(operand.kind == Operand::Pair ? operand.items[0] : operand, type);
  add_result(operand.kind == Operand::Pair ? operand.items[1] : sink, predicate_type);
}

void Decoder::constant_source(uint64_t value) {
  instruction.operands.push_back(builder_.constant(value));
}

uint64_t Decoder::immediate() {
  const Operand &operand = next();
  if (operand.kind != Operand::Integer) {
    reject("expected an integer constant");
  }
  return operand.value;
}

size_t Decoder::address(size_t index, bool has_coordinates) {
  const Operand &operand = next();
  if (operand.kind != Operand::Address || operand.items.empty() == has_coordinates) {
    reject(has_coordinates ? "expected a tensor map and coordinates in brackets" : "expected an address in brackets");
  }
  Address &address = instruction.addresses[index];
  if (operand.name.empty()) {
    address.base = builder_.constant(operand.value);
  } else {
    const KernelBuilder::Binding binding = builder_.resolve(operand.name, statement_.line);
    check_type(operand, binding.type, b32);
    // A variable named in a generic access stands for its generic address.
    const bool needs_window = binding.space != Space::Register && instruction.space == Space::Generic;
    address.base = needs_window ? builder_.displaced(binding.slot, window_of(binding.space)) : binding.slot;
    address.offset = static_cast<int32_t>(operand.value);
    if (address.offset != static_cast<int64_t>(operand.value)) {
      reject("an address offset must fit in 32 bits");
    }
  }
  instruction.site = instruction.site != 0 ? instruction.site : kernel().site_count++;
  for (const Operand &coordinate : operand.items) {
    add_source(coordinate, s32);
  }
  return operand.items.size();
}

} // namespace sylvite::sim
