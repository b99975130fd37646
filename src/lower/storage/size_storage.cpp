#include "lower/storage/size_storage.h"

#include <algorithm>

#include "arith/simplify_stmt.h"
#include "ir/build.h"
#include "ir/intrinsics.h"
#include "ir/traverse.h"
#include "lang/program/func_arrays.h"
#include "lower/storage/footprints.h"

namespace sylvite::ir {

bool has_own_threads(const Stmt &s) {
  const auto *loop = s.as<For>();
  const auto *produce = s.as<Produce>();
  return (loop != nullptr && is_thread_loop(loop->kind) && loop->kind != LoopKind::GPUWarpgroup) ||
         (produce != nullptr && produce->copy.requested);
}

bool is_cooperative(const Stmt &s) {
  return contains(s, [](const Stmt &inner) {
    const auto *loop = inner.as<For>();
    const auto *produce = inner.as<Produce>();
    return (loop != nullptr && is_thread_loop(loop->kind)) || (produce != nullptr && produce->copy.requested);
  });
}

namespace {

/// Up to this size, a Func on the host is kept on the stack.
constexpr int64_t largest_stack_bytes = 16 * 1024;
/// Up to this size, storage in a kernel takes its constant upper bound, which gives constant strides.
constexpr int64_t largest_rounded_shared_bytes = 32 * 1024;
/// The driver reserves a thread's local memory for every thread that the GPU can hold, which is 270 MB for each KB on
/// an H100. Funcs that may fit in registers always go there, and a kernel's larger ones share a budget.
constexpr int64_t largest_register_bytes = 1024, local_bytes_budget = 4 * 1024;
/// The widest access of a GPU thread.
constexpr int copy_bytes = 16;
constexpr int tma_alignment = 128;

/// Where an Allocate stands.
struct Position {
  /// How many loops and Lets are outside it.
  size_t depth;
  /// How many are outside its kernel; none if it is on the host.
  std::optional<size_t> kernel_depth;
  bool is_cooperative;
};

/// What takes the place of an Array.
struct Sized {
  ArrayRef array;
  Layout layout;
  /// The coordinates of index 0.
  std::vector<Expr> origin;
};

class StorageSizer {
public:
  explicit StorageSizer(Module &module) : module_(module), footprints_(find_footprints(module)) {
    visit(module.body, [&](const Stmt &s) {
      uses_tma_ = uses_tma_ || (s.kind() == StmtKind::Produce && s.as<Produce>()->copy.engine == CopyEngine::TMA);
      return !uses_tma_;
    });
    for (const BufferArgument &buffer : module.program.buffers) {
      auto footprint = footprints_.find(buffer.array->id);
      module.touched.push_back(footprint == footprints_.end() ? std::nullopt : std::optional(footprint->second.box));
      Sized &sized = sized_[buffer.array->id] = {buffer.array, {}, {}};
      for (const auto &dimension : buffer.shape) {
        sized.origin.push_back(dimension.min);
      }
    }
    std::ranges::for_each(module.program.functions, [&](const Function &function) { share_bounds(function); });
  }

  Stmt rewrite_stmt(const Stmt &s) {
    if (const auto *allocate = s.as<Allocate>()) {
      positions_[allocate->array->id] = {enclosing_.size(), kernel_depth_,
                                         kernel_depth_ && (is_among_fragments_ || is_cooperative(s))};
      Allocate result = *allocate;
      result.body = rewrite_stmt(allocate->body);
      auto sized = sized_.find(allocate->array->id);
      if (sized == sized_.end()) {
        return result.body;
      }
      result.array = sized->second.array;
      result.layout = sized->second.layout;
      return result;
    }
    if (const auto *realize = s.as<Realize>()) {
      std::vector<Stmt> steps;
      for (const ArrayRef &array : realize->arrays) {
        if (footprints_.contains(array->id)) {
          sized_[array->id] = size(array, module_.program.functions[realize->function], steps);
        }
      }
      steps.push_back(rewrite_stmt(realize->body));
      return block(std::move(steps));
    }
    if (const auto *evaluate = s.as<Evaluate>(); evaluate != nullptr && evaluate->value.op() == Op::Address) {
      return {};
    }
    return rewrite_children(s);
  }

private:
  /// The buffers of an output tuple have one shape, which must cover what is touched of any.
  void share_bounds(const Function &function) {
    if (!function.is_output || function.arrays.size() < 2) {
      return;
    }
    const std::vector<BufferArgument> &buffers = module_.program.buffers;
    const auto first = std::ranges::find(buffers, function.arrays[0], &BufferArgument::array) - buffers.begin();
    const auto elements = std::span(module_.touched).subspan(first, function.arrays.size());
    std::optional<Box> all;
    for (const std::optional<Box> &box : elements) {
      all = all ? all : box;
      for (size_t d = 0; box && d < box->size(); d++) {
        (*all)[d] = analyzer_.hull((*all)[d], (*box)[d]);
      }
    }
    std::ranges::fill(elements, all);
  }

  Stmt rewrite_children(const Stmt &s) {
    const auto *loop = s.as<For>();
    bool binds = loop != nullptr || s.kind() == StmtKind::Let;
    std::optional<size_t> outer_kernel_depth = kernel_depth_;
    if (loop != nullptr && loop->kind == LoopKind::GPUBlock && !kernel_depth_) {
      kernel_depth_ = enclosing_.size();
      local_bytes_ = 0;
      is_among_fragments_ = contains(s, StmtKind::TileMatmul);
    }
    const bool was_among_fragments = std::exchange(is_among_fragments_, is_among_fragments_ && !has_own_threads(s));
    if (binds) {
      enclosing_.push_back(s);
    }
    Analyzer::Scope known = analyzer_.enter(s);
    Stmt result = map_children(
        s, [&](const Stmt &child) { return rewrite_stmt(child); }, [&](const Expr &e) { return rewrite_expr(e); });
    if (binds) {
      enclosing_.pop_back();
    }
    kernel_depth_ = outer_kernel_depth;
    is_among_fragments_ = was_among_fragments && kernel_depth_;
    if (const auto *produce = result.as<Produce>()) {
      Produce renamed = *produce;
      for (ArrayRef &array : renamed.arrays) {
        array = sized_.contains(array->id) ? sized_.at(array->id).array : array;
      }
      return renamed;
    }
    return result;
  }

  Expr rewrite_expr(const Expr &e) {
    auto matters = [](const Expr &node) {
      return node->reads_memory || contains_op(node, Op::Address) || contains_op(node, Op::Call) ||
             contains_op(node, Op::PromiseAtLeast) || contains_op(node, Op::PromiseAtMost);
    };
    auto replace = [&](const Expr &node) {
      if (node.op() == Op::PromiseAtLeast || node.op() == Op::PromiseAtMost) {
        return node[0];
      }
      if (intrinsic_of(node) == Intrinsic::Stride) {
        return sized_.at(node[0]->payload).layout.dimensions[node[1]->payload].stride;
      }
      if (node.op() != Op::Load && node.op() != Op::Address) {
        return node;
      }
      const Sized &sized = sized_.at(node->entity->id);
      std::vector<Expr> indices;
      indices.reserve(sized.origin.size());
      for (size_t d = 0; d < sized.origin.size(); d++) {
        // Later passes may simplify the two differently, and then no longer see that they cancel.
        const bool has_one_place =
            sized.array->memory == MemoryType::Register && is_constant(sized.layout.dimensions[d].extent, 1);
        indices.push_back(has_one_place ? Expr(0) : node[d] - sized.origin[d]);
      }
      return node.op() == Op::Load ? load(sized.array, std::move(indices), predicate_of(node))
                                   : address(sized.array, std::move(indices));
    };
    return rewrite(e, matters, replace, &rewritten_);
  }

  /// The greatest value of `extent` over the loops from `depth` in.
  Expr largest(const Expr &extent, size_t depth, const Function &function) {
    Expr bound = relax({{}, extent}, std::span(enclosing_).subspan(depth), analyzer_).max;
    if (!bound.defined()) {
      user_error("The size of ", function.name, " has no bound over the loops that its storage is outside of: ", extent,
                 ". Give it one with bound_storage or bound_extent.");
    }
    return bound;
  }

  /// Memory that needs a constant size takes that of `bound_extent`, if nothing else gives it one.
  Expr given_extent(const Function &function, size_t d, const Expr &touched) {
    const DimensionSchedule &asked = function.schedule.dimensions[d];
    const bool needs_constant =
        function.schedule.memory == MemoryType::Register || function.schedule.memory == MemoryType::Stack;
    const bool takes_bound = needs_constant && function.schedule.store == function.schedule.compute &&
                             asked.extent.defined() && analyzer_.range(touched).max.value_or(INT32_MAX) >= 1 << 30;
    return !asked.storage_extent.defined() && takes_bound ? asked.extent : asked.storage_extent;
  }

  Sized size(const ArrayRef &array, const Function &function, std::vector<Stmt> &checks) {
    const Footprint &footprint = footprints_.at(array->id);
    const Position &position = positions_.at(array->id);
    Sized sized;
    std::vector<Expr> extents;
    std::vector<Expr> constant_bounds;
    double bounded_bytes = array->type.bytes();
    for (size_t d = 0; d < footprint.box.size(); d++) {
      sized.origin.push_back(footprint.box[d].min);
      Expr extent = analyzer_.simplify(footprint.box[d].max - footprint.box[d].min + 1);
      if (const Expr given = given_extent(function, d, extent); given.defined()) {
        std::string message = concat("The storage bound of ", function.name, " in ", function.variables[d],
                                     " is less than what is touched");
        checks.emplace_back(
            Assert{extent - given <= 0, sylvite_error_code_storage_bound_too_small, {string_constant(message)}});
        extent = analyzer_.simplify(given);
      }
      std::optional<int64_t> bound = analyzer_.range(extent).max;
      bool is_bounded = bound && *bound < int64_t{1} << 30;
      bounded_bytes *= is_bounded ? static_cast<double>(std::max<int64_t>(*bound, 1)) : 0x1p62;
      constant_bounds.push_back(is_bounded ? constant(Int(32), std::max<int64_t>(*bound, 1)) : Expr());
      extents.push_back(std::move(extent));
    }
    bool is_bounded = std::ranges::all_of(constant_bounds, &Expr::defined);
    MemoryType memory = choose_memory(function, footprint, position, is_bounded ? bounded_bytes : -1);
    if (function.schedule.ring_slots > 1 && position.kernel_depth && !is_shared(memory)) {
      user_error(function.name, " has a ring_buffer in a GPU kernel, but it is stored in ", memory,
                 ". Store it in GPUShared or GPUSharedAsync.");
    }
    bool rounds_up = memory == MemoryType::Register || memory == MemoryType::Stack || is_copied(function) ||
                     bounded_bytes <= (position.kernel_depth ? largest_rounded_shared_bytes : largest_stack_bytes);
    for (size_t d = 0; d < extents.size(); d++) {
      if (rounds_up && constant_bounds[d].defined()) {
        extents[d] = constant_bounds[d];
      } else {
        extents[d] = max(largest(extents[d], uniform_depth(memory, position), function), 0);
      }
    }
    sized.array = array_like(*array, memory, module_.program.symbols);
    sized.layout = lay_out(function, *sized.array, extents);
    return sized;
  }

  /// The loops from this depth in all see one size.
  size_t uniform_depth(MemoryType memory, const Position &position) const {
    if (!position.kernel_depth) {
      return position.depth;
    }
    if (memory == MemoryType::Global) {
      return *position.kernel_depth;
    }
    // Blocks may differ, but within one an index must keep its address, or an element could change hands unseen.
    size_t depth = *position.kernel_depth;
    while (depth < position.depth && enclosing_[depth].as<For>() != nullptr &&
           enclosing_[depth].as<For>()->kind == LoopKind::GPUBlock) {
      depth++;
    }
    return depth;
  }

  static bool is_copied(const Function &function) {
    return function.schedule.memory == MemoryType::GPUSharedAsync || function.stages[0].schedule.copy.requested ||
           function.schedule.ring_slots > 1;
  }

  /// `bytes` is a constant upper bound on the size, or negative.
  MemoryType choose_memory(const Function &function, const Footprint &footprint, const Position &position,
                           double bytes) {
    MemoryType asked = function.schedule.memory;
    auto refuse = [&](const auto &...why) { user_error(function.name, " is stored in ", asked, ", but ", why...); };
    if (asked > MemoryType::Constant) {
      refuse("that memory type is unsupported.");
    }
    if (asked == MemoryType::Constant) {
      if (position.kernel_depth) {
        refuse("it is computed inside the kernel that reads it, and kernels cannot write there. Use ", function.name,
               ".compute_root(), so that the host or an earlier kernel computes it, or store it in GPUShared.");
      }
      // It is computed into global memory, and pack_constants has it copied from there.
      return MemoryType::Global;
    }
    bool is_local = asked == MemoryType::Register || asked == MemoryType::Stack;
    if (bytes < 0 && (asked == MemoryType::Register || (is_local && position.kernel_depth))) {
      refuse("its size has no constant bound. Compute it at a tile of constant size, or use bound_storage.");
    }
    if (!position.kernel_depth) {
      if (is_shared(asked)) {
        refuse("its storage is outside any gpu_block loop. Compute and store it at a block loop of its consumer.");
      }
      if (is_local && footprint.is_used_in_kernel) {
        refuse("its storage is on the host, and a GPU kernel uses it. Use MemoryType::Global, or compute it inside ",
               "the kernel.");
      }
      bool is_small = bytes >= 0 && bytes <= largest_stack_bytes && !footprint.is_used_in_kernel;
      return asked != MemoryType::Auto ? asked : is_small ? MemoryType::Stack : MemoryType::Global;
    }
    auto is_matmul = [](const Stage &stage) { return !stage.schedule.matmul_loops.empty(); };
    if (asked == MemoryType::Auto && std::ranges::any_of(function.stages, is_matmul)) {
      return MemoryType::Register;
    }
    if (position.is_cooperative) {
      // A thread's stack is as private as its registers, so the same ownership rule must hold.
      return asked == MemoryType::Auto ? MemoryType::GPUShared : is_local ? MemoryType::Register : asked;
    }
    if (asked != MemoryType::Auto) {
      return asked;
    }
    if (bytes < 0 || (bytes > largest_register_bytes && local_bytes_ + bytes > local_bytes_budget)) {
      return MemoryType::Global;
    }
    local_bytes_ += bytes > largest_register_bytes ? bytes : 0;
    return MemoryType::Stack;
  }

  Layout lay_out(const Function &function, const Array &array, const std::vector<Expr> &extents) {
    Layout layout;
    layout.alignment = array.memory == MemoryType::Global ? 64 : array.memory == MemoryType::Register ? 1 : copy_bytes;
    layout.alignment = is_shared(array.memory) && uses_tma_ ? tma_alignment : layout.alignment;
    layout.dimensions.resize(extents.size());
    Expr stride = 1;
    for (int d : function.schedule.storage_order) {
      const DimensionSchedule &asked = function.schedule.dimensions[d];
      Expr alignment = asked.storage_alignment;
      // Rows of whole copies keep each copy aligned, and leave room for the last one.
      if (!alignment.defined() && is_copied(function) && d == function.schedule.storage_order[0]) {
        alignment = copy_bytes / array.type.bytes();
      }
      Expr extent = alignment.defined() ? ceil_div(extents[d], alignment) * alignment : extents[d];
      layout.dimensions[d] = {analyzer_.simplify(extent + asked.storage_padding), stride};
      stride = analyzer_.simplify(stride * layout.dimensions[d].extent);
    }
    return layout;
  }

  Module &module_;
  std::unordered_map<uint64_t, Footprint> footprints_;
  std::unordered_map<uint64_t, Position> positions_;
  std::unordered_map<uint64_t, Sized> sized_;
  Analyzer analyzer_;
  std::vector<Stmt> enclosing_;
  std::optional<size_t> kernel_depth_;
  ExprMap<Expr> rewritten_;
  /// What the current kernel has spent of its budget.
  double local_bytes_ = 0;
  /// Whether a stage here that has no thread loops may take them from a tile_matmul.
  bool is_among_fragments_ = false;
  bool uses_tma_ = false;
};

} // namespace

void size_storage(Module &module) {
  module.body = simplify(StorageSizer(module).rewrite_stmt(module.body));
}

} // namespace sylvite::ir
