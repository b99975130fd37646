#include "jit/batch.h"

#include <algorithm>

#include "ir/traverse.h"
#include "lang/algorithm/random.h"
#include "lang/program/limits.h"

namespace sylvite::python {
namespace {

using ir::Definition;
using ir::FuncContents;
using ir::LoopKind;

std::vector<ir::Expr> batch_variables(int count) {
  std::vector<ir::Expr> variables;
  variables.reserve(count);
  for (int i = 0; i < count; i++) {
    variables.push_back(ir::pure_variable(ir::concat("batch$", i)));
  }
  return variables;
}

void add_dimensions(ir::ParameterContents &buffer, int count) {
  buffer.binding->dimensions += count;
  buffer.dimensions.resize(buffer.binding->dimensions);
  buffer.edits.note();
}

/// The new loop goes outside the others. It joins the grid of a kernel if that has an axis to spare.
void add_batch_loop(std::vector<ir::Loop> &loops, const std::string &name) {
  const auto place =
      loops.back().name == ir::outermost_loop && loops.back().kind == LoopKind::Serial ? loops.end() - 1 : loops.end();
  const bool joins_grid = place != loops.begin() && std::prev(place)->kind == LoopKind::GPUBlock &&
                          std::ranges::count(loops, LoopKind::GPUBlock, &ir::Loop::kind) < 3;
  loops.insert(place, {.name = name, .kind = joins_grid ? LoopKind::GPUBlock : LoopKind::Serial});
}

bool draws_random_numbers(FuncContents &func) {
  bool draws = false;
  for (Definition *definition : all_definitions(func)) {
    for_each_part(*definition, [&](const ir::Expr &part) {
      draws = draws || vary_random_numbers(part, batch_variables(1)) != part;
    });
  }
  return draws;
}

class Batcher {
public:
  /// Each Func that it reads must have had its turn.
  void add(FuncContents &func, int count) {
    for (const FuncContents *callee : callees_of(func)) {
      count = std::max(count, counts_[callee]);
    }
    counts_[&func] = count;
    if (count == 0) {
      return;
    }
    ir::limits::check_dimensions(func.name, func.dimensions + count);
    if (!func.extern_name.empty()) {
      ir::user_error(func.name, " is an extern stage, so the arrays that it reads cannot have batch axes.");
    }
    const std::vector<ir::Expr> variables = batch_variables(count);
    const auto extend_reads = [&](const ir::Expr &e) {
      return rewrite(e, ir::Op::Reference, [&](const ir::Expr &read) {
        std::vector<ir::Expr> point = read->operands;
        std::copy_n(variables.begin(), func.is_image ? count : std::min(count, counts_[callee_of(read)]),
                    std::back_inserter(point));
        return with_operands(read, std::move(point));
      });
    };
    for (Definition *definition : all_definitions(func)) {
      for_each_part(*definition, [&](ir::Expr &part) { part = vary_random_numbers(extend_reads(part), variables); });
      for (ir::Prefetch &prefetch : definition->schedule.prefetches) {
        prefetch.source = extend_reads(prefetch.source);
      }
      for (const ir::Expr &variable : variables) {
        definition->args.push_back(variable);
        add_batch_loop(definition->schedule.loops, variable->entity->name);
      }
      definition->domain.reset();
    }
    for (const ir::Expr &variable : variables) {
      func.variables.push_back(variable);
      func.schedule.storage_order.push_back(func.dimensions++);
    }
    func.schedule.dimensions.resize(func.dimensions);
    for (const auto &buffer : func.output_buffers) {
      add_dimensions(*buffer, count);
    }
    if (func.is_image) {
      const auto *image = ir::entity_as<ir::ParameterContents>(func.definitions[0].values[0]);
      add_dimensions(*image->binding->parameter.lock(), count);
    }
    func.edits.note();
  }

private:
  std::unordered_map<const FuncContents *, int> counts_;
};

} // namespace

void add_batch_dimensions(const std::vector<Func> &outputs, const std::vector<std::pair<Func, int>> &batched) {
  std::vector<FuncContents *> roots;
  std::unordered_map<const FuncContents *, int> least;
  int most = 0;
  for (const auto &[func, count] : batched) {
    least[roots.emplace_back(&ir::contents_of(func))] = count;
    most = std::max(most, count);
  }
  for (const Func &output : outputs) {
    roots.push_back(&ir::contents_of(output));
  }
  Batcher batcher;
  for (FuncContents *func : producers_first(roots)) {
    batcher.add(*func, draws_random_numbers(*func) ? most : least[func]);
  }
}

} // namespace sylvite::python
