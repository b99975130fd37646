#include "lower/storage/rows_in_place.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "ir/build.h"
#include "ir/traverse.h"
#include "lower/nest/call_graph.h"
#include "lower/storage/loop_order.h"

namespace sylvite::ir {

namespace {

/// The names of the Vars and pieces that the outermost `depth` loops are made from.
std::set<std::string> sources_of_loops(const StageSchedule &schedule, size_t depth) {
  std::set<std::string> names;
  std::ranges::for_each(std::span(schedule.loops).last(depth), [&](const Loop &loop) { names.insert(loop.name); });
  for (const Split &split : std::views::reverse(schedule.splits)) {
    if (split.kind != Split::Kind::Fuse) {
      if (names.erase(split.outer) + names.erase(split.inner) > 0) {
        names.insert(split.whole);
      }
    } else if (names.erase(split.whole) > 0) {
      names.insert({split.outer, split.inner});
    }
  }
  return names;
}

/// Whether it runs to its end, in the threads that reach it, before the next stage starts.
bool runs_in_turn(const Function &function) {
  const FunctionSchedule &schedule = function.schedule;
  return !function.is_extern && !schedule.async && schedule.ring_slots == 0 && schedule.store == schedule.compute &&
         schedule.memory != MemoryType::GPUSharedAsync && std::ranges::all_of(function.stages, [](const Stage &stage) {
           return stage.specializations.empty() && !stage.schedule.shared_loops && !stage.schedule.copy.requested &&
                  stage.schedule.matmul_loops.empty() &&
                  std::ranges::count(stage.schedule.loops, LoopKind::GPUWarpgroup, &Loop::kind) == 0;
         });
}

class RowOrder {
public:
  RowOrder(const Program &program, const Array &input) : program_(program), input_(input), reached_{input.id} {}

  const Function *overwriter() {
    if (!find_readers() || !find_rows()) {
      return nullptr;
    }
    for (const auto &[index, reads] : std::views::reverse(readers_)) {
      if (!keeps_to_its_rows(index, reads)) {
        return nullptr;
      }
    }
    return &program_.functions[readers_.rbegin()->first];
  }

private:
  /// Finds all that the input reaches, which must end in one output.
  bool find_readers() {
    for (int index = 0; index < std::ssize(program_.functions); index++) {
      const Function &function = program_.functions[index];
      std::vector<Expr> reads;
      for (const Stage &stage : is_inlined(function) ? std::span<const Stage>() : function.stages) {
        for_each_definition_expr(stage, [&](const Expr &e) {
          std::ranges::copy_if(find_all(e, Op::Load), std::back_inserter(reads),
                               [&](const Expr &read) { return reached_.contains(read->entity->id); });
        });
      }
      if (!reads.empty() && !is_over_before_output(program_, index)) {
        std::ranges::for_each(function.arrays, [&](const ArrayRef &array) { reached_.insert(array->id); });
        readers_[index] = std::move(reads);
      }
    }
    return readers_.size() > 1 && std::ranges::all_of(readers_, [&](const auto &each) {
             const Function &function = program_.functions[each.first];
             return function.is_output == (each.first == readers_.rbegin()->first) && runs_in_turn(function);
           });
  }

  /// The dimensions that number the rows are those of the output's loops around its producers.
  bool find_rows() {
    const int last = readers_.rbegin()->first;
    const Function &output = program_.functions[last];
    const Stage &stage = output.stages[0];
    const std::vector<Loop> &loops = stage.schedule.loops;
    if (output.stages.size() > 1 || may_repeat_points(stage) || has_inner_tails(stage)) {
      return false;
    }
    has_kernels_ = std::ranges::any_of(readers_, [&](const auto &each) {
      return std::ranges::any_of(program_.functions[each.first].stages, has_blocks);
    });
    size_t depth = 0;
    for (const auto &[index, reads] : readers_) {
      const Level &level = program_.functions[index].schedule.compute;
      if (index == last || level.kind == Level::Kind::Inlined) {
        continue;
      }
      if (level.kind != Level::Kind::Loop || !readers_.contains(level.function)) {
        return false;
      }
      if (level.function == last) {
        if (!iterations_fill_boxes(stage, level.loop)) {
          return false;
        }
        depth = std::max<size_t>(depth, loops.end() - std::ranges::find(loops, level.loop, &Loop::name));
      }
    }
    const std::set<std::string> outer = sources_of_loops(stage.schedule, depth);
    for (size_t d = 0; d < output.variables.size(); d++) {
      if (outer.contains(output.variables[d]->entity->name)) {
        rows_[last].push_back(d);
      }
    }
    rows_[-1] = rows_[last];
    // What is computed for each point would read a row while it is being written.
    return rows_[last].size() < output.variables.size() &&
           std::ranges::all_of(
               readers_.at(last),
               [&](const Expr &read) {
                 const int source = source_of(read);
                 return source < 0 ? std::ranges::equal(indices_of(read), output.variables)
                                   : program_.functions[source].schedule.compute.kind == Level::Kind::Loop;
               });
  }

  /// Whether each point reads only the row that it belongs to. Its consumers must have been seen.
  bool keeps_to_its_rows(int index, const std::vector<Expr> &reads) {
    const Function &function = program_.functions[index];
    const auto own = rows_.find(index);
    if (own == rows_.end() || (!function.is_output && !std::ranges::all_of(own->second, [&](size_t d) {
          return has_exact_range(function, d);
        }))) {
      return false;
    }
    return std::ranges::all_of(reads, [&](const Expr &read) {
      const std::span<const Expr> indices = indices_of(read);
      std::vector<size_t> places;
      for (const size_t d : own->second) {
        places.push_back(std::ranges::find(indices, function.variables[d]) - indices.begin());
      }
      return std::ranges::count(places, indices.size()) == 0 &&
             rows_.try_emplace(source_of(read), places).first->second == places;
    });
  }

  /// Whether just the points that are asked for are computed along the dimension.
  bool has_exact_range(const Function &function, size_t d) const {
    const DimensionSchedule &given = function.schedule.dimensions[d];
    const std::string &name = function.variables[d]->entity->name;
    const auto is_cut = [&](const Split &split) {
      return split.whole == name || split.inner == name || split.outer == name;
    };
    // In a kernel, the producers of a tile at the edge cover all of it.
    const auto stays_inside = [&](const Split &split) {
      return !has_kernels_ && (split.kind != Split::Kind::Split || split.tail == TailStrategy::GuardWithIf);
    };
    return !given.min.defined() && !given.extent.defined() && !given.modulus.defined() &&
           std::ranges::all_of(function.stages, [&](const Stage &stage) {
             return stage.args[d] == function.variables[d] &&
                    (std::ranges::none_of(stage.schedule.splits, is_cut) ||
                     std::ranges::all_of(stage.schedule.splits, stays_inside));
           });
  }

  /// -1 for the input.
  int source_of(const Expr &read) const {
    const auto holds_it = [&](const auto &each) {
      return std::ranges::count(program_.functions[each.first].arrays, read.array()) > 0;
    };
    return read->entity->id == input_.id ? -1 : std::ranges::find_if(readers_, holds_it)->first;
  }

  const Program &program_;
  const Array &input_;
  bool has_kernels_ = false;
  /// The ids of the input and of its readers' Arrays.
  std::set<uint64_t> reached_;
  /// By Function, its Loads of those.
  std::map<int, std::vector<Expr>> readers_;
  /// By Function, or -1 for the input: its dimensions that number the rows.
  std::map<int, std::vector<size_t>> rows_;
};

} // namespace

const Function *overwriter_of_rows(const Program &program, const Array &input) {
  const Function *output = RowOrder(program, input).overwriter();
  // A stage that shares the output's loops might run between a row's reads and its stores.
  const auto shares_loops = [](const Function &function) {
    return std::ranges::any_of(function.stages,
                               [](const Stage &stage) { return stage.schedule.shared_loops.has_value(); });
  };
  const bool fits =
      output != nullptr && output->arrays.size() == 1 && output->arrays[0]->type.bytes() == input.type.bytes();
  return fits && std::ranges::none_of(program.functions, shares_loops) ? output : nullptr;
}

} // namespace sylvite::ir
