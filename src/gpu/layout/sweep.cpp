#include "gpu/layout/sweep.h"

#include <algorithm>
#include <ranges>

#include "gpu/layout/layouts.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lang/schedule/gpu_sizes.h"

namespace sylvite::ir {

Warpgroups::Warpgroups(const For *loop, int count, const std::string &name, Symbols &symbols)
    : thread{symbols.variable(name + ".thread"), warpgroup_size},
      group{loop != nullptr ? loop->variable : symbols.variable(name + ".warpgroup"), count},
      has_own_loop(loop == nullptr) {}

Stmt Warpgroups::run(const Stmt &body) const {
  const Stmt threads = For{thread.variable, thread.extent, LoopKind::GPUThread, body};
  return has_own_loop ? For{group.variable, group.extent, LoopKind::GPUWarpgroup, threads} : threads;
}

ThreadSpace Warpgroups::space() const {
  const std::optional<ThreadSpace> space = ThreadSpace::of(std::array{thread, group});
  if (!space) {
    user_error("The gpu_warpgroup loop ", group.variable, " needs a constant extent of at most ",
               most_threads / warpgroup_size, ". Split it by a constant.");
  }
  return *space;
}

Analyzer::Scope Warpgroups::bind_thread(Analyzer &analyzer) const {
  return analyzer.bind(thread.variable, {0, warpgroup_size - 1});
}

std::optional<PlainNest> PlainNest::of(const Stmt &s) {
  PlainNest nest{{}, s};
  while (const auto *loop = nest.body.as<For>()) {
    if (is_gpu_loop(loop->kind)) {
      return std::nullopt;
    }
    nest.loops.push_back(loop);
    nest.body = loop->body;
  }
  auto is_compound = [](const Stmt &inner) {
    return inner.kind() == StmtKind::For || inner.kind() == StmtKind::Produce;
  };
  return !nest.loops.empty() && !contains(nest.body, is_compound) ? std::optional(nest) : std::nullopt;
}

void Sweep::bind(Analyzer &analyzer, ScopeStack &known) const {
  known.scopes.push_back(threads.bind_thread(analyzer));
  if (threads.has_own_loop) {
    known.scopes.push_back(analyzer.bind(threads.group.variable, {0, threads.group.extent - 1}));
  }
  for (const Step &step : steps) {
    if (step.digit.is_register()) {
      known.scopes.push_back(analyzer.bind(step.loop.variable, {0, step.loop.extent - 1}));
    }
  }
}

Expr Sweep::is_inside(const std::vector<const For *> &loops) const {
  Expr all = boolean(true);
  for (const For *loop : loops) {
    all = all && 0 <= loop->variable && loop->variable < loop->extent;
  }
  return all;
}

Stmt Sweep::over_registers(Stmt body, Callback<bool(const Step &)> matters) const {
  std::vector<const Step *> loops;
  for (const Step &step : steps) {
    if (step.digit.is_register() && matters(step)) {
      loops.push_back(&step);
    }
  }
  // Neighbours in memory come together, so that their accesses can merge.
  std::ranges::sort(loops, {}, [](const Step *step) { return std::pair(step->digit.stride, step); });
  for (const Step *step : loops) {
    body = For{step->loop.variable, step->loop.extent, LoopKind::Unrolled, body};
  }
  return body;
}

Expr Sweep::is_first_copy(Callback<bool(const Step &)> matters) const {
  const ThreadSpace space = threads.space();
  // An enclosing loop's warpgroups each have work of their own.
  Expr rest = threads.has_own_loop ? space.number() : threads.thread.variable;
  for (const Step &step : steps) {
    if (!step.digit.is_register() && matters(step) && (threads.has_own_loop || step.digit.unit < warpgroup_size)) {
      rest = rest - space.own(step.digit) * step.digit.unit;
    }
  }
  const std::vector<int32_t> &values = space.values(rest);
  return std::ranges::count(values, 0) == std::ssize(values) ? boolean(true) : rest < 1;
}

Stmt Sweep::inside_other_loops(Stmt body) const {
  for (const For *loop : std::views::reverse(other_loops)) {
    body = For{loop->variable, loop->extent, loop->kind, body, loop->partition};
  }
  return body;
}

namespace {

class SweepBuilder {
public:
  SweepBuilder(const PlainNest &nest, const Expr &anchor, Sweep &sweep, Symbols &symbols, Analyzer &analyzer)
      : nest_(nest), anchor_(anchor), sweep_(sweep), symbols_(symbols), analyzer_(analyzer) {}

  /// Leaves the number alone if the nest does not run along it.
  void share_out(const Distribution::Number &number) {
    std::vector<std::pair<int, const For *>> loops;
    for (size_t d = 0; d < number.weights.size(); d++) {
      if (const For *loop = number.weights[d] != 0 ? loop_along(d) : nullptr) {
        loops.emplace_back(number.weights[d], loop);
      }
    }
    std::ranges::sort(loops);
    if (!number.has_threads() || loops.empty() || !has_no_gaps(number)) {
      return;
    }
    // The number is `offset` plus a count that the loops run through together.
    Expr count = 0;
    int extent = 1;
    std::vector<const For *> served;
    for (const auto &[weight, loop] : loops) {
      if (weight != extent) {
        return;
      }
      count = count + loop->variable * weight;
      extent *= static_cast<int>(*as_int(loop->extent));
      served.push_back(loop);
    }
    const Expr offset = analyzer_.simplify(without_likely(number.of(indices_of(anchor_))) - count);
    if (offset->reads_memory || !stays_in_warpgroup(number, offset, extent)) {
      return;
    }
    const Expr value = add_steps(number, offset, extent, served);
    for (const auto &[weight, loop] : loops) {
      sweep_.values[loop->variable] = loop == served.back() ? value / weight : value / weight % loop->extent;
      sweep_.shared_loops.push_back(loop);
    }
  }

private:
  const For *loop_along(size_t dimension) const {
    for (const For *loop : std::views::reverse(nest_.loops)) {
      auto depends_on_it = [&](const For *other) { return uses_variable(other->extent, loop->variable); };
      if (as_int(loop->extent) && dimension_along(anchor_, loop->variable, analyzer_) == dimension &&
          std::ranges::none_of(nest_.loops, depends_on_it)) {
        return loop;
      }
    }
    return nullptr;
  }

  /// Whether each value of the digits is a different element.
  static bool has_no_gaps(const Distribution::Number &number) {
    int stride = 1;
    return std::ranges::all_of(std::views::reverse(number.digits), [&](const Digit &digit) {
      return digit.stride == std::exchange(stride, digit.stride * digit.radix);
    });
  }

  /// Inside a warpgroup loop, points that another warpgroup holds would be left out.
  bool stays_in_warpgroup(const Distribution::Number &number, const Expr &offset, int extent) {
    const Expr point = symbols_.variable("point");
    Analyzer::Scope known = analyzer_.bind(point, {0, extent - 1});
    return sweep_.threads.has_own_loop || std::ranges::all_of(number.digits, [&](const Digit &digit) {
             const Expr value = (offset + point) / digit.stride;
             return digit.unit < warpgroup_size ||
                    analyzer_.can_prove(equal(&digit == &number.digits[0] ? value : value % digit.radix, own(digit)));
           });
  }

  Expr own(const Digit &digit) const {
    const auto &[thread, group, has_own_loop] = sweep_.threads;
    return digit.unit < warpgroup_size ? thread.variable / digit.unit % digit.radix
                                       : group.variable / (digit.unit / warpgroup_size) % digit.radix;
  }

  /// Returns the count that the digits stand for.
  Expr add_steps(const Distribution::Number &number, Expr offset, int extent, const std::vector<const For *> &served) {
    Expr count = 0;
    bool is_top = true;
    for (const Digit &digit : number.digits) {
      Sweep::Step &step = sweep_.steps.emplace_back(Sweep::Step{digit, {}, served});
      if (!digit.is_register()) {
        offset = analyzer_.simplify(offset - own(digit) * digit.stride);
        continue;
      }
      step.loop = {symbols_.variable(served[0]->variable->entity->name + ".register"), digit.radix};
      count = count + step.loop.variable * digit.stride;
      // A part of the tile, such as one panel, needs only some of the registers.
      const ConstantRange start = analyzer_.range(offset);
      if (std::exchange(is_top, false) && extent % digit.stride == 0 && start.min >= 0 && start.max &&
          *start.max + extent <= int64_t{digit.stride} * digit.radix &&
          analyzer_.alignment(offset).is_multiple_of(digit.stride)) {
        step.loop.extent = extent / digit.stride;
        offset = 0;
      }
    }
    return count - offset;
  }

  const PlainNest &nest_;
  const Expr &anchor_;
  Sweep &sweep_;
  Symbols &symbols_;
  Analyzer &analyzer_;
};

} // namespace

std::optional<Sweep> sweep_along(const PlainNest &nest, const Expr &anchor, const Distribution &distribution,
                                 const For *warpgroup_loop, Symbols &symbols, Analyzer &analyzer) {
  const int64_t count = warpgroup_loop != nullptr ? analyzer.range(warpgroup_loop->extent).max.value_or(most_threads)
                                                  : distribution.threads / warpgroup_size;
  Sweep sweep{{warpgroup_loop, static_cast<int>(count), nest.loops.back()->variable->entity->name, symbols}};
  ScopeStack known;
  sweep.bind(analyzer, known);
  SweepBuilder builder(nest, anchor, sweep, symbols, analyzer);
  for (const Distribution::Number &number : distribution.numbers) {
    builder.share_out(number);
  }
  std::ranges::copy_if(nest.loops, std::back_inserter(sweep.other_loops),
                       [&](const For *loop) { return !sweep.values.contains(loop->variable); });
  return sweep.shared_loops.empty() ? std::nullopt : std::optional(std::move(sweep));
}

} // namespace sylvite::ir
