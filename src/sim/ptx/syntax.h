// A PTX file as it is written: names are not yet resolved, and instructions not yet understood.
#pragma once

#include "sim/ptx/type.h"

#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace sylvite::sim {

struct Operand {
  enum Kind : uint8_t {
    Name,    // name + value
    Integer, // value
    Single,  // value holds the bits
    Double,  // value holds the bits
    Vector,  // {items}
    List,    // (items)
    Pair,    // items[0] | items[1]
    Address, // [name + value] or [name + value, {items}]; the name may be empty
  };

  Kind kind = Name;
  bool negated = false; // !name
  bool generic = false; // generic(name), in an initializer
  std::string_view name;
  uint64_t value = 0;
  std::vector<Operand> items;
};

enum class Linkage : uint8_t { Internal, Visible, Weak, External };

struct Variable {
  std::string_view name;
  Space space = Space::Register;
  Linkage linkage = Linkage::Internal;
  Type type;
  uint32_t alignment = 0;
  uint64_t size = 0;
  uint32_t range = 0; // n, for `name<n>`
  std::vector<Operand> initializer;
  int line = 0;
};

struct Statement {
  enum Kind : uint8_t { Instruction, Label, BranchTargets, OpenScope, CloseScope, Declaration };

  Kind kind = Instruction;
  bool guard_negated = false;
  int line = 0;
  std::string_view name; // The label, or the opcode with its modifiers.
  std::string_view guard;
  std::vector<Operand> operands;
  std::unique_ptr<Variable> variable;
};

struct Function {
  std::string_view name;
  Linkage linkage = Linkage::Internal;
  bool is_entry = false;
  int line = 0;
  std::vector<Variable> results, parameters;
  std::vector<Statement> body;
  uint32_t max_threads = 0;
  std::array<uint32_t, 3> required_threads{};
  uint32_t max_registers = 0;
  uint32_t min_blocks = 0;
};

/// A `// @buffer` comment, which names a parameter or a range of dynamic shared memory.
struct BufferName {
  std::string entry;
  Space space = Space::Parameter;
  uint64_t start = 0; // The parameter's index, or the range's offset.
  uint64_t size = 0;
  std::string name;
};

/// Every string_view in a unit points into its text.
struct Unit {
  std::string name; // Empty unless the unit was given one for linking.
  std::string text;
  int version = 0;              // 80 for PTX 8.0
  int target = 0;               // 90 for sm_90
  bool target_is_exact = false; // sm_90a
  std::vector<Variable> variables;
  std::vector<Function> functions; // Those with a body.
  std::vector<BufferName> buffer_names;

  std::string location(int line) const;
  /// The location and the text of a line, to end a message with.
  std::string excerpt(int line) const;
  [[noreturn]] void reject(int line, const std::string &why) const;
};

std::shared_ptr<const Unit> parse_ptx(std::string source, std::string name = "");

/// The bits of a literal, as a value of the given type.
uint64_t literal_bits(const Operand &literal, Type type);

} // namespace sylvite::sim
