// How recipes write their steps: much as a user would call the directives.
#pragma once

#include <map>
#include <set>

#include "autoschedule/script/run_steps.h"
#include "lang/schedule/func_contents.h"

namespace sylvite::ir {

/// The first steps of a Schedule, which label the pipeline's Funcs, loops and sizes before any directive changes those.
class Prelude {
public:
  Prelude(const std::vector<FuncContents *> &funcs, const std::vector<FuncContents *> &outputs);

  const std::string &label(const FuncContents &func) const { return func_labels_.at(&func); }
  /// Of a Var or an RVar that some definition has.
  Term loop(const Expr &variable);
  /// A loop that none has.
  Term new_loop(const std::string &hint, bool is_rvar);
  /// Gives a label to a call of `output_min`, `output_extent` or `rvar_extent`.
  Term size(const FuncContents &func, const char *word, const Terms &operands);

  bool has(const std::string &label) const { return taken_.contains(label); }
  void reserve(const std::string &label) { taken_.insert(label); }
  /// Keeps it for some kernel, so that no loop or size gets it.
  void hold(const std::string &label) { held_.insert(label); }
  const Labels &values() const { return values_; }
  /// Without the loops and sizes that `rest` does not use.
  Steps steps_for(const Steps &rest) const;

private:
  Term declare(const std::string &hint, Term term);

  Steps steps_;
  Labels values_;
  std::unordered_set<std::string> taken_, held_;
  std::unordered_map<std::string, int> uses_of_hint_;
  std::unordered_map<const FuncContents *, std::string> func_labels_;
  /// How to find each loop of the pipeline, by its name and whether it is an RVar.
  std::map<std::pair<std::string, bool>, Term> own_loops_;
  std::map<std::pair<std::string, bool>, Term> loops_, new_loops_;
  std::map<std::string, Term> sizes_;
};

class Writer;

/// A Func or a stage.
class Handle {
public:
  Handle(Writer &writer, Term term) : writer_(&writer), term_(std::move(term)) {}

  operator const Term &() const { return term_; }
  const std::string &label() const { return term_.text; }
  Writer &writer() const { return *writer_; }

  Handle update(int index = 0) const { return {*writer_, method("update", {index})}; }
  /// The pure definition for 0.
  Handle stage(int index) const { return index == 0 ? *this : update(index - 1); }
  Term level(const Term &loop) const { return method("level", {loop}); }

  /// Calls a directive that returns a new Func or stage.
  Handle make(const std::string &hint, const char *directive, Terms operands = {}) const;
  /// Calls one that returns this.
  const Handle &call(const char *directive, Terms operands = {}) const;

  const Handle &split(const Term &old, const Term &outer, const Term &inner, const Term &factor) const;
  const Handle &fuse(const Term &inner, const Term &outer, const Term &fused) const {
    return call("fuse", {inner, outer, fused});
  }
  /// Makes one loop of several, innermost first.
  const Handle &fuse_all(const Terms &loops, const Term &fused) const;
  const Handle &reorder(const Terms &loops) const { return loops.size() > 1 ? call("reorder", loops) : *this; }
  const Handle &unroll(const Terms &loops) const;
  const Handle &vectorize(const Term &loop) const { return call("vectorize", {loop}); }
  const Handle &parallel(const Term &loop) const { return call("parallel", {loop}); }
  const Handle &gpu_threads(const Term &loop) const { return call("gpu_threads", {loop}); }
  const Handle &gpu_warpgroups(const Term &loop) const { return call("gpu_warpgroups", {loop}); }
  const Handle &compute_root() const { return call("compute_root"); }
  const Handle &compute_at(const Handle &consumer, const Term &loop) const {
    return call("compute_at", {consumer, loop});
  }
  const Handle &store_in(const char *memory) const { return call("store_in", {Term::name(memory)}); }

private:
  Term method(const char *name, Terms operands) const;

  Writer *writer_;
  Term term_;
};

/// The steps of one kernel.
class Writer {
public:
  Writer(Prelude &prelude, bool is_for_gpu) : prelude_(prelude), is_for_gpu_(is_for_gpu) {}

  Handle func(const FuncContents &func) { return {*this, Term::name(prelude_.label(func))}; }
  Term loop(const Expr &variable) { return prelude_.loop(variable); }
  Terms loops(const std::vector<Expr> &variables);
  Term var(const std::string &hint) { return prelude_.new_loop(hint, false); }
  Term rvar(const std::string &hint) { return prelude_.new_loop(hint, true); }
  /// A new loop of the same sort, whose name is this one's with a suffix.
  Term part_of(const Term &loop, const char *suffix);
  /// A Var of a Func that a directive has made.
  Term var_of(const Handle &func, int dimension, const std::string &hint);
  bool is_rvar(const Term &loop) const;
  Prelude &prelude() { return prelude_; }

  /// A label that nothing has yet.
  std::string fresh_label(const std::string &hint);
  /// Gives a value a label.
  Term named(const std::string &hint, Term value);

  const Steps &steps() const { return steps_; }
  /// Keeps later kernels from using its labels.
  void reserve_labels() const;

private:
  friend class Handle;

  Prelude &prelude_;
  bool is_for_gpu_;
  Steps steps_;
  std::set<std::string> own_labels_;
  /// What the last step was called on, if another call can be chained to it.
  std::optional<Term> chained_;
};

inline Terms operator+(Terms a, const Terms &b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

/// A call of `add`, `sub`, `mul`, `div`, `min` or `max`, which is folded if it can be.
Term arithmetic(const char *word, const Term &a, const Term &b);

} // namespace sylvite::ir
