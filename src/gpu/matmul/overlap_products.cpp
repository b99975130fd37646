#include "gpu/matmul/overlap_products.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "gpu/instructions.h"
#include "gpu/sync/effects.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

using Stmts = std::vector<Stmt>;

bool overlaps(const Stmt &s) {
  return s.as<Produce>() != nullptr && s.as<Produce>()->overlaps;
}

bool has_products(const Stmt &s) {
  return contains(s, [](const Stmt &inner) { return is_wgmma_fence(inner); });
}

ArraySet arrays_used(const Stmt &s) {
  ArraySet used = arrays_read(s);
  used.merge(arrays_written(s));
  return used;
}

/// An Array that `s` writes and `other` uses, or the reverse. Null if they may run in either order.
ArrayRef conflict(const Stmt &s, const Stmt &other) {
  const ArraySet used = arrays_used(other), written = arrays_written(other);
  ArrayRef found;
  for_each_access(s, [&](const MemoryAccess &access) {
    found = (access.writes ? used : written).contains(access.place->entity->id) ? access.place.array() : found;
  });
  return found;
}

class LoopRotator {
public:
  LoopRotator(const For &loop, const Produce &product, Symbols &symbols)
      : loop_(loop), name_(product.name), symbols_(symbols) {
    take_apart(loop.body);
    const auto place = std::ranges::find_if(work_, [](const Stmt &s) { return overlaps(s); });
    if (place == work_.end()) {
      user_error(name_, " has gpu_overlap, but not every warpgroup runs its product in every step. Give all the ",
                 "kernel's products the same warpgroups, and let the step's tile have a constant size.");
    }
    barrier_ = Barrier{};
    if (const auto found = std::ranges::find(work_, StmtKind::Barrier, &Stmt::kind); found != work_.end()) {
      barrier_ = *found;
    }
    *place = split_product(*place->as<Produce>());
    check_order(block({place + 1, work_.end()}));
    take_fills();
    const auto head_end = std::ranges::find_if(work_ | std::views::reverse, has_products).base();
    head_.assign(work_.begin(), head_end);
    work_.erase(work_.begin(), head_end);
    check_order(block(head_));
  }

  Stmt rotate() {
    const Expr &step = loop_.variable;
    const Expr steps = symbols_.variable(step->entity->name + ".steps");
    // Each ring must number its steps in one way throughout, so the first and last parts bind the loop's variable too.
    const auto ahead = [&](const Stmts &part) { return substitute(block(part), {{step, step + 1}}); };
    const Stmt last = block({block(fills_), product_, barrier_});
    // The first step runs once, so a second version of it for the interior would only make the kernel longer.
    const Stmt first = map_exprs(in_step(block({ahead(head_), ahead(work_), ahead(turns_)})),
                                 [](const Expr &e) { return without_likely(e); });
    const Stmt middle =
        in_step(block({ahead(head_), barrier_, last, ahead(work_with_wait()), ahead(turns_), block(trailing_turns_)}));
    const Stmt end = in_step(block({last, Wait{AsyncQueue::Matrix}, block(trailing_turns_)}));
    Stmt result = block({Let{step, -1, first}, For{step, steps - 1, LoopKind::Serial, middle, loop_.partition},
                         Let{step, steps - 1, end}});
    for (Allocate &allocate : carried_ | std::views::reverse) {
      allocate.body = result;
      result = allocate;
    }
    return Let{steps, loop_.extent, If{steps > 0, result}};
  }

private:
  /// Lists the step's statements, without the Allocates and the Lets around them.
  void take_apart(const Stmt &s) {
    if (const auto *sequence = s.as<Block>()) {
      std::ranges::for_each(sequence->stmts, [&](const Stmt &each) { take_apart(each); });
    } else if (const auto *allocate = s.as<Allocate>()) {
      allocates_.push_back(*allocate);
      take_apart(allocate->body);
    } else if (const auto *let = s.as<Let>(); let != nullptr && !conflict(Evaluate{let->value}, let->body)) {
      take_apart(substitute(let->body, {{let->variable, let->value}}));
    } else {
      (s.kind() == StmtKind::RingStep ? turns_ : work_).push_back(s);
    }
  }

  /// Keeps the instructions, and returns what the threads do for them first.
  Stmt split_product(Produce mark) {
    if (const auto *operands = mark.body.as<Allocate>()) {
      mark.body = allocates_.emplace_back(*operands).body;
    }
    const Stmts parts = mark.body.as<Block>() != nullptr ? mark.body.as<Block>()->stmts : Stmts{mark.body};
    const auto fence = std::ranges::find_if(parts, has_products);
    mark.overlaps = false;
    mark.body = block({fence, parts.end()});
    product_ = mark;
    mark.body = block({parts.begin(), fence});
    return mark.body.defined() ? Stmt(mark) : barrier_;
  }

  void take_fills() {
    const ArraySet read = arrays_read(product_);
    for (Stmt &s : work_) {
      const auto *fill = s.as<Produce>();
      if (fill == nullptr || !is_shared(fill->arrays[0]->memory) || !read.contains(fill->arrays[0]->id)) {
        continue;
      }
      const Stmt candidate = std::exchange(s, {});
      if (conflict(candidate, block(work_))) {
        s = candidate;
      } else {
        fills_.insert(fills_.end(), {candidate, barrier_});
      }
    }
    std::erase_if(work_, [](const Stmt &s) { return !s.defined(); });
    const ArraySet filled = arrays_written(block(fills_));
    std::erase_if(turns_, [&](const Stmt &s) {
      const ArrayRef &ring = s.as<RingStep>()->array;
      if (read.contains(ring->id) && !filled.contains(ring->id)) {
        refuse(*ring);
      }
      return filled.contains(ring->id) && (trailing_turns_.push_back(s), true);
    });
    const ArraySet used = arrays_used(block({block(fills_), product_}));
    std::erase_if(allocates_, [&](const Allocate &allocate) {
      return used.contains(allocate.array->id) && (carried_.push_back(allocate), true);
    });
  }

  void check_order(const Stmt &passed) const {
    if (const ArrayRef array = conflict(passed, product_)) {
      refuse(*array);
    }
  }

  [[noreturn]] void refuse(const Array &array) const {
    user_error(name_, " has gpu_overlap, so its product runs during the next step, which has other uses for ",
               array.name, " by then. Give the product a copy of its own, with async() if that has a ring_buffer, or ",
               "remove gpu_overlap.");
  }

  /// The wait would be derived here anyway. This one also says what work must stay before it.
  Stmts work_with_wait() const {
    Stmts result = work_;
    const auto place = std::ranges::find_if(result, [&](const Stmt &s) { return conflict(s, product_) != nullptr; });
    const ArraySet needed = arrays_read(block({place, result.end()}));
    std::map<uint64_t, ArrayRef> computed;
    for_each_access(block({result.begin(), place}), [&](const MemoryAccess &access) {
      const ArrayRef array = access.place.array();
      const bool is_steps_own = std::ranges::count(allocates_, array, &Allocate::array) > 0;
      if (access.writes && array->memory == MemoryType::Register && (!is_steps_own || needed.contains(array->id))) {
        computed.emplace(array->id, array);
      }
    });
    Wait wait{AsyncQueue::Matrix};
    std::ranges::copy(computed | std::views::values, std::back_inserter(wait.overlapped));
    result.insert(place, {wait, barrier_});
    return result;
  }

  Stmt in_step(Stmt s) const {
    for (Allocate allocate : allocates_ | std::views::reverse) {
      allocate.body = s;
      s = arrays_used(s).contains(allocate.array->id) ? allocate : s;
    }
    return s;
  }

  const For &loop_;
  std::string name_;
  Symbols &symbols_;
  Stmt barrier_, product_;
  /// The RingSteps of the rings that are filled with the product are the trailing ones.
  Stmts head_, work_, fills_, turns_, trailing_turns_;
  /// Those that are carried hold what one step leaves for the next.
  std::vector<Allocate> allocates_, carried_;
};

/// Of `stage`, in this loop body and in no loop inside it.
const Produce *product_in(const Stmt &body, const Produce *stage) {
  const Produce *found = nullptr;
  visit(body, [&](const Stmt &s) {
    found = stage != nullptr && overlaps(s) && s.as<Produce>()->arrays == stage->arrays ? s.as<Produce>() : found;
    return s.kind() != StmtKind::For;
  });
  return found;
}

Stmt rotate_loops(const Stmt &s, const Produce *stage, Symbols &symbols) {
  stage = s.kind() == StmtKind::Produce ? s.as<Produce>() : stage;
  const Stmt result = map_children(s, [&](const Stmt &child) { return rotate_loops(child, stage, symbols); });
  const auto *loop = result.as<For>();
  const Produce *product = loop != nullptr ? product_in(loop->body, stage) : nullptr;
  return product != nullptr ? LoopRotator(*loop, *product, symbols).rotate() : result;
}

} // namespace

void overlap_products(Module &module) {
  if (contains(module.body, [](const Stmt &s) { return overlaps(s); })) {
    module.body = rotate_loops(module.body, nullptr, module.program.symbols);
  }
}

} // namespace sylvite::ir
