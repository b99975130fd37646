#include "gpu/matmul/lower_tile_matmuls.h"

#include "gpu/matmul/fragments.h"
#include "gpu/matmul/match_tile_matmul.h"
#include "gpu/threads/block_shape.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "tables/generations.h"

namespace sylvite::ir {

namespace {

/// By the Array's id.
using Swizzles = std::map<uint64_t, int>;

/// The instructions of one thread for one TileMatmul.
class MatmulEmitter {
public:
  MatmulEmitter(const TileMatmul &matmul, const Swizzles &swizzles, Expr thread)
      : matmul_(matmul), swizzles_(swizzles), thread_(std::move(thread)) {}

  Stmt by_warpgroup() const {
    std::vector<Stmt> steps{wgmma_fence()};
    for (int k = 0; k < matmul_.k.extent; k += matmul_.types->depth()) {
      for (int top = 0; top < matmul_.y.extent; top += fragment_rows) {
        steps.push_back(
            wgmma(*matmul_.types, sums(top, 0, matmul_.x.extent), whole(matmul_.a, k, top), whole(matmul_.b, k, 0)));
      }
    }
    steps.emplace_back(Commit{AsyncQueue::Matrix});
    return block(std::move(steps));
  }

  /// Each warp takes its 16 rows of every 64, so that the sums lie just as wgmma has them.
  Stmt by_warps(Symbols &symbols) const {
    ArrayRef words =
        symbols.array(matmul_.sums->entity->name + ".operands", UInt(32), Array::Role::Temporary, MemoryType::Register);
    int used = 0;
    std::vector<Stmt> steps;
    // Loads `count` matrices. The exprs say which 8 lines and which half of k the lane's matrix covers.
    auto fetch = [&](const TileMatmul::Operand &operand, int k, const Expr &line, const Expr &k_half, int count) {
      std::vector<Expr> fetched;
      fetched.reserve(count);
      for (int i = 0; i < count; i++) {
        fetched.push_back(load(words, {used++}));
      }
      Expr depth = k + k_half * (matmul_.types->depth() / 2);
      Expr row =
          operand.is_dense_in_k ? place(operand, depth, line + thread_ % 8) : place(operand, depth + thread_ % 8, line);
      steps.push_back(load_matrices(fetched, row, !operand.is_dense_in_k));
      return fetched;
    };
    Expr low_bit = thread_ / 8 % 2;
    Expr high_bit = thread_ / 16 % 2;
    for (int k = 0; k < matmul_.k.extent; k += matmul_.types->depth()) {
      std::vector<std::vector<Expr>> a;
      for (int top = 0; top < matmul_.y.extent; top += fragment_rows) {
        a.push_back(fetch(matmul_.a, k, top + thread_ / warp_size * 16 + low_bit * 8, high_bit, 4));
      }
      for (int left = 0; left < matmul_.x.extent; left += 2 * fragment_columns) {
        int pieces = std::min(2, (matmul_.x.extent - left) / fragment_columns);
        std::vector<Expr> b = fetch(matmul_.b, k, left + high_bit * (pieces - 1) * 8, low_bit, 2 * pieces);
        for (int piece = 0; piece < pieces; piece++) {
          for (int i = 0; i < std::ssize(a); i++) {
            steps.push_back(mma(*matmul_.types,
                                sums(i * fragment_rows, left + piece * fragment_columns, fragment_columns), a[i],
                                {b[2 * piece], b[2 * piece + 1]}));
          }
        }
      }
    }
    return Allocate{words, {{{used, 1}}}, block(std::move(steps))};
  }

private:
  /// The thread's sums among 64 rows and these columns, in the instructions' order.
  std::vector<Expr> sums(int top, int left, int columns) const {
    std::vector<Expr> registers;
    for (int i = 0; i < columns / 2; i++) {
      Expr column = left + i / 4 * fragment_columns + fragment_column(thread_, i % 2);
      Expr row = top + fragment_row(thread_, i / 2 % 2);
      registers.push_back(substitute(matmul_.sums, {{matmul_.x.variable, column}, {matmul_.y.variable, row}}));
    }
    return registers;
  }

  /// `line` is the row of a, or the column of b.
  Expr place(const TileMatmul::Operand &operand, const Expr &k, const Expr &line) const {
    Expr at =
        substitute(operand.load, {{matmul_.k.variable, k}, {matmul_.x.variable, line}, {matmul_.y.variable, line}});
    return address(at.array(), {indices_of(at).begin(), indices_of(at).end()});
  }

  MatrixOperand whole(const TileMatmul::Operand &operand, int k, int line) const {
    int swizzle = swizzles_.at(operand.load->entity->id);
    return {place(operand, k, line), operand.is_dense_in_k, swizzle, swizzle * operand.plane.height};
  }

  const TileMatmul &matmul_;
  const Swizzles &swizzles_;
  Expr thread_;
};

class MatmulLowering {
public:
  explicit MatmulLowering(Module &module) : module_(module), layouts_(module) {}

  Stmt lower() {
    // An operand that several products read takes the swizzle that suits them all, so it is settled first.
    walk(module_.body, nullptr);
    if (fragments_.empty()) {
      return module_.body;
    }
    auto [body, staged] = inherit_fragments(emit(module_.body), fragments_, module_.program.symbols);
    return with_swizzles(body, staged);
  }

private:
  void walk(const Stmt &s, const For *warpgroups) {
    const auto *loop = s.as<For>();
    if (const auto *produce = s.as<Produce>(); produce != nullptr && !produce->matmul.loops.empty()) {
      if (warpgroups == nullptr) {
        user_error(produce->name, " has tile_matmul, which a whole warpgroup runs, but it is not directly inside a ",
                   "gpu_warpgroups loop. Split y by 64, and give the outer loop to gpu_warpgroups.");
      }
      note(matmuls_[produce] = match_tile_matmul(*produce, module_.target, layouts_, analyzer_), *warpgroups);
      return;
    }
    if (loop != nullptr && is_thread_loop(loop->kind)) {
      warpgroups = loop->kind == LoopKind::GPUWarpgroup ? loop : nullptr;
    }
    Analyzer::Scope known = analyzer_.enter(s);
    for_each_child(s, [&](const Stmt &child) { walk(child, warpgroups); });
  }

  void note(const TileMatmul &matmul, const For &warpgroups) {
    for (const TileMatmul::Operand *operand : {&matmul.a, &matmul.b}) {
      int &swizzle = swizzles_.try_emplace(operand->load->entity->id, operand->swizzle_bytes).first->second;
      swizzle = std::min(swizzle, operand->swizzle_bytes);
    }
    const Expr &sums = matmul.sums;
    Fragment fragment{*dimension_along(sums, matmul.x.variable, analyzer_),
                      *dimension_along(sums, matmul.y.variable, analyzer_), std::nullopt};
    const auto &dimensions = layouts_.of(sums).dimensions;
    Expr covered = warpgroups.extent * matmul.x.extent * matmul.y.extent;
    if (analyzer_.can_prove(equal(covered, dimensions[fragment.x].extent * dimensions[fragment.y].extent))) {
      Expr corner = substitute(sums, {{matmul.x.variable, 0}, {matmul.y.variable, 0}});
      fragment.tiling = {warpgroups.variable, warpgroups.extent,  matmul.x.extent,
                         matmul.y.extent,     corner[fragment.x], corner[fragment.y]};
    }
    fragments_.emplace(sums->entity->id, fragment);
  }

  Stmt emit(const Stmt &s) {
    auto found = matmuls_.find(s.as<Produce>());
    if (found == matmuls_.end()) {
      return map_children(s, [&](const Stmt &child) { return emit(child); });
    }
    Symbols &symbols = module_.program.symbols;
    Expr thread = symbols.variable(found->first->name + ".thread");
    MatmulEmitter emitter(found->second, swizzles_, thread);
    bool has_wgmma = generation_of(module_.target).has(Generation::WarpgroupMatmul);
    Stmt instructions = has_wgmma ? emitter.by_warpgroup() : emitter.by_warps(symbols);
    // The mark keeps waits from landing among the instructions.
    Produce product = *found->first;
    product.matmul = {};
    product.is_update = true;
    product.body = For{thread, warpgroup_size, LoopKind::GPUThread, instructions};
    return product;
  }

  Stmt with_swizzles(const Stmt &s, const Fragments &staged) const {
    Stmt result = map_children(s, [&](const Stmt &child) { return with_swizzles(child, staged); });
    if (result.kind() != StmtKind::Allocate) {
      return result;
    }
    Allocate allocate = *result.as<Allocate>();
    Layout &layout = allocate.layout;
    if (auto operand = swizzles_.find(allocate.array->id); operand != swizzles_.end()) {
      layout.swizzle_bytes = operand->second;
    } else if (auto written = staged.find(allocate.array->id); written != staged.end()) {
      // A warp writes a few bytes to each of eight rows, which would otherwise fall in the same banks.
      std::optional<Plane> plane = innermost_plane(layout);
      if (plane && plane->dense == written->second.x && plane->height % swizzle_rows == 0) {
        layout.swizzle_bytes = widest_swizzle(plane->width * allocate.array->type.bytes());
      }
    }
    layout.alignment = std::max(layout.alignment, swizzle_rows * layout.swizzle_bytes);
    return allocate;
  }

  Module &module_;
  Layouts layouts_;
  Analyzer analyzer_;
  std::map<const Produce *, TileMatmul> matmuls_;
  Swizzles swizzles_;
  Fragments fragments_;
};

} // namespace

void lower_tile_matmuls(Module &module) {
  module.body = MatmulLowering(module).lower();
}

} // namespace sylvite::ir
