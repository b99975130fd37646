#include "gpu/layout/load_early.h"

#include <algorithm>

#include "arith/data.h"
#include "arith/linear.h"
#include "gpu/sync/effects.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// Each holds a register until its step comes.
constexpr size_t most_early_loads = 32;
/// Each load is compared with every store before it.
constexpr size_t most_stores_passed = 256;

bool is_straight(const Stmt &s) {
  return !contains(s, [](const Stmt &inner) {
    if (const auto *store = inner.as<Store>()) {
      return store->atomic || store->value->has_effects || store->target->has_effects;
    }
    return inner.as<Let>() != nullptr ? inner.as<Let>()->value->has_effects : inner.kind() != StmtKind::Block;
  });
}

/// Statements that run one after another, with the loads that go before them all.
class Run {
public:
  Run(Symbols &symbols, const ArraySet &written) : symbols_(symbols), written_(written) {}

  bool is_full() const { return early_.size() >= most_early_loads || stored_.size() >= most_stores_passed; }
  void add(const Stmt &s) { steps_.push_back(with_early_loads(s)); }

  Stmt finish() {
    Stmt body = block(std::exchange(steps_, {}));
    for (size_t i = early_.size(); i-- > 0;) {
      body = Let{early_[i].first, early_[i].second, body};
    }
    early_.clear();
    stored_.clear();
    bound_.clear();
    return body;
  }

private:
  Stmt with_early_loads(const Stmt &s) {
    if (const auto *store = s.as<Store>()) {
      const Store result{store->target, with_early_loads(store->value)};
      if (store->target.array()->memory == MemoryType::Global) {
        stored_.push_back(store->target);
      }
      return result;
    }
    if (const auto *let = s.as<Let>()) {
      const Expr value = with_early_loads(let->value);
      bound_.insert(let->variable);
      return Let{let->variable, value, with_early_loads(let->body)};
    }
    return map_children(s, [&](const Stmt &step) { return with_early_loads(step); });
  }

  Expr with_early_loads(const Expr &e) {
    // What a Branch may not read cannot be read early.
    const auto is_always_read = [](const Expr &node) { return node->reads_memory && node.op() != Op::Branch; };
    return rewrite(e, is_always_read, [&](const Expr &node) {
      if (node.op() != Op::Load || !can_go_first(node)) {
        return node;
      }
      const auto known = std::ranges::find(early_, node, &std::pair<Expr, Expr>::second);
      const Expr variable = known != early_.end()
                                ? known->first
                                : early_.emplace_back(symbols_.variable("early", node.type()), node).first;
      // Without a mark, the variable would pass for a coordinate, which never overflows.
      return is_index_type(node.type()) ? data_mark(variable) : variable;
    });
  }

  bool is_known_at_start(const Expr &e) const { return !is_data(e) && !uses_any(e, bound_); }

  bool can_go_first(const Expr &read) const {
    const auto misses_it = [&](const Expr &target) {
      for (size_t d = 0; d < indices_of(read).size() && target.array() == read.array(); d++) {
        if (const Linear gap = linear_form(read[d] - target[d]); gap.terms.empty() && gap.constant != 0) {
          return true;
        }
      }
      return target.array() != read.array();
    };
    return !stored_.empty() && read.array()->memory == MemoryType::Global && written_.contains(read->entity->id) &&
           std::ranges::all_of(read->operands, [&](const Expr &operand) { return is_known_at_start(operand); }) &&
           std::ranges::all_of(stored_, misses_it);
  }

  Symbols &symbols_;
  /// By the kernel. The assembler already moves the loads of the other Arrays.
  const ArraySet &written_;
  std::vector<Stmt> steps_;
  /// Each variable with its Load.
  std::vector<std::pair<Expr, Expr>> early_;
  std::vector<Expr> stored_;
  ExprSet bound_;
};

Stmt load_early_in(const Stmt &s, Symbols &symbols, const ArraySet &written) {
  const auto within = [&](const Stmt &child) { return load_early_in(child, symbols, written); };
  const auto *sequence = s.as<Block>();
  if (sequence == nullptr) {
    return map_children(s, within);
  }
  std::vector<Stmt> results;
  Run run(symbols, written);
  for (const Stmt &step : sequence->stmts) {
    if (!is_straight(step)) {
      results.insert(results.end(), {run.finish(), within(step)});
      continue;
    }
    if (run.is_full()) {
      results.push_back(run.finish());
    }
    run.add(step);
  }
  results.push_back(run.finish());
  return block(std::move(results));
}

} // namespace

void load_early(Module &module) {
  module.body = map_launches(module.body, [&](Launch launch) {
    ArraySet updated = arrays_written(launch.body);
    const ArraySet read = arrays_read(launch.body);
    std::erase_if(updated, [&](uint64_t array) { return !read.contains(array); });
    launch.body = load_early_in(launch.body, module.program.symbols, updated);
    return launch;
  });
}

} // namespace sylvite::ir
