#include "gpu/layout/add_dense_versions.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

#include "arith/linear.h"
#include "gpu/layout/layouts.h"
#include "gpu/layout/merge_accesses.h"
#include "gpu/sync/effects.h"
#include "gpu/threads/block_shape.h"
#include "ir/build.h"
#include "ir/intrinsics.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

class DenseVersion {
public:
  DenseVersion(Module &module, const Layouts &layouts, const Launch &launch)
      : module_(module), layouts_(layouts), launch_(launch), written_(arrays_written(launch.body)) {
    for (const Launch::Axis &axis : launch.threads) {
      if (axis.variable.defined()) {
        of_threads_.insert(axis.variable);
      }
    }
    for (const BufferArgument &buffer : module.program.buffers) {
      for (const BufferArgument::Dimension &passed : buffer.passed) {
        at_zero_[passed.min] = 0;
      }
      if (!buffer.passed.empty()) {
        extents_.insert(buffer.passed[0].extent);
      }
    }
  }

  Stmt build() {
    Analyzer::Scope known = analyzer_.enter(launch_);
    find_runs(launch_.body);
    for (const auto &[id, run] : runs_) {
      require_aligned(run);
    }
    for (size_t i = 0; i < module_.program.buffers.size(); i++) {
      require_packed_table(i);
    }
    if (!has_gained_) {
      return launch_;
    }
    Launch dense = launch_;
    dense.body = substitute(dense.body, values_);
    Stmt result = std::move(dense);
    for (const auto &[variable, value] : lets_) {
      result = Let{variable, value, result};
    }
    return If{condition_, result, launch_};
  }

private:
  /// Neighbouring elements that a thread touches, if the buffer allows.
  struct Run {
    Expr access;
    size_t dimension;
    int lanes = 1;
    /// The mins that decide where it starts.
    std::vector<Expr> mins = {};
    /// The extents of arguments at which a guard ends it.
    std::vector<Expr> ends = {};
  };

  void find_runs(const Stmt &s) {
    const auto *loop = s.as<For>();
    if (const auto *let = s.as<Let>(); let != nullptr && uses_any(let->value, of_threads_)) {
      of_threads_.insert(let->variable);
    }
    if (loop != nullptr && loop->kind == LoopKind::Serial) {
      of_steps_.insert(loop->variable);
    }
    const bool is_unrolled =
        loop != nullptr && (loop->kind == LoopKind::Unrolled || loop->kind == LoopKind::Vectorized);
    if (is_unrolled) {
      unrolled_.emplace_back(loop->variable, analyzer_.range(loop->extent).max.value_or(1));
    }
    for_each_own_access(s, [&](const MemoryAccess &access) {
      const Type type = access.place.type();
      if (access.place.op() == Op::Load && access.place.array()->memory == MemoryType::Global &&
          (!access.is_atomic || widest_atomic_bytes(type, generation_of(module_.target)) > type.bytes())) {
        note(access.place);
      } else if (access.place.op() == Op::Load && access.place.array()->memory == MemoryType::Stack) {
        require_fixed_fold(access.place);
      }
    });
    Analyzer::Scope known = analyzer_.enter(s);
    for_each_child(s, [&](const Stmt &child) { find_runs(child); });
    if (is_unrolled) {
      unrolled_.pop_back();
    }
  }

  /// The value that an index has away from the edges.
  static Expr usual(const Expr &index) {
    const auto is_usual = [](const Expr &side) { return contains_op(side, Op::Likely); };
    return rewrite(index, is_usual, [&](const Expr &e) {
      return is_extreme(e) && is_usual(e[0]) != is_usual(e[1]) ? e[is_usual(e[0]) ? 0 : 1] : e;
    });
  }

  void note(const Expr &access) {
    const auto &dimensions = layouts_.of(access).dimensions;
    const auto varies_with = [&](const ExprSet &variables) {
      return std::ranges::any_of(indices_of(access), [&](const Expr &index) { return uses_any(index, variables); });
    };
    const bool is_shared = !varies_with(of_threads_);
    if (unrolled_.empty() || (is_shared && !varies_with(of_steps_)) || access.type().is_bool() ||
        access.type().is_handle()) {
      return;
    }
    const auto dense = std::ranges::find_if(dimensions, [](const auto &each) { return is_constant(each.stride, 1); });
    const size_t dimension = dense != dimensions.end() ? dense - dimensions.begin() : 0;
    const Expr index = without_likely(usual(access[dimension]));
    Linear start = linear_form(analyzer_.simplify(substitute(index, at_zero_)));
    // The unrolled loops may count through a run together, the smallest step first.
    int64_t length = 1;
    for (size_t pass = 0; pass < unrolled_.size(); pass++) {
      for (const auto &[variable, extent] : unrolled_) {
        if (const int64_t step = std::abs(start.coefficient_of(variable)); step > 0 && step <= length) {
          length += step * (extent - 1);
          start = start - single_term(variable) * start.coefficient_of(variable);
        }
      }
    }
    const int64_t repeats = analyzer_.alignment(start.to_expr()).modulus;
    const int64_t most =
        std::min<int64_t>(std::bit_floor(static_cast<uint64_t>(length)), widest_access_bytes / access.type().bytes());
    const auto lanes = static_cast<int>(std::gcd(most, repeats));
    // The odd rows of a small table, which all threads share, must not rule out the whole version.
    constexpr int64_t shortest_shared_run = 16;
    if (lanes > 1 && (!is_shared || length % shortest_shared_run == 0)) {
      Run &run = runs_.try_emplace(access->entity->id, Run{access, dimension}).first->second;
      run.lanes = std::max(run.lanes, lanes);
      std::ranges::copy_if(find_all(index, Op::Variable), std::back_inserter(run.mins),
                           [&](const Expr &variable) { return at_zero_.contains(variable); });
      for (const Expr &guard : conjuncts(predicate_of(access))) {
        const auto ends_run = [&](const auto &loop) {
          return uses_variable(guard, loop.first) && uses_variable(index, loop.first);
        };
        if (std::ranges::any_of(unrolled_, ends_run)) {
          std::ranges::copy_if(find_all(guard, Op::Variable), std::back_inserter(run.ends),
                               [&](const Expr &variable) { return extents_.contains(variable); });
        }
      }
    }
  }

  /// Folded storage stays in registers only if its indices are constants, which a min that the call gives would spoil.
  void require_fixed_fold(const Expr &access) {
    for (const Expr &remainder : find_all(access, Op::Mod)) {
      for (const Expr &min : find_all(remainder, Op::Variable)) {
        if (at_zero_.contains(min)) {
          require(equal(min, values_[min] = 0));
        }
      }
    }
  }

  void require(const Expr &condition) {
    if (!analyzer_.can_prove(condition) && required_.insert(condition).second) {
      condition_ = condition_ && condition;
      has_gained_ = true;
    }
  }

  void require_aligned(const Run &run) {
    const Layout &layout = layouts_.of(run.access);
    const ArrayRef array = run.access.array();
    const bool is_argument = array->role != Array::Role::Temporary;
    for (const Expr &min : run.mins) {
      require(equal(min, 0));
      values_[min] = 0;
    }
    // A temporary's rows are as the schedule has laid them out, so they are aligned only if the others' are.
    for (size_t d = 0; d < layout.dimensions.size() && is_argument; d++) {
      const Expr &stride = layout.dimensions[d].stride;
      if (!as_int(stride)) {
        require(d == run.dimension ? equal(stride, 1) : equal(stride % run.lanes, 0));
      }
    }
    if (const int bytes = run.lanes * array->type.bytes(); layout.alignment < bytes) {
      require(equal(device_address(array, layout.dimensions.size(), written_.contains(array->id)) % bytes, 0));
    }
    // The points of a run then pass or fail a guard together. One long row has only its last tile to lose.
    std::vector<Expr> ends = run.ends;
    std::erase_if(ends, [&](const Expr &end) { return has_run_of_its_own(end); });
    if (const Expr &extent = layout.dimensions[run.dimension].extent; is_argument && extent.op() == Op::Variable) {
      ends.push_back(extent);
    }
    for (const Expr &end : runs_have_rows() ? ends : std::vector<Expr>()) {
      require_multiple(end, run.lanes);
    }
  }

  void require_multiple(const Expr &extent, int lanes) {
    if (int &known = multiples_[extent]; known < lanes) {
      known = lanes;
      const bool had_gained = has_gained_;
      require(equal(extent % lanes, 0));
      has_gained_ = had_gained;
      lets_.emplace_back(module_.program.symbols.variable(extent->entity->name + ".runs"), extent / lanes);
      values_[extent] = lets_.back().first * lanes;
    }
  }

  bool has_run_of_its_own(const Expr &extent) const {
    return std::ranges::any_of(runs_, [&](const auto &each) {
      return layouts_.of(each.second.access).dimensions[each.second.dimension].extent == extent;
    });
  }

  bool runs_have_rows() const {
    return std::ranges::any_of(runs_, [](const auto &each) { return indices_of(each.second.access).size() > 1; });
  }

  /// A table in the bank gains most when each address in it is a constant.
  void require_packed_table(size_t index) {
    const BufferArgument &buffer = module_.program.buffers[index];
    const std::optional<Box> &box = module_.touched[index];
    const auto is_fixed = [&](const Interval &range) { return as_int(range.min) && as_int(range.max); };
    if (buffer.table.memory != MemoryType::Constant || !box || !std::ranges::all_of(*box, is_fixed) ||
        !arrays_read(launch_.body).contains(buffer.array->id)) {
      return;
    }
    Expr stride = 1;
    for (size_t d = 0; d < box->size(); d++) {
      if (const Expr &min = buffer.shape[d].min; at_zero_.contains(min) && !values_.contains(min)) {
        require(equal(min, values_[min] = (*box)[d].min));
      }
      if (!as_int(buffer.shape[d].stride)) {
        require(equal(buffer.shape[d].stride, stride));
      }
      stride = analyzer_.simplify(stride * ((*box)[d].max - (*box)[d].min + 1));
    }
  }

  Module &module_;
  const Layouts &layouts_;
  const Launch &launch_;
  ArraySet written_;
  Analyzer analyzer_;
  /// For the min of each argument.
  ExprMap<Expr> at_zero_;
  /// Of the arguments' first dimensions.
  ExprSet extents_;
  /// The variables that differ between the threads of a block, and those of serial loops.
  ExprSet of_threads_, of_steps_;
  /// The loops around the current statement, and their extents.
  std::vector<std::pair<Expr, int64_t>> unrolled_;
  /// By the Array's id.
  std::map<uint64_t, Run> runs_;
  Expr condition_ = boolean(true);
  ExprSet required_;
  bool has_gained_ = false;
  /// What the dense version knows some of its arguments to be.
  ExprMap<Expr> values_;
  ExprMap<int> multiples_;
  std::vector<std::pair<Expr, Expr>> lets_;
};

} // namespace

void add_dense_versions(Module &module) {
  const Layouts layouts(module);
  module.body =
      map_launches(module.body, [&](const Launch &launch) { return DenseVersion(module, layouts, launch).build(); });
}

} // namespace sylvite::ir
