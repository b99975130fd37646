// A pipeline and its schedule at the moment of compiling, as plain data with no ties to the user's objects. All of its
// entities come from its own Symbols, in traversal order, so equal pipelines give equal Programs.
#pragma once

#include "lang/schedule/schedule.h"

struct sylvite_buffer_t;

namespace sylvite {
struct CompileOptions;
} // namespace sylvite

namespace sylvite::ir {

struct ReductionVariable {
  /// The variable's name is its loop's name.
  Expr variable, min, extent;
};

struct Specialization;

/// One definition: function(args) = values, at each point of the pure variables and the reduction where the predicate
/// holds. It reads Funcs, its own included, and inputs by Loads, whose indices are coordinates.
struct Stage {
  /// Dimension d is pure if args[d] is the Function's variables[d].
  /// An update with `scatter` stores to further points, in order, once all is computed. Each adds to `values` a Load
  /// of that point, and then its own values.
  std::vector<Expr> args, values;
  /// Innermost first.
  std::vector<ReductionVariable> reduction;
  /// Always defined.
  Expr predicate;
  StageSchedule schedule;
  /// The first whose condition holds runs in place of this stage. After `rfactor` it may have other values and RVars.
  std::vector<Specialization> specializations;
  OnlineParts online = {};
};

struct Specialization {
  Expr condition;
  Stage stage;
  /// From `specialize_fail`: the call fails with this message.
  std::optional<std::string> failure;
};

struct Function {
  std::string name;
  /// Each variable's name is its loop's name.
  std::vector<Expr> variables;
  /// One for each tuple element. Those of an output are also in Program::buffers.
  std::vector<ArrayRef> arrays;
  /// The pure definition, then the updates.
  std::vector<Stage> stages;
  /// An output is computed and stored at Root.
  FunctionSchedule schedule;
  bool is_output = false;
  /// From `define_extern`. Its one stage has a Call as each value, in whose operands a Load stands for a whole Array.
  bool is_extern = false;
  std::vector<std::string> trace_tags;
  /// For a follower: the index of its leader, which comes after it and before its other readers. Otherwise -1.
  int leader = -1;
  Following role = Following::Reduction;
};

struct ScalarArgument {
  Expr variable;
  /// From `set_range`; may be undefined.
  Expr min, max;
  /// Lowering adds scalars that the caller does not pass, which have the value of this EntryValue.
  Expr source = {};
};

/// What the user has said about an input as a table.
struct TableRequest {
  MemoryType memory = MemoryType::Auto;
  bool is_immutable = false;
  /// 0 if no maximum is declared.
  int64_t max_bytes = 0;

  friend bool operator==(const TableRequest &, const TableRequest &) = default;
};

/// An ImageParam, a Buffer that a definition uses, or an output.
struct BufferArgument {
  struct Dimension {
    Expr min, extent, stride;
  };
  ArrayRef array;
  /// Variables for what the caller's descriptor says.
  std::vector<Dimension> passed;
  /// The same with the constraints applied, which is what the rest of the Program uses. A call checks that they agree.
  /// The elements of an output tuple take their mins and extents from the first.
  std::vector<Dimension> shape;
  /// Of the first element, in bytes: the element's size, unless `set_host_alignment` promised more.
  int alignment = 1;
  TableRequest table = {};
  /// The buffer that every call passes, if there is one. It lives as long as the Snapshot.
  const sylvite_buffer_t *known = nullptr;
};

/// From `add_requirement`.
struct Requirement {
  Expr condition;
  std::vector<Expr> message;
};

struct Program {
  std::string name;
  Symbols symbols;
  /// Producers before their consumers. Wrappers are Functions like any other.
  std::vector<Function> functions;
  std::vector<ScalarArgument> scalars;
  /// Inputs, then outputs in the pipeline's order.
  std::vector<BufferArgument> buffers;
  std::vector<Requirement> requirements;
  /// The inputs whose loads are traced.
  std::vector<ArrayRef> traced_inputs;
  /// From `trace_pipeline`.
  bool is_traced = false;
  /// Null for the defaults.
  std::shared_ptr<const CompileOptions> options;
};

} // namespace sylvite::ir
