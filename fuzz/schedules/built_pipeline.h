// A script carried out through Sylvite's public API.
#pragma once

#include <map>
#include <optional>

#include <sylvite/sylvite.h>

#include "schedules/guarded_buffer.h"
#include "schedules/script.h"

namespace sylvite::fuzz {

struct BuiltInput {
  TypeRef type = nullptr;
  /// Empty if a bounds query decides them.
  Box bounds;
  /// The elements beyond those that the query asks for, on each side.
  int slack = 0;
  /// It has one of the two.
  ImageParam image;
  std::unique_ptr<GuardedBuffer> compiled_in;
};

/// Throws Invalid, and what Sylvite throws.
class BuiltPipeline {
public:
  explicit BuiltPipeline(const Script &script);

  Arrangement arrangement_of(const std::string &buffer) const;

  Target target = get_host_target();
  CompileOptions options;
  std::map<std::string, BuiltInput> inputs;
  std::map<std::string, Param<>> parameters;
  std::map<std::string, int> parameter_values;
  std::map<std::string, Func> funcs;
  std::vector<std::string> outputs;
  /// The region of the outputs in each call.
  std::vector<Box> calls;
  /// The input that each call also passes as the output, if any.
  std::string in_place_input;
  bool compiles_plain = true;
  /// If the script ends with the autoscheduler: the outputs' estimated extents, of which there may be none, and the
  /// choices that are made for it.
  std::optional<std::vector<int>> estimates;
  std::map<std::string, std::string> choices;
  /// What it did, for the tally.
  std::string automatic_schedule;

private:
  void declare(const std::string &name, const Term &value);
  void configure(const Term &setting);
  void lay_out(const Term &statement);
  Func extended(const Term &term);
  Func extern_stage(const std::string &name, const Term &term);
  Tuple tuple_of(const Term &term);
  Tuple inline_reduction(const Term &term);
  Func derived(const Term &term);
  Region region_of(const Term &term, size_t first);
  std::vector<Expr> exprs_of(const std::vector<Term> &terms);
  Expr expr_of(const Term &term);

  // In directives.cpp.
  void schedule(const Term &statement);
  bool schedule_input(BuiltInput &input, const Term &statement);
  bool schedule_func(Func &func, const Term &statement);
  bool schedule_stage(Stage stage, const Term &statement);
  Stage stage_of(const Term &term);
  VarOrRVar loop_of(const Term &owner, const Term &loop);
  LoopLevel level_of(const Term &statement);

  std::map<std::string, RDom> domains_;
  std::map<std::string, RVar> rvars_;
  std::map<std::string, Arrangement> arrangements_;
};

MemoryType memory_type_of(const Term &term);

} // namespace sylvite::fuzz
