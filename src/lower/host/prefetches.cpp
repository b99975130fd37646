#include "lower/host/prefetches.h"

#include <algorithm>
#include <numeric>

#include "ir/intrinsics.h"
#include "ir/traverse.h"
#include "lower/storage/touched_box.h"

namespace sylvite::ir {

namespace {

constexpr int cache_line_bytes = 64;

/// `order` lists the dimensions from the innermost in memory.
Stmt prefetch_box(const ArrayRef &array, const Box &box, const std::vector<int> &order, Symbols &symbols) {
  std::vector<Expr> point(box.size());
  std::vector<For> loops;
  for (int d : order) {
    int step = loops.empty() ? cache_line_bytes / array->type.bytes() : 1;
    Expr variable = symbols.variable(array->name + ".prefetch");
    loops.push_back({variable, (box[d].max - box[d].min) / step + 1, LoopKind::Serial, {}, Partition::Never});
    point[d] = box[d].min + variable * step;
  }
  Stmt result = Evaluate{intrinsic(Intrinsic::Prefetch, Int(32), {address(array, point)}, symbols.next_id())};
  for (For &loop : loops) {
    loop.body = result;
    result = std::move(loop);
  }
  return result;
}

} // namespace

Stmt with_prefetches(Program &program, const CallGraph &graph, const Nest &nest, size_t position, const Stmt &body,
                     const std::vector<Storage> &storage, Analyzer &analyzer) {
  const auto &loops = nest.loops.loops();
  auto position_of = [&](const std::string &name) -> size_t {
    return std::ranges::find(loops, name, [](const auto &each) { return each.loop.name; }) - loops.begin();
  };
  std::vector<Stmt> steps;
  for (const Prefetch &prefetch : nest.stage.schedule.prefetches) {
    auto refuse = [&](const auto &...why) {
      user_error(stage_name(program.functions[nest.function], nest.stage_index), " cannot prefetch ",
                 prefetch.source->entity->name, " at ", prefetch.at, ", because ", why...);
    };
    size_t at = position_of(prefetch.at), from = position_of(prefetch.from);
    if (at == loops.size() || from > at) {
      refuse("that must still be one of its loops, with ", prefetch.from, " the same loop or one outside it.");
    }
    if (at != position) {
      continue;
    }
    std::vector<ArrayRef> arrays{prefetch.source.array()};
    std::vector<int> order(indices_of(prefetch.source).size());
    std::iota(order.begin(), order.end(), 0);
    if (int source = graph.element_of(prefetch.source).function; source >= 0) {
      if (storage[source].stored_at == nullptr) {
        refuse("it has no storage outside that loop. Compute it further out.");
      }
      arrays = storage[source].arrays;
      order = program.functions[source].schedule.storage_order;
    }
    size_t earlier_steps = steps.size();
    for (const ArrayRef &array : arrays) {
      if (std::optional<Box> box = touched_box(body, *array, analyzer)) {
        const Expr &variable = loops[from].variable;
        steps.push_back(
            substitute(prefetch_box(array, *box, order, program.symbols), {{variable, variable + prefetch.offset}}));
      }
    }
    if (steps.size() == earlier_steps) {
      refuse("nothing in that loop reads it.");
    }
  }
  steps.push_back(body);
  return block(std::move(steps));
}

} // namespace sylvite::ir
