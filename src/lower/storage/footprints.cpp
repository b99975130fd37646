#include "lower/storage/footprints.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/traverse.h"
#include "lower/nest/call_graph.h"
#include "lower/nest/conditional_hull.h"
#include "lower/nest/regions.h"
#include "sylvite/runtime/abi.h"

namespace sylvite::ir {

namespace {

/// If `s` binds the variable of a narrowed loop, the range that the loop would have had.
Interval whole_range(const Stmt &s) {
  const auto *let = s.as<Let>();
  const bool is_narrowed =
      let != nullptr && let->value.op() == Op::PromiseAtMost && let->value[0].op() == Op::PromiseAtLeast;
  return is_narrowed ? Interval{let->value[0][1], let->value[1]} : Interval();
}

/// A promise's limit, like a loop's extent, may cancel against the rest of the index.
bool is_in_a_promise(const Interval &interval, const Expr &variable) {
  const auto limit_uses_it = [&](const Expr &promise) { return uses_variable(promise[1], variable); };
  return interval.is_point() && (std::ranges::any_of(find_all(interval.min, Op::PromiseAtMost), limit_uses_it) ||
                                 std::ranges::any_of(find_all(interval.min, Op::PromiseAtLeast), limit_uses_it));
}

} // namespace

Interval relax(Interval interval, std::span<const Stmt> enclosing, Analyzer &analyzer) {
  // Loops whose extents do not depend on each other move together. Others go one at a time, from the inside out,
  // so that what a bound has in common with the next loop's can cancel.
  ExprMap<Interval> moving;
  auto flush = [&] {
    if (interval.is_point()) {
      interval = analyzer.bounds(interval.min, moving);
    } else {
      interval.min = interval.min.defined() ? analyzer.bounds(interval.min, moving).min : Expr();
      interval.max = interval.max.defined() ? analyzer.bounds(interval.max, moving).max : Expr();
    }
    moving.clear();
  };
  auto uses = [](const Interval &in, const Expr &variable) {
    return (in.min.defined() && uses_variable(in.min, variable)) ||
           (in.max.defined() && uses_variable(in.max, variable));
  };
  for (size_t i = enclosing.size(); i-- > 0;) {
    const auto *loop = enclosing[i].as<For>();
    const auto *let = enclosing[i].as<Let>();
    const Expr &variable = loop != nullptr ? loop->variable : let->variable;
    if (std::ranges::any_of(moving, [&](const auto &entry) { return uses(entry.second, variable); }) ||
        (!moving.empty() && is_in_a_promise(interval, variable))) {
      flush();
    }
    if (!uses(interval, variable)) {
      continue;
    }
    if (loop != nullptr) {
      moving[variable] = {0, loop->extent - 1};
    } else if (const Interval whole = whole_range(enclosing[i]); whole.is_bounded()) {
      moving[variable] = whole;
    } else {
      for (Expr *end : {&interval.min, &interval.max}) {
        *end = end->defined() ? substitute(*end, {{variable, let->value}}) : Expr();
      }
    }
  }
  flush();
  return interval;
}

namespace {

class FootprintFinder {
public:
  explicit FootprintFinder(const Module &module) : arguments_(argument_variables(module.program)) {
    for (const BufferArgument &buffer : module.program.buffers) {
      open_[buffer.array->id].is_argument = true;
      for (size_t d = 0; d < buffer.passed.size() && buffer.array->role == Array::Role::Output; d++) {
        output_extents_.insert(buffer.passed[d].extent);
      }
    }
    walk(module.body);
    for (const BufferArgument &buffer : module.program.buffers) {
      close(buffer.array);
    }
  }

  std::unordered_map<uint64_t, Footprint> footprints;

private:
  /// An Array whose store level is being walked.
  struct Open {
    /// How many of `enclosing_` are outside that level.
    size_t depth = 0;
    bool is_argument = false, is_stored_in_kernel = false, is_used_in_kernel = false;
    /// Each access, and for an argument the condition without which it is not made.
    std::vector<std::pair<Expr, Box>> boxes = {};
  };

  void walk(const Stmt &s) {
    if (const auto *realize = s.as<Realize>()) {
      for (const ArrayRef &array : realize->arrays) {
        open_[array->id] = {.depth = enclosing_.size(), .is_stored_in_kernel = block_loops_ > 0};
      }
      walk(realize->body);
      std::ranges::for_each(realize->arrays, [&](const ArrayRef &array) { close(array); });
      return;
    }
    if (const auto *branch = s.as<If>(); branch != nullptr && depends_only_on_arguments(branch->condition)) {
      // If no branch fits, as in a bounds query whose strides are not known yet, all of them count.
      walk_under(branch->condition, branch->then_case, fails_when(s));
      walk_under(!branch->condition, branch->else_case, boolean(false));
      return;
    }
    if (const auto *narrowed = s.as<For>(); narrowed != nullptr && whole_range(narrowed->body).is_bounded()) {
      const Let &let = *narrowed->body.as<Let>();
      walk(For{let.variable, whole_range(narrowed->body).max + 1, narrowed->kind, let.body});
      return;
    }
    if (Stmt evened = with_even_turns(s); evened.defined()) {
      walk(evened);
      return;
    }
    const auto *store = s.as<Store>();
    for_each_child(s, [](const Stmt &) {}, [&](const Expr &e) { add_accesses(e, store); });
    const auto *loop = s.as<For>();
    const auto *produce = s.as<Produce>();
    bool binds = loop != nullptr || s.kind() == StmtKind::Let;
    int is_block_loop = loop != nullptr && loop->kind == LoopKind::GPUBlock ? 1 : 0;
    const Expr outer_condition = std::exchange(condition_, condition_inside(s));
    Analyzer::Scope known = analyzer_.enter(s);
    const std::string *outer_stage = std::exchange(stage_, produce != nullptr ? &produce->name : stage_);
    if (binds) {
      enclosing_.push_back(s);
    }
    block_loops_ += is_block_loop;
    for_each_child(s, [&](const Stmt &child) { walk(child); });
    block_loops_ -= is_block_loop;
    if (binds) {
      enclosing_.pop_back();
    }
    stage_ = outer_stage;
    condition_ = outer_condition;
  }

  /// For the body of a loop or a guard. An empty reduction needs no input, though its coordinates have bounds.
  Expr condition_inside(const Stmt &s) {
    std::vector<Expr> parts;
    if (const auto *loop = s.as<For>()) {
      parts = {loop->extent > 0};
    } else if (const auto *guard = s.as<If>(); guard != nullptr && !guard->else_case.defined()) {
      parts = conjuncts(without_likely(guard->condition));
    }
    Expr all = condition_;
    for (const Expr &part : parts) {
      all = depends_only_on_arguments(part) && !uses_any(part, output_extents_) ? all && analyzer_.simplify(part) : all;
    }
    return all;
  }

  /// A persistent block's turns end with its own last tile. Intervals cannot follow that through the division, so every
  /// block is taken to have the most turns, and the promise on the tile's number says where they end.
  Stmt with_even_turns(const Stmt &s) {
    const auto *loop = s.as<For>();
    if (loop == nullptr || loop->extent.op() != Op::Div) {
      return {};
    }
    for (const Stmt &outer : enclosing_) {
      const auto *blocks = outer.as<For>();
      bool is_persistent =
          blocks != nullptr && blocks->kind == LoopKind::GPUBlock && loop->kind == LoopKind::Serial &&
          uses_variable(loop->extent, blocks->variable) &&
          analyzer_.can_prove(
              equal(substitute(loop->extent[0], {{blocks->variable, 0}}) - blocks->variable, loop->extent[0]));
      if (is_persistent) {
        return For{loop->variable, substitute(loop->extent, {{blocks->variable, 0}}), loop->kind, loop->body};
      }
    }
    return {};
  }

  /// When a chain of specializations ends in its `specialize_fail`.
  static Expr fails_when(const Stmt &s) {
    if (const auto *branch = s.as<If>(); branch != nullptr && branch->else_case.defined()) {
      const Expr rest_fails = fails_when(branch->else_case);
      return is_false(rest_fails) ? rest_fails : !branch->condition && rest_fails;
    }
    return boolean(s.as<Assert>() != nullptr && s.as<Assert>()->code == sylvite_error_code_specialize_fail);
  }

  /// What `s` touches counts `also` where the condition does not hold.
  void walk_under(const Expr &condition, const Stmt &s, const Expr &also) {
    Analyzer::Scope holds = analyzer_.assume(condition);
    Expr outer =
        std::exchange(condition_, condition_ && (is_false(also) ? without_likely(condition) : condition || also));
    walk(s);
    condition_ = outer;
  }

  bool depends_only_on_arguments(const Expr &e) const {
    return !e->reads_memory && !e->has_effects && uses_only(e, arguments_);
  }

  void add_accesses(const Expr &e, const Store *store) {
    for (Op op : {Op::Load, Op::Address}) {
      // An Address that is handed to a call, such as a prefetch, says nothing of what is touched.
      for (const Expr &access : op == Op::Load || e.op() == op ? find_all(e, op) : std::vector<Expr>()) {
        Open &open = open_.at(access->entity->id);
        open.is_used_in_kernel = open.is_used_in_kernel || block_loops_ > 0;
        // What a kernel reads of its own Funcs, it has computed: guards and predicates see to that.
        if (!open.is_stored_in_kernel || op == Op::Address || (store != nullptr && access == store->target)) {
          open.boxes.emplace_back(open.is_argument ? may_happen(access) : boolean(true), box_of(access, open));
        }
      }
    }
  }

  /// A condition on the arguments, without which the access is never made.
  Expr may_happen(const Expr &access) {
    std::vector<Expr> parts = conjuncts(access.op() == Op::Load ? without_likely(predicate_of(access)) : boolean(true));
    // A `where` may exclude every point, and the bounds of its promise then lie outside the RDom.
    for (Expr index : indices_of(access)) {
      for (; index.op() == Op::PromiseAtLeast || index.op() == Op::PromiseAtMost; index = Expr(index[0])) {
        const Expr gap = index.op() == Op::PromiseAtMost ? index[0] - index[1] : index[1] - index[0];
        // Promises inside it may keep its terms from cancelling, or be all that bounds them.
        for (const Expr &excess : {without_promises(gap), gap}) {
          if (const Expr least = relax(Interval::point(excess), enclosing_, without_loops_).min; least.defined()) {
            parts.push_back(without_loops_.simplify(least <= 0));
          }
        }
      }
    }
    Expr happens = condition_;
    for (const Expr &part : parts) {
      if (depends_only_on_arguments(part) && !is_true(part) && std::ranges::count(conjuncts(happens), part) == 0 &&
          !holds_unless_empty(part)) {
        happens = happens && part;
      }
    }
    return happens;
  }

  /// Every tail makes such a condition, which would only lengthen the checks.
  bool holds_unless_empty(const Expr &condition) {
    Expr has_points = boolean(true);
    for (const Expr &variable : find_all(condition, Op::Variable)) {
      has_points = output_extents_.contains(variable) ? has_points && variable > 0 : has_points;
    }
    const Analyzer::Scope known = without_loops_.assume(has_points);
    return !is_true(has_points) && without_loops_.can_prove(condition);
  }

  Box box_of(const Expr &access, const Open &open) {
    Box box;
    for (const Expr &index : indices_of(access)) {
      Interval interval = relax(Interval::point(index), std::span(enclosing_).subspan(open.depth), analyzer_);
      if (!interval.is_bounded()) {
        refuse_unbounded(stage_ != nullptr ? *stage_ : "The pipeline", access->entity->name, box.size(), index);
      }
      if (open.is_argument) {
        interval = within_clamps(without_idle_steps(with_terms_cancelled(interval, index), index), index);
      }

      box.push_back(std::move(interval));
    }
    return box;
  }

  /// A promise on one term keeps it from cancelling against another, as in a read along a diagonal.
  Interval with_terms_cancelled(Interval interval, const Expr &index) {
    const Expr plain = without_promises(index), cancelled = plain == index ? plain : without_loops_.simplify(plain);
    const auto is_lost = [&](const Expr &variable) {
      return !arguments_.contains(variable) && !uses_variable(cancelled, variable);
    };
    if (cancelled == plain || std::ranges::none_of(find_all(plain, Op::Variable), is_lost)) {
      return interval;
    }
    const Interval whole = relax(Interval::point(cancelled), enclosing_, analyzer_);
    return whole.is_bounded() ? Interval{analyzer_.simplify(max(interval.min, whole.min)),
                                         analyzer_.simplify(min(interval.max, whole.max))}
                              : interval;
  }

  /// A promise pulls both ends of an interval, so a step that a `where` rules out whole would count as a read at the
  /// promise's limit. Each end is bounded again, with only the promises on its own side.
  Interval without_idle_steps(Interval interval, const Expr &index) {
    Expr value = index;
    std::vector<Expr> promises;
    for (; value.op() == Op::PromiseAtLeast || value.op() == Op::PromiseAtMost; value = Expr(value[0])) {
      promises.push_back(value);
    }
    if (std::ranges::all_of(promises, [&](const Expr &promise) { return depends_only_on_arguments(promise[1]); })) {
      return interval;
    }
    Interval sides = Interval::point(value);
    for (const Expr &promise : promises) {
      Expr &side = promise.op() == Op::PromiseAtLeast ? sides.min : sides.max;
      side = make_node(promise.op(), Int(32), {side, promise[1]});
    }
    const Expr least = relax(Interval::point(sides.min), enclosing_, analyzer_).min;
    const Expr most = relax(Interval::point(sides.max), enclosing_, analyzer_).max;
    // If every step is ruled out, what is left stays within the range that the index has without the promises.
    const Interval whole = relax(Interval::point(value), enclosing_, analyzer_);
    if (least.defined() && most.defined() && whole.is_bounded()) {
      interval.min = analyzer_.simplify(min(max(interval.min, least), whole.max));
      interval.max = analyzer_.simplify(max(min(interval.max, most), interval.min));
    }
    return interval;
  }

  /// Bounding a loop at a time may lose sight of a clamp or a remainder, and then a call would be refused for no
  /// reason.
  Interval within_clamps(Interval interval, const Expr &index) {
    if (!contains_op(index, Op::Min) && !contains_op(index, Op::Max) && !contains_op(index, Op::Mod)) {
      return interval;
    }
    ExprMap<Interval> anywhere;
    for (const Expr &variable : find_all(index, Op::Variable)) {
      if (!arguments_.contains(variable)) {
        anywhere[variable] = {};
      }
    }
    const Interval clamps = without_loops_.bounds(index, anywhere);
    if (clamps.min.defined() && !analyzer_.can_prove(interval.min >= clamps.min)) {
      interval.min = max(interval.min, clamps.min);
    }
    if (clamps.max.defined() && !analyzer_.can_prove(interval.max <= clamps.max)) {
      interval.max = min(interval.max, clamps.max);
    }
    return interval;
  }

  void close(const ArrayRef &array) {
    Open open = std::move(open_.extract(array->id).mapped());
    if (open.boxes.empty()) {
      return;
    }
    // A caller need not supply what only another specialization would touch.
    ConditionalHull hull;
    for (const auto &[happens, box] : open.boxes) {
      hull.add(happens, box, analyzer_);
    }
    Box all = hull.box(analyzer_);
    if (const Expr is_touched = analyzer_.simplify(hull.condition()); !is_true(is_touched)) {
      for (Interval &interval : all) {
        interval = {select(is_touched, interval.min, 0), select(is_touched, interval.max, -1)};
      }
    }
    footprints[array->id] = {std::move(all), open.is_used_in_kernel};
  }

  Analyzer analyzer_, without_loops_;
  ExprSet arguments_, output_extents_;
  std::unordered_map<uint64_t, Open> open_;
  std::vector<Stmt> enclosing_;
  Expr condition_ = boolean(true);
  const std::string *stage_ = nullptr;
  int block_loops_ = 0;
};

} // namespace

std::unordered_map<uint64_t, Footprint> find_footprints(const Module &module) {
  return FootprintFinder(module).footprints;
}

} // namespace sylvite::ir
