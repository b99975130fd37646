// Who reads whom among a Program's Functions.
#pragma once

#include "ir/support.h"
#include "lang/program/program.h"

namespace sylvite::ir {

/// Calls `on_expr` on each expression of the definition, in its specializations too.
void for_each_definition_expr(const Stage &stage, Callback<void(const Expr &)> on_expr);

/// Replaces each expression of the definition, in its specializations too.
void map_definition(Stage &stage, Callback<Expr(const Expr &)> on_expr);

/// Calls `on_version` on the stage and each of its specializations, with the condition under which that one runs. Those
/// that only fail, or come after one that does, are left out.
void for_each_version(const Stage &stage, Callback<void(const Stage &, const Expr &)> on_version);

/// Replaces every expression of the Program: its definitions, its schedules and the constraints on its arguments.
void map_program(Program &program, Callback<Expr(const Expr &)> on_expr);

/// The variables of the scalars, and of the shapes of the buffers.
ExprSet argument_variables(const Program &program);

/// As the schedule would say it: `f` or `f.update(0)`.
std::string stage_name(const Function &function, int stage);

/// Whether the Function's definition is substituted where it is used, so that it has no loops and no storage.
bool is_inlined(const Function &function);

/// The Function's dimension whose Var has the name of this one.
std::optional<size_t> dimension_named(const Function &function, const Expr &variable);

/// One tuple element of a Function.
struct Element {
  int function = -1;
  int index = 0;
};

class CallGraph {
public:
  struct Read {
    Expr load;
    int function;
    /// On the arguments: when a version of the stage that has this Load runs.
    Expr condition;
  };

  explicit CallGraph(const Program &program);

  /// The Function behind a Load; -1 for an input.
  Element element_of(const Expr &load) const;
  /// The distinct Loads of Functions, its own included, in one stage. Those that stand for what a leader
  /// does for its followers may have an Undefined index, which asks for no coordinate.
  const std::vector<Read> &reads(int function, int stage) const { return reads_[function][stage]; }

private:
  void add_reads_of_followers(const Program &program);

  std::unordered_map<uint64_t, Element> elements_;
  std::vector<std::vector<std::vector<Read>>> reads_;
};

} // namespace sylvite::ir
