#include "gpu/matmul/fragments.h"

#include "gpu/sync/effects.h"
#include "gpu/threads/block_shape.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

Expr fragment_row(const Expr &thread, const Expr &half) {
  return thread / warp_size * 16 + thread % warp_size / 4 + half * 8;
}

Expr fragment_column(const Expr &thread, const Expr &pair) {
  return thread % 4 * 2 + pair;
}

std::optional<size_t> dimension_along(const Expr &access, const Expr &variable, Analyzer &analyzer) {
  std::optional<size_t> found;
  for (size_t d = 0; d < indices_of(access).size(); d++) {
    if (!uses_variable(access[d], variable)) {
      continue;
    }
    Expr rest = analyzer.simplify(without(access[d], Op::Likely) - variable);
    if (found || uses_variable(rest, variable)) {
      return std::nullopt;
    }
    found = d;
  }
  return found;
}

namespace {

/// Two loops that visit a fragment point by point.
struct Sweep {
  const For *x, *y;
  Expr access;
  Fragment fragment;
};

class FragmentInheritor {
public:
  FragmentInheritor(Fragments fragments, Symbols &symbols) : fragments_(std::move(fragments)), symbols_(symbols) {}

  Stmt rewrite_stmt(const Stmt &s, bool in_warpgroup) {
    const auto *loop = s.as<For>();
    const auto *produce = s.as<Produce>();
    if ((loop != nullptr && is_thread_loop(loop->kind) && loop->kind != LoopKind::GPUWarpgroup) ||
        (produce != nullptr && produce->copy.requested)) {
      return s;
    }
    if (std::optional<Sweep> sweep = loop != nullptr ? match_sweep(*loop) : std::nullopt) {
      const Stmt &body = loop->body.as<For>()->body;
      if (Stmt spread = in_warpgroup ? in_one_warpgroup(*sweep, body) : in_all_warpgroups(*sweep, body);
          spread.defined()) {
        note_targets(*sweep, body);
        return spread;
      }
    }
    Analyzer::Scope known = analyzer_.enter(s);
    in_warpgroup = in_warpgroup || (loop != nullptr && loop->kind == LoopKind::GPUWarpgroup);
    return map_children(s, [&](const Stmt &child) { return rewrite_stmt(child, in_warpgroup); });
  }

  Fragments staged;

private:
  std::optional<Sweep> match_sweep(const For &outer) {
    const auto *inner = outer.body.as<For>();
    if (inner == nullptr || is_gpu_loop(outer.kind) || is_gpu_loop(inner->kind) ||
        contains(inner->body, StmtKind::For) || contains(inner->body, StmtKind::Produce)) {
      return std::nullopt;
    }
    std::optional<Sweep> sweep;
    // The points must be independent: each has a target of its own, and reads no other point's.
    bool is_pointwise = true;
    ExprSet targets;
    for_each_access(inner->body, [&](const Access &access) {
      std::optional<size_t> along_inner = dimension_along(access.place, inner->variable, analyzer_);
      std::optional<size_t> along_outer = dimension_along(access.place, outer.variable, analyzer_);
      if (access.writes) {
        targets.insert(access.place);
        is_pointwise = is_pointwise && along_inner && along_outer && along_inner != along_outer;
      }
      if (auto found = fragments_.find(access.place->entity->id); found != fragments_.end() && !sweep) {
        const Fragment &fragment = found->second;
        if (along_inner == fragment.x && along_outer == fragment.y) {
          sweep = {inner, &outer, access.place, fragment};
        } else if (along_inner == fragment.y && along_outer == fragment.x) {
          sweep = {&outer, inner, access.place, fragment};
        }
      }
    });
    ArraySet written = arrays_written(inner->body);
    for_each_access(inner->body, [&](const Access &access) {
      is_pointwise = is_pointwise && (!written.contains(access.place->entity->id) || targets.contains(access.place));
    });
    return is_pointwise ? sweep : std::nullopt;
  }

  Stmt in_one_warpgroup(const Sweep &sweep, const Stmt &body) {
    int64_t columns = as_int(sweep.x->extent).value_or(1);
    int64_t rows = as_int(sweep.y->extent).value_or(1);
    if (columns % fragment_columns != 0 || rows % fragment_rows != 0) {
      user_error("The loops ", sweep.x->variable, " and ", sweep.y->variable, " visit ", sweep.x->extent, " x ",
                 sweep.y->extent, " points of ", sweep.access->entity->name,
                 ", which tile_matmul keeps in registers in ", "pieces of ", fragment_columns, " x ", fragment_rows,
                 ". Tile them by multiples of that.");
    }
    return spread(sweep, body, static_cast<int>(columns), static_cast<int>(rows), 0, 0);
  }

  Stmt in_all_warpgroups(const Sweep &sweep, const Stmt &body) {
    if (!sweep.fragment.tiling) {
      return {};
    }
    const Fragment::Tiling &tiling = *sweep.fragment.tiling;
    Expr warpgroup = symbols_.variable(sweep.y->variable->entity->name + ".warpgroup");
    auto first = [&](const Expr &corner, size_t dimension, const For *loop) {
      Expr offset = analyzer_.simplify(sweep.access[dimension] - loop->variable);
      return substitute(corner, {{tiling.warpgroup, warpgroup}}) - offset;
    };
    Expr is_inside = boolean(true);
    for (const For *loop : {sweep.x, sweep.y}) {
      is_inside = is_inside && 0 <= loop->variable && loop->variable < loop->extent;
    }
    Stmt tile = spread(sweep, If{is_inside, body}, tiling.columns, tiling.rows,
                       first(tiling.left, sweep.fragment.x, sweep.x), first(tiling.top, sweep.fragment.y, sweep.y));
    return For{warpgroup, tiling.warpgroups, LoopKind::GPUWarpgroup, tile};
  }

  Stmt spread(const Sweep &sweep, const Stmt &body, int columns, int rows, const Expr &left, const Expr &top) {
    const std::string &name = sweep.x->variable->entity->name;
    Expr thread = symbols_.variable(name + ".thread");
    Expr across = symbols_.variable(name + ".across");
    Expr down = symbols_.variable(name + ".down");
    Expr half = symbols_.variable(name + ".half");
    Expr pair = symbols_.variable(name + ".pair");
    Stmt result =
        substitute(body, {{sweep.x->variable, left + across * fragment_columns + fragment_column(thread, pair)},
                          {sweep.y->variable, top + down * fragment_rows + fragment_row(thread, half)}});
    for (const Launch::Axis &loop :
         {Launch::Axis{pair, 2}, {half, 2}, {across, columns / fragment_columns}, {down, rows / fragment_rows}}) {
      result = For{loop.variable, loop.extent, LoopKind::Unrolled, result};
    }
    return For{thread, warpgroup_size, LoopKind::GPUThread, result};
  }

  void note_targets(const Sweep &sweep, const Stmt &body) {
    for_each_access(body, [&](const Access &access) {
      if (!access.writes) {
        return;
      }
      const Expr &target = access.place;
      const Array &array = *target.array();
      Fragment fragment{*dimension_along(target, sweep.x->variable, analyzer_),
                        *dimension_along(target, sweep.y->variable, analyzer_), std::nullopt};
      if (array.memory == MemoryType::Stack) {
        user_error(array.name, " is computed from ", sweep.access->entity->name, ", which tile_matmul spreads over a ",
                   "warpgroup, so no one thread can hold it. Store it in Register or GPUShared.");
      } else if (is_shared(array.memory)) {
        staged.emplace(array.id, fragment);
      } else if (array.memory == MemoryType::Register) {
        bool is_aligned = target[fragment.x] == sweep.access[sweep.fragment.x] &&
                          target[fragment.y] == sweep.access[sweep.fragment.y];
        fragment.tiling = is_aligned && sweep.fragment.tiling ? sweep.fragment.tiling : std::nullopt;
        fragments_.emplace(array.id, fragment);
      }
    });
  }

  Fragments fragments_;
  Symbols &symbols_;
  Analyzer analyzer_;
};

} // namespace

Inherited inherit_fragments(const Stmt &s, Fragments fragments, Symbols &symbols) {
  FragmentInheritor inheritor(std::move(fragments), symbols);
  Stmt body = inheritor.rewrite_stmt(s, false);
  return {body, std::move(inheritor.staged)};
}

} // namespace sylvite::ir
