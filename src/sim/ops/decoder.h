// Reads one instruction's modifiers and operands, and picks the function that executes it.
// Whatever an instruction's family does not take is an error, so that no modifier is ever ignored.
#pragma once

#include "sim/ptx/kernel_builder.h"

#include <initializer_list>

namespace sylvite::sim {

class Decoder {
public:
  using Names = std::initializer_list<std::string_view>;

  Decoder(KernelBuilder &builder, const Statement &statement, Instruction &decoded);
  void decode();
  [[noreturn]] void reject(const std::string &why) const;
  void require_target(int capability) const;
  void require_exact_target(int oldest) const;
  void require_hopper() const; // sm_90a

  // Modifiers, in any order.
  bool has(std::string_view modifier) const;
  bool has_float_type() const;
  bool take(std::string_view modifier);
  void require(std::string_view modifier);
  void take_flag(std::string_view modifier, uint32_t flag) { instruction.set_if(take(modifier), flag); }
  /// The position in `names` of the one that was taken, or -1.
  int take_any(Names names);
  int require_any(Names names);
  std::string_view take_prefixed(std::string_view prefix);
  /// The first type that is left, which must be one of a space-separated list.
  Type take_type(std::string_view allowed);
  Space take_space();
  /// Takes a scope and .relaxed, .acquire, .release or .acq_rel, and says whether there was one of the latter.
  bool take_ordering();

  // Operands, in order.
  const Operand *peek() const;
  bool next_is_predicate();
  size_t operands_left() const { return statement_.operands.size() - next_operand_; }
  void result(Type type);
  void source(Type type);
  void sources(Type type, int count);
  /// A vector in braces, or a single operand. They return its length.
  size_t result_vector(Type type);
  size_t source_vector(Type type);
  /// `d` or `d|p`. A missing predicate goes to the sink.
  void result_and_predicate(Type type);
  void constant_source(uint64_t value);
  uint64_t immediate();
  /// Returns how many tensor coordinates came with it, which become sources.
  size_t address(size_t index, bool has_coordinates = false);
  void skip_operand() { next(); }

  Kernel &kernel() { return builder_.kernel(); }

  Instruction &instruction;
  std::string_view opcode;

private:
  const Operand &next();
  void add_result(const Operand &operand, Type type);
  void add_source(const Operand &operand, Type type);
  void check_type(const Operand &operand, Type declared, Type used) const;

  KernelBuilder &builder_;
  const Statement &statement_;
  std::vector<std::string_view> modifiers_;
  size_t next_operand_ = 0;
};

// The families of instructions. Each returns a null handler for an opcode that is not its own.
Handler decode_move(Decoder &decoder);
Handler decode_memory(Decoder &decoder);
Handler decode_float_arithmetic(Decoder &decoder);
Handler decode_integer(Decoder &decoder);
Handler decode_bits(Decoder &decoder);
Handler decode_compare(Decoder &decoder);
Handler decode_convert(Decoder &decoder);
Handler decode_atomic(Decoder &decoder);
Handler decode_collective(Decoder &decoder);
Handler decode_synchronization(Decoder &decoder);
Handler decode_mbarrier(Decoder &decoder);
Handler decode_async_copy(Decoder &decoder);
Handler decode_bulk_copy(Decoder &decoder);
Handler decode_mma(Decoder &decoder);
Handler decode_wgmma(Decoder &decoder);

} // namespace sylvite::sim
