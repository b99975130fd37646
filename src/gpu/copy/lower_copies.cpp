#include "gpu/copy/lower_copies.h"

#include <algorithm>
#include <set>

#include "gpu/copy/copy_pattern.h"
#include "gpu/threads/call_checks.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "tables/generations.h"

namespace sylvite::ir {

namespace {

/// A Store of `lanes` elements: a vectorized loop around one, or one alone.
struct WideStore {
  GuardedStore match;
  /// Undefined for a lone Store.
  Expr lane;
  int lanes = 1;

  Expr at_lane(const Expr &e, int index) const { return lane.defined() ? substitute(e, {{lane, index}}) : e; }
  int bytes() const { return lanes * match.store->target.type().bytes(); }
};

class CopyLowering {
public:
  CopyLowering(const Module &module, const Launch &launch, const Layouts &layouts, Analyzer &analyzer)
      : checks(launch, layouts, analyzer), module_(module), layouts_(layouts), analyzer_(analyzer) {
    visit(launch.body, [&](const Stmt &s) {
      if (const auto *store = s.as<Store>()) {
        written_.insert(store->target->entity->id);
      }
      return true;
    });
  }

  Stmt rewrite_stmt(const Stmt &s, bool is_spread) {
    if (std::optional<WideStore> wide = match_wide_store(s)) {
      Analyzer::Scope known = analyzer_.enter(s);
      if (wide->match.store->target.array()->memory == MemoryType::GPUSharedAsync) {
        return lower_async(*wide, is_spread);
      }
      return is_spread && wide->lanes > 1 ? align_accesses(s, *wide) : s;
    }
    if (Stmt copies = loop_for_each_copy(s); copies.defined()) {
      return rewrite_stmt(copies, is_spread);
    }
    if (const auto *branch = s.as<If>()) {
      return If{branch->condition, rewrite_under(branch->condition, branch->then_case, is_spread),
                rewrite_under(!branch->condition, branch->else_case, is_spread)};
    }
    if (const auto *produce = s.as<Produce>()) {
      is_spread = produce->copy.requested;
      if (produce->is_update) {
        std::ranges::for_each(produce->arrays, [&](const ArrayRef &array) { updated_.insert(array->id); });
      }
    }
    Analyzer::Scope known = analyzer_.enter(s);
    return map_children(s, [&](const Stmt &child) { return rewrite_stmt(child, is_spread); });
  }

  CallChecks checks;

private:
  Stmt rewrite_under(const Expr &condition, const Stmt &s, bool is_spread) {
    Expr outer = checks.narrow(condition);
    Stmt result = rewrite_stmt(s, is_spread);
    checks.restore(outer);
    return result;
  }

  /// A vectorized loop over the asynchronous stores of a Tuple, as a loop for each. Undefined for anything else.
  static Stmt loop_for_each_copy(const Stmt &s) {
    const auto *loop = s.as<For>();
    if (loop == nullptr || loop->kind != LoopKind::Vectorized) {
      return {};
    }
    Expr guard = boolean(true);
    Stmt body = loop->body;
    while (body.as<If>() != nullptr && !body.as<If>()->else_case.defined()) {
      guard = guard && body.as<If>()->condition;
      body = Stmt(body.as<If>()->then_case);
    }
    std::vector<Stmt> loops;
    for (const Stmt &part : body.as<Block>() != nullptr ? body.as<Block>()->stmts : std::vector<Stmt>()) {
      const Store *store = match_store(part).store;
      if (store == nullptr || store->target.array()->memory != MemoryType::GPUSharedAsync) {
        return {};
      }
      loops.emplace_back(For{loop->variable, loop->extent, loop->kind, guarded(guard, part), loop->partition});
    }
    return block(std::move(loops));
  }

  std::optional<WideStore> match_wide_store(const Stmt &s) {
    if (s.kind() == StmtKind::Store) {
      return WideStore{match_store(s), {}};
    }
    const auto *loop = s.as<For>();
    if (loop == nullptr || loop->kind != LoopKind::Vectorized || match_store(loop->body).store == nullptr) {
      return std::nullopt;
    }
    std::optional<int64_t> lanes = analyzer_.range(loop->extent).max;
    if (!lanes || *lanes > 1 << 16) {
      return std::nullopt;
    }
    WideStore wide{match_store(loop->body), loop->variable, static_cast<int>(*lanes)};
    if (!as_int(loop->extent)) {
      wide.match.guard = wide.match.guard && likely(loop->variable < loop->extent);
    }
    return wide;
  }

  bool is_dense(const Expr &access, const WideStore &wide) {
    return wide.lanes == 1 || layouts_.step(access, wide.lane, analyzer_) == 1;
  }

  static std::string narrower(const WideStore &wide, bool is_spread) {
    return copy_by_elements(*wide.match.store->target.array(), is_spread);
  }

  /// The rules, in the order in which a user would have to fix them. Returns the source.
  Expr check_async(const WideStore &wide, bool is_spread) {
    const Store &store = *wide.match.store;
    const std::string &name = store.target->entity->name;
    auto refuse = [&](const auto &...why) { user_error(name, " is stored in GPUSharedAsync, but ", why...); };
    if (const Generation &gpu = generation_of(module_.target); !gpu.has(Generation::AsyncCopies)) {
      refuse("the target is sm_", gpu.capability,
             ", and asynchronous copies need sm_80 or later. Add cuda_capability_80 ",
             "to the target, or store it in GPUShared.");
    }
    if (store.atomic) {
      refuse("it is updated atomically, which an asynchronous copy cannot do. Store it in GPUShared.");
    }
    Expr source = match_copy_source(store.value, analyzer_);
    if (!source.defined()) {
      refuse("its value is not a plain load: ", store.value, ". An asynchronous copy only moves bytes. Stage the ",
             "input with in() and compute from that, or store ", name, " in GPUShared.");
    }
    if (updated_.contains(store.target->entity->id)) {
      refuse("it has an update, and asynchronous copies to one place land in any order. Give it one definition, or ",
             "store it in GPUShared.");
    }
    const std::string &from = source->entity->name;
    if (written_.contains(source->entity->id) || source.array()->memory != MemoryType::Global) {
      refuse("its source, ", from, ", is computed inside the kernel. An asynchronous copy reads global memory that ",
             "was written before the launch. Try ", from,
             ".compute_root() with no thread loops or with blocks of its own, or store ", name, " in GPUShared.");
    }
    if (!is_dense(source, wide)) {
      refuse("the source is not dense: the ", wide.lanes, " elements of one copy are not adjacent in ", from,
             ". Vectorize along the dimension in which ", from, " is dense, or ", narrower(wide, is_spread), '.');
    }
    if (!is_dense(store.target, wide)) {
      refuse("the destination is not dense: the ", wide.lanes, " elements of one copy are not adjacent in ", name,
             ". Make the vectorized dimension the innermost with reorder_storage, or ", narrower(wide, is_spread), '.');
    }
    Type type = store.target.type();
    if (wide.bytes() != 4 && wide.bytes() != 8 && wide.bytes() != 16) {
      refuse("each store to it moves ", wide.bytes(), " bytes (", wide.lanes, " x ", type,
             ").\nAn asynchronous copy moves 4, 8 or 16. ",
             is_spread ? concat("Keep its storage in the order of ", from, " and copy at least 4 bytes, or ",
                                narrower(wide, true), '.')
                       : concat("Vectorize its rows by ", 16 / type.bytes(), ", or replace its loops' schedule with ",
                                name, ".gpu_copy()."));
    }
    Expr offset = analyzer_.simplify(layouts_.offset(wide.at_lane(store.target, 0)));
    if (!analyzer_.alignment(offset).is_multiple_of(wide.lanes)) {
      refuse("its copies of ", wide.bytes(),
             " bytes would be misaligned in shared memory. Make its rows a multiple of ", wide.lanes,
             " elements with align_storage and pad_storage, or ", narrower(wide, is_spread), '.');
    }
    if (wide.lanes > 1 && !checks.require_aligned(wide.at_lane(source, 0), wide.bytes(), reason(wide, is_spread))) {
      refuse("its copies of ", wide.bytes(), " bytes would be misaligned in ", from, ". Make its tiles start ",
             "at multiples of ", wide.lanes, " elements with align_bounds, or ", narrower(wide, is_spread), '.');
    }
    return source;
  }

  static std::string reason(const WideStore &wide, bool is_spread) {
    const std::string &name = wide.match.store->target->entity->name;
    return concat(name, " copies ", wide.bytes(), " bytes at a time. Align the buffer, or ", narrower(wide, is_spread),
                  '.');
  }

  /// How many of the leading lanes `condition` holds for. The copy can fill its end with zeros, but not its start.
  Expr leading_lanes(const Expr &condition, const WideStore &wide, bool is_spread) {
    const std::string &name = wide.match.store->target->entity->name;
    Expr count = wide.lanes;
    Expr is_used = boolean(true);
    for (const Expr &part : conjuncts(analyzer_.simplify(without_likely(condition)))) {
      if (!wide.lane.defined() || !uses_variable(part, wide.lane)) {
        is_used = is_used && part;
        continue;
      }
      // The part holds where excess <= 0.
      bool compares = (part.op() == Op::Less || part.op() == Op::LessEqual) && part[0].type() == Int(32);
      Expr excess = compares ? analyzer_.simplify(part[0] - part[1] + (part.op() == Op::Less ? 1 : 0)) : wide.lane * 2;
      Expr first = analyzer_.simplify(wide.at_lane(excess, 0));
      std::string message = concat("the zeros before the data of ", name, " end inside one of its copies, and an ",
                                   "asynchronous copy fills only its end. Align that edge to ", wide.lanes,
                                   " elements, or ", narrower(wide, is_spread), '.');
      if (analyzer_.can_prove(equal(excess, first + wide.lane))) {
        count = min(count, 1 - first);
      } else if (analyzer_.can_prove(equal(excess, first - wide.lane)) &&
                 checks.require_multiple(first, wide.lanes, "With these arguments, " + message)) {
        is_used = is_used && first <= 0;
      } else {
        user_error(name, " is stored in GPUSharedAsync, but ", message);
      }
    }
    return select(is_used, max(count, 0), 0);
  }

  Stmt lower_async(const WideStore &wide, bool is_spread) {
    Expr source = check_async(wide, is_spread);
    const Store &store = *wide.match.store;
    // Lanes past a guard get zeros. Each row has room for them, since it holds a whole number of copies.
    Expr is_read = predicate_of(source);
    for (const Expr &part : conjuncts(wide.match.guard)) {
      is_read = wide.lane.defined() && uses_variable(part, wide.lane) ? is_read && part : is_read;
    }
    Expr source_bytes = leading_lanes(is_read, wide, is_spread) * store.target.type().bytes();
    Expr is_usual = boolean(true);
    for (const Expr &part : conjuncts(is_read)) {
      is_usual = is_usual && wide.at_lane(part, 0) && wide.at_lane(part, wide.lanes - 1);
    }
    if (contains_op(is_usual, Op::Likely)) {
      source_bytes = select(is_usual, wide.bytes(), source_bytes);
    }
    auto start_of = [&](const Expr &access) {
      Expr first = wide.at_lane(access, 0);
      return address(first.array(), {indices_of(first).begin(), indices_of(first).end()});
    };
    AsyncCopy copy{start_of(store.target), start_of(source), wide.bytes(), analyzer_.simplify(source_bytes)};
    return guarded(wide.at_lane(wide.match.guard, 0), copy);
  }

  /// A copy by ordinary loads and stores is wide only where its alignment is known, so that is checked at the call.
  Stmt align_accesses(const Stmt &loop, const WideStore &wide) {
    const Store &store = *wide.match.store;
    Expr source = match_copy_source(store.value, analyzer_);
    if (!source.defined() || source.type() != store.value.type()) {
      return loop;
    }
    auto alignment_of = [&](const Expr &access) {
      bool is_checked = access.array()->memory == MemoryType::Global && is_dense(access, wide) &&
                        checks.require_aligned(wide.at_lane(access, 0), wide.bytes(), reason(wide, true));
      return is_checked ? wide.bytes() : 0;
    };
    int source_alignment = alignment_of(source);
    int target_alignment = alignment_of(store.target);
    std::vector<Stmt> lanes;
    for (int index = 0; index < wide.lanes; index++) {
      auto placed = [&](const Expr &access, int alignment) {
        Expr at = wide.at_lane(access, index);
        return make_node(Op::Load, at.type(), at->operands, index == 0 ? alignment : 0, at->entity);
      };
      Store one{placed(store.target, target_alignment), placed(source, source_alignment), store.atomic};
      lanes.push_back(guarded(wide.at_lane(wide.match.guard, index), one));
    }
    return block(std::move(lanes));
  }

  const Module &module_;
  const Layouts &layouts_;
  Analyzer &analyzer_;
  std::set<uint64_t> written_;
  /// The Arrays whose update stages have been reached.
  std::set<uint64_t> updated_;
};

Stmt lower_in_kernels(const Stmt &s, const Module &module, const Layouts &layouts, Analyzer &analyzer) {
  Analyzer::Scope known = analyzer.enter(s);
  if (s.kind() != StmtKind::Launch) {
    return map_children(s, [&](const Stmt &child) { return lower_in_kernels(child, module, layouts, analyzer); });
  }
  Launch launch = *s.as<Launch>();
  CopyLowering lowering(module, launch, layouts, analyzer);
  launch.body = lowering.rewrite_stmt(launch.body, false);
  launch.checks = lowering.checks.all();
  return launch;
}

} // namespace

void lower_copies(Module &module) {
  Analyzer analyzer;
  module.body = lower_in_kernels(module.body, module, Layouts(module), analyzer);
}

} // namespace sylvite::ir
