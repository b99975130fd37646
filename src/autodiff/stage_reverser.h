// The inside of `reverse_stage`. An update overwrites values that its derivative may need, so there is a way for each
// kind:
//
//   a sum        needs none of them;
//   a scan       stores each point once, so each read sees the Func as it was before or after the whole update;
//   a choice     keeps one step's value, as a maximum does, so it is enough to know which step that was;
//   a recurrence at one point, such as a product, is made a scan that keeps every step.
#pragma once

#include "autodiff/reverse_stage.h"

namespace sylvite::ir::autodiff {

/// Which value an update's read of its own Func sees.
enum class Sees : uint8_t {
  /// That of the point that it stores to.
  OwnPoint,
  /// One that no step has changed yet.
  OldValue,
  /// One that no later step will change.
  FinalValue,
  Unknown,
};

/// The update takes `value` where the condition holds, and otherwise keeps what it had.
struct Choice {
  Expr condition, value;
};

class StageReverser {
public:
  StageReverser(const FuncContents &func, size_t stage, const Adjoints &after, Producers &producers,
                Workspace &workspace)
      : func_(func), definition_(func.definitions[stage]), stage_(stage), after_(after), producers_(producers),
        workspace_(workspace) {}

  Reversed run(bool is_output);

private:
  Reversed refuse(const std::string &why) const;
  /// Gives the definition variables of its own, and puts the value that stays in the place of undef.
  void localize();
  static Expr without_undef(const Expr &e, const Expr &old);
  Expr old_value(size_t element) const { return call_func(nullptr, func_, args_, element); }
  bool is_own(const Expr &source) const { return callee_of(source) == &func_; }

  std::vector<Expr> own_reads(const Expr &e) const;
  bool reads_own(const Expr &e) const { return !own_reads(e).empty(); }

  /// In the values and the predicate.
  std::vector<Expr> all_own_reads() const;
  Axes axes_in(const Box &region) const;
  /// Whether the element's derivative with respect to its own old value is 1.
  bool passes_through(size_t element) const;
  /// Whether the element adds to its old value, and the rest of its derivative has no read that `matters`.
  bool only_adds(size_t element, Callback<bool(const Expr &)> matters) const;
  bool is_plain_sum() const;
  void deliver(Contribution contribution);
  void block(const Expr &operand, const std::string &reason);
  /// Passes on an element's adjoint to the sources that are `wanted`. `resolve` replaces the Func's reads of itself.
  void send(size_t element, const Adjoint &adjoint, Callback<Expr(const Expr &)> resolve,
            Callback<bool(const Expr &)> wanted, const Expr &condition = boolean(true));
  /// Passes an adjoint to the earlier definitions as it is, at the points where `holds`.
  void keep(size_t element, const Adjoint &adjoint, Callback<Expr(const std::vector<Expr> &)> holds);
  /// Puts these for the variables of the pure dimensions.
  Expr at(const Expr &e, const std::vector<Expr> &point) const;
  std::vector<Expr> at_own_variables(std::vector<Expr> exprs) const;
  Box joint_region() const;

  // Scans.

  /// A coordinate that moves with this RVar and no other, with the sign of that movement.
  std::optional<std::pair<size_t, int>> coordinate_of(const Axis &step) const;
  Sees sees(const Expr &read) const;
  bool stores_once() const;
  bool reverse_scan();
  /// Makes each read of the Func a read of what it is before or after the update.
  Expr with_states(const Expr &e, const Func &finished, const ExprMap<Sees> &seen) const;
  static bool is_final(const Expr &source, const ExprMap<Sees> &seen);
  /// The scan in reverse, in which each step passes its adjoint to the earlier steps that it read.
  Adjoints run_backwards(const Func &finished, const ExprMap<Sees> &seen);
  void define_backward_steps(FuncContents &scan, const std::vector<std::vector<Expr>> &points,
                             const std::vector<std::vector<Expr>> &terms, const Expr &predicate) const;
  /// `stored` are the adjoints of the values that the steps store, and at other points of the values that stay.
  void reverse_steps(const Adjoints &stored, const Func &finished, const ExprMap<Sees> &seen);

  // Choices.

  std::optional<Choice> as_choice(const Expr &e, const Expr &old) const;
  /// A Func whose first elements are the RVars of the last step that took a new value. If none did, the first is below
  /// its range. It has the form of an argmax, and the same schedules apply.
  FuncContents &find_winners(size_t element, const Choice &choice);
  bool reads_only_own_point() const;
  bool reverse_choice();

  // Recurrences.

  /// Stands in for the producers while the history is reversed, to catch its reads of the earlier definitions.
  struct Interceptor : Producers {
    explicit Interceptor(StageReverser &owner) : owner(owner) {}
    void add(Contribution contribution) override { owner.deliver(std::move(contribution)); }
    void block(const Expr &value, const std::string &reason) override { owner.block(value, reason); }
    StageReverser &owner;
  };

  /// The Func with one more dimension, along which it holds its value after each number of steps. Returns their count.
  std::pair<FuncContents *, Expr> make_history();
  bool reverse_recurrence();

  const FuncContents &func_;
  const Definition &definition_;
  size_t stage_;
  const Adjoints &after_;
  Producers &producers_;
  Workspace &workspace_;

  /// The RVars.
  Axes steps_;
  /// For each dimension its variable, or nothing if it is not pure.
  std::vector<Expr> pure_;
  std::vector<Expr> args_, values_;
  Expr predicate_;
  /// For each element, a variable that stands for its adjoint, and where that goes.
  std::vector<Expr> seeds_;
  std::vector<Flows> flows_;

  /// The Func without this update and the later ones, and the adjoints of that.
  Func before_{"before"};
  std::vector<Accumulator> previous_;
  bool is_bounded_ = true;
  /// Why those adjoints are unknown, if they are.
  std::string obstacle_;
};

} // namespace sylvite::ir::autodiff
