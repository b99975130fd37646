#include "lower/loops/partition_loops.h"

#include <algorithm>

#include "arith/linear.h"
#include "arith/simplify_stmt.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lower/loops/usual_case.h"

// A nest is partitioned once, at the outermost loop where every mark in it can be decided: the tile loop of a tiled
// stencil, or the loop along the row of an untiled one. The copies are partitioned again only at their innermost loops,
// which serves tiles on the edge. So a statement has at most four copies, however deep it lies.

namespace sylvite::ir {

namespace {

bool has_own_marks(const Stmt &s) {
  bool found = false;
  for_each_child(s, [](const Stmt &) {}, [&](const Expr &e) { found = found || contains_op(e, Op::Likely); });
  return found;
}

bool has_marks(const Stmt &s) {
  return contains(s, [](const Stmt &inner) { return has_own_marks(inner); });
}

bool synchronizes(const Stmt &s) {
  return contains(s, [](const Stmt &inner) {
    return inner.kind() == StmtKind::Barrier || inner.kind() == StmtKind::Commit || inner.kind() == StmtKind::Wait ||
           inner.kind() == StmtKind::Instruction;
  });
}

bool has_long_loop(const Stmt &s) {
  return contains(s, [](const Stmt &inner) { return inner.as<For>() != nullptr && is_long_loop(*inner.as<For>()); });
}

/// Whether copying `s` would copy a whole stage that has no marks, and that no marked guard or unrolled loop is around.
bool has_unmarked_stage(const Stmt &s) {
  const auto *loop = s.as<For>();
  if (has_own_marks(s) || (loop != nullptr && loop->kind != LoopKind::Serial)) {
    return false;
  }
  bool found = false;
  for_each_child(s, [&](const Stmt &child) {
    found = found || (has_marks(child) ? has_unmarked_stage(child) : contains(child, StmtKind::For));
  });
  return found;
}

/// The iterations of a loop in which the usual case holds.
class SteadyRange {
public:
  SteadyRange(const Expr &variable, Analyzer &analyzer) : variable_(variable), analyzer_(analyzer) {}

  /// False if the iterations are not known to be consecutive.
  bool solve(const UsualCase &usual) {
    for (const Expr &condition : usual.conditions) {
      if (uses_variable(condition, variable_)) {
        return false;
      }
      invariant = invariant && condition;
    }
    return std::all_of(usual.at_most_zero.begin(), usual.at_most_zero.end(), [&](const Expr &e) {
      steps_left_ = 64;
      return solve(e);
    });
  }

  /// Undefined where there is no limit. `end` is one past the last.
  Expr begin, end;
  /// Unless this holds there are none.
  Expr invariant = boolean(true);

private:
  /// Of e <= 0.
  bool solve(const Expr &e) {
    Linear form = linear_form(analyzer_.simplify(e));
    auto varies = [&](const Linear::Term &term) { return uses_variable(term.atom, variable_); };
    auto count = std::count_if(form.terms.begin(), form.terms.end(), varies);
    if (count == 0) {
      invariant = invariant && e <= 0;
      return true;
    }
    if (form.type != Int(32) || --steps_left_ < 0) {
      return false;
    }
    auto term = std::find_if(form.terms.begin(), form.terms.end(), [&](const Linear::Term &candidate) {
      return varies(candidate) && (count == 1 || is_extreme(candidate.atom));
    });
    if (term == form.terms.end()) {
      return false;
    }
    Expr atom = term->atom;
    int factor = static_cast<int>(term->coefficient);
    form.terms.erase(term);
    Expr rest = form.to_expr();

    if (is_extreme(atom)) {
      auto solve_with = [&](const Expr &side) { return solve(side * factor + rest); };
      bool needs_both = (atom.op() == Op::Max) == (factor > 0);
      return needs_both ? solve_with(atom[0]) && solve_with(atom[1])
                        : solve_with(uses_variable(atom[0], variable_) ? atom[0] : atom[1]);
    }
    // The atom is less than this if its factor is positive, and otherwise at least this.
    Expr limit = factor > 0 ? (0 - rest) / factor + 1 : ceil_div(rest, -factor);
    if (atom.op() == Op::Div && as_int(atom[1]).value_or(0) > 0) {
      return solve(factor > 0 ? atom[0] - limit * atom[1] + 1 : limit * atom[1] - atom[0]);
    }
    if (atom != variable_) {
      return false;
    }
    if (factor > 0) {
      end = end.defined() ? min(end, limit) : limit;
    } else {
      begin = begin.defined() ? max(begin, limit) : limit;
    }
    return true;
  }

  const Expr &variable_;
  Analyzer &analyzer_;
  /// Each nested Min or Max may double the work.
  int steps_left_ = 0;
};

class Partitioner {
public:
  explicit Partitioner(Symbols &symbols) : symbols_(symbols) {}

  /// With `innermost_only`, `s` is already one of two copies.
  Stmt on_host(const Stmt &s, bool innermost_only) {
    if (const auto *launch = s.as<Launch>()) {
      return on_launch(s, *launch);
    }
    if (const auto *loop = s.as<For>()) {
      if (!has_marks(loop->body)) {
        return s;
      }
      if (is_candidate(*loop, innermost_only) && !contains(s, StmtKind::Launch)) {
        if (Stmt result = partition(s, innermost_only); result.defined()) {
          return result;
        }
      }
    }
    return descend(s, [&](const Stmt &child) { return on_host(child, innermost_only); });
  }

private:
  static bool is_candidate(const For &loop, bool innermost_only) {
    if (loop.partition == Partition::Always || innermost_only) {
      return is_long_loop(loop) && (loop.partition == Partition::Always || !has_long_loop(loop.body));
    }
    return (loop.kind == LoopKind::Serial || loop.kind == LoopKind::Parallel) && loop.partition != Partition::Never;
  }

  /// Runs `work` knowing what holds in the body of `s`.
  Stmt inside(const Stmt &s, Callback<Stmt()> work) {
    Analyzer::Scope scope = here_.analyzer.enter(s);
    const auto *let = s.as<Let>();
    const auto *loop = s.as<For>();
    if (let != nullptr && here_.relaxed.innermost_in(let->value) != nullptr) {
      return here_.relaxed.with_let(*let, work);
    }
    // A loop inside a vectorized one must have the same range in every lane.
    if (loop != nullptr && loop->kind == LoopKind::Vectorized && !in_kernel_) {
      const Interval lanes{0, loop->extent->reads_memory ? Expr() : without_likely(loop->extent) - 1};
      return here_.relaxed.with({loop->variable, lanes, RelaxedVariables::Kind::VectorLanes}, work);
    }
    if (loop == nullptr && (let == nullptr || !uses_any(let->value, here_.varying))) {
      return work();
    }
    const Expr &variable = loop != nullptr ? loop->variable : let->variable;
    here_.varying.insert(variable);
    if (loop != nullptr ? loop->partition == Partition::Never : uses_any(let->value, here_.never)) {
      here_.never.insert(variable);
    }
    Stmt result = work();
    here_.varying.erase(variable);
    here_.never.erase(variable);
    return result;
  }

  Stmt descend(const Stmt &s, Callback<Stmt(const Stmt &)> on_child) {
    if (const auto *branch = s.as<If>()) {
      auto side = [&](const Stmt &child, const Expr &holds) {
        Analyzer::Scope scope = here_.analyzer.assume(holds);
        return child.defined() ? here_.relaxed.narrowed(holds, [&] { return on_child(child); }) : child;
      };
      Expr condition = without_likely(branch->condition);
      return If{branch->condition, side(branch->then_case, condition), side(branch->else_case, !condition)};
    }
    return inside(s, [&] { return map_children(s, on_child); });
  }

  /// The condition also decides clamps that have no mark, such as those in a producer's bounds.
  Stmt steady_body(const UsualCase &usual) {
    Analyzer::Scope scope = here_.analyzer.assume(usual.condition());
    return simplify(usual.body, here_.analyzer);
  }

  /// Undefined if this is not the loop to partition.
  Stmt partition(const Stmt &s, bool innermost_only) {
    const For &loop = *s.as<For>();
    return inside(s, [&]() -> Stmt {
      bool is_forced = loop.partition == Partition::Always;
      UsualCase usual = usual_case(loop.body, loop.variable, !is_forced, here_);
      Expr condition = usual.condition();
      bool varies = uses_variable(condition, loop.variable);
      auto with_body = [&](const Stmt &body) { return For{loop.variable, loop.extent, loop.kind, body}; };
      if (usual.belongs_further_in) {
        return {};
      }
      if (is_true(condition)) {
        return with_body(in_kernel_ ? in_kernel(usual.body) : on_host(usual.body, innermost_only));
      }
      if (!is_forced && (!usual.saves_work || (innermost_only && !varies))) {
        return {};
      }

      Stmt steady = steady_body(usual);
      Stmt general = loop.body;
      if (!innermost_only && !in_kernel_) {
        steady = on_host(steady, true);
        general = on_host(general, true);
      }
      if (!varies) {
        return If{condition, with_body(steady), with_body(general)};
      }
      SteadyRange range(loop.variable, here_.analyzer);
      if (loop.kind == LoopKind::Serial && range.solve(usual)) {
        return split_range(loop, range, steady, general);
      }
      return with_body(If{condition, steady, general});
    });
  }

  Stmt split_range(const For &loop, const SteadyRange &range, const Stmt &steady, const Stmt &general) {
    const std::string &name = loop.variable->entity->name;
    auto run = [&](const Expr &from, const Expr &to, const Stmt &body) -> Stmt {
      if (is_constant(from, 0)) {
        return For{loop.variable, to, LoopKind::Serial, body};
      }
      Expr step = symbols_.variable(name + ".step");
      return For{step, to - from, LoopKind::Serial, Let{loop.variable, step + from, body}};
    };
    Expr extent = symbols_.variable(name + ".extent");
    Expr begin = range.begin.defined() ? symbols_.variable(name + ".steady_begin") : Expr(0);
    Expr end = symbols_.variable(name + ".steady_end");

    Stmt result;
    if (range.begin.defined()) {
      // The first pass runs the edge before the steady range, and then that range. The second runs the edge after it.
      Expr pass = symbols_.variable(name + ".pass");
      Expr from = symbols_.variable(name + ".edge_begin");
      Expr is_first = equal(pass, 0);
      Stmt edge = Let{from, select(is_first, 0, end), run(from, select(is_first, begin, extent), general)};
      result = For{pass, 2, LoopKind::Serial, block({edge, If{is_first, run(begin, end, steady)}})};
    } else {
      result = block({run(begin, end, steady), run(end, extent, general)});
    }
    Expr last = range.end.defined() ? min(range.end, extent) : extent;
    result = Let{end, select(range.invariant, max(last, begin), begin), result};
    if (range.begin.defined()) {
      result = Let{begin, clamp(range.begin, 0, extent), result};
    }
    return Let{extent, loop.extent, result};
  }

  Stmt on_launch(const Stmt &s, Launch launch) {
    Analyzer::Scope scope = here_.analyzer.enter(s);
    for (const Launch::Axis &axis : launch.blocks) {
      if (axis.variable.defined()) {
        here_.varying.insert(axis.variable);
      }
    }
    in_kernel_ = true;
    launch.body = over_threads(launch, 0);
    in_kernel_ = false;
    for (const Launch::Axis &axis : launch.blocks) {
      if (axis.variable.defined()) {
        here_.varying.erase(axis.variable);
      }
    }
    return launch;
  }

  /// Relaxes the thread ids, so that every branch made in the kernel is uniform over a block.
  Stmt over_threads(const Launch &launch, size_t axis) {
    if (axis == launch.threads.size()) {
      return in_kernel(launch.body);
    }
    const auto &[id, extent] = launch.threads[axis];
    auto rest = [&] { return over_threads(launch, axis + 1); };
    return id.defined() ? here_.relaxed.with({id, {0, without_likely(extent) - 1}, RelaxedVariables::Kind::Other}, rest)
                        : rest();
  }

  static bool may_copy(const Stmt &s) { return has_marks(s) && !synchronizes(s) && !has_unmarked_stage(s); }

  Stmt in_kernel(const Stmt &s) {
    if (!has_marks(s)) {
      return s;
    }
    if (const auto *sequence = s.as<Block>()) {
      return in_kernel(sequence->stmts);
    }
    const auto *loop = s.as<For>();
    const auto *branch = s.as<If>();
    // To test the block and then the thread is no cheaper than one guard alone.
    bool is_lone_guard = branch != nullptr && !has_marks(branch->then_case) && !has_marks(branch->else_case);
    if (loop != nullptr && loop->partition == Partition::Always && loop->kind == LoopKind::Serial && synchronizes(s)) {
      return partition(s, false);
    }
    if ((loop != nullptr || has_own_marks(s)) && !is_lone_guard && may_copy(s)) {
      Stmt result = version(s);
      if (!result.defined() && loop != nullptr && is_candidate(*loop, false)) {
        result = partition(s, false);
      }
      if (result.defined()) {
        return result;
      }
    }
    return descend(s, [&](const Stmt &child) { return in_kernel(child); });
  }

  Stmt in_kernel(const std::vector<Stmt> &stmts) {
    std::vector<Stmt> results;
    for (auto next = stmts.begin(); next != stmts.end();) {
      auto end = std::max(next + 1, std::find_if_not(next, stmts.end(), may_copy));
      if (Stmt shared = end - next > 1 ? version(block({next, end})) : Stmt(); shared.defined()) {
        results.push_back(shared);
        next = end;
      }
      for (; next != end; ++next) {
        results.push_back(in_kernel(*next));
      }
    }
    return block(std::move(results));
  }

  /// A branch between the usual case and `s`; undefined if that would gain nothing here.
  Stmt version(const Stmt &s) {
    UsualCase usual = usual_case(s, {}, true, here_);
    if (usual.belongs_further_in || !usual.saves_work) {
      return {};
    }
    return If{usual.condition(), steady_body(usual), s};
  }

  Symbols &symbols_;
  Surroundings here_;
  bool in_kernel_ = false;
};

} // namespace

void partition_loops(Module &module) {
  Stmt partitioned = Partitioner(module.program.symbols).on_host(module.body, false);
  module.body = simplify(rewrite(partitioned, Op::Likely, [](const Expr &mark) { return mark[0]; }));
}

} // namespace sylvite::ir
