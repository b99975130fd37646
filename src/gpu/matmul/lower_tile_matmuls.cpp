#include "gpu/matmul/lower_tile_matmuls.h"

#include <algorithm>

#include "gpu/layout/inherit_distributions.h"
#include "gpu/layout/sweep.h"
#include "gpu/matmul/emit_products.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lang/schedule/gpu_sizes.h"

namespace sylvite::ir {

namespace {

class MatmulLowering {
public:
  explicit MatmulLowering(Module &module) : module_(module), symbols_(module.program.symbols) {}

  Stmt lower() {
    // An operand that several products read takes the swizzle that suits them all, so it is settled first.
    match_all(module_.body, nullptr);
    for (const auto &[id, wish] : swizzles_) {
      swizzle(layouts_.at(id), wish.second);
    }
    return inherit_distributions(emit_all(module_.body), stated_, wanted_, symbols_);
  }

private:
  struct Matched {
    MatrixProducts products;
    Warpgroups threads;
  };

  void match_all(const Stmt &s, const For *warpgroups) {
    const auto *loop = s.as<For>();
    if (const auto *request = s.as<TileMatmul>()) {
      match(*request, warpgroups);
      return;
    }
    if (const auto *allocate = s.as<Allocate>()) {
      layouts_[allocate->array->id] = allocate->layout;
    }
    if (loop != nullptr && is_thread_loop(loop->kind)) {
      warpgroups = loop->kind == LoopKind::GPUWarpgroup ? loop : nullptr;
    }
    Analyzer::Scope known = analyzer_.enter(s);
    for_each_child(s, [&](const Stmt &child) { match_all(child, warpgroups); });
  }

  void match(const TileMatmul &request, const For *warpgroups) {
    if (warpgroups == nullptr) {
      user_error(request.name, " has tile_matmul, which a whole warpgroup runs, but it is not directly inside a ",
                 "gpu_warpgroups loop. Split y by 64, and give the outer loop to gpu_warpgroups.");
    }
    const auto count = static_cast<int>(analyzer_.range(warpgroups->extent).max.value_or(most_threads));
    const Matched matched{match_tile_matmul(request, generation_of(module_.target), layouts_, analyzer_),
                          {warpgroups, count, request.name, symbols_}};
    const MatrixProducts &matmul = matched.products;
    for (const MatrixProduct &product : matmul.products) {
      const std::shared_ptr<Distribution> sums =
          distribution_of(product.sums, product.instruction->sums, matmul.x, matched);
      if (!sums) {
        user_error(request.name, " has tile_matmul, but it updates ", product.sums,
                   ", which deals out its points in no regular pattern. ",
                   "Give it loops that each run along one dimension, or that fuse several whole ones.");
      }
      if (request.overlaps && product.instruction->kind != Generation::WarpgroupMatmul) {
        user_error(request.name, " has gpu_overlap, but it multiplies by mma.sync, which the threads wait for. ",
                   "Remove gpu_overlap, or use a target with wgmma.");
      }
      stated_.emplace(product.sums->entity->id, sums);
      want_registers(product.a.value, product.instruction->a_in_registers, matmul.k, matched);
      want_registers(product.start, product.instruction->sums, matmul.x, matched);
      want_swizzle(product.a);
      want_swizzle(product.b);
    }
    matched_.emplace(&request, matched);
  }

  /// Under which each thread holds what `access` is at its points of a fragment. Null if there is none.
  std::shared_ptr<Distribution> distribution_of(const Expr &access, const Fragment &fragment,
                                                const MatrixProducts::Side &columns, const Matched &matched) {
    const MatrixProducts::Side &rows = matched.products.y;
    const Expr number = symbols_.variable("register"), piece = symbols_.variable("piece");
    ScopeStack known;
    known.scopes.push_back(matched.threads.bind_thread(analyzer_));
    known.scopes.push_back(analyzer_.bind(number, {0, elements_per_thread(columns.extent) - 1}));
    known.scopes.push_back(analyzer_.bind(piece, {0, rows.extent / Fragment::rows - 1}));
    const auto [column, row] = point_of(fragment, matched.threads.thread.variable, number);
    const Expr placed = substitute(access, {{columns.variable, column}, {rows.variable, piece * Fragment::rows + row}});
    auto found = std::make_shared<Distribution>(
        infer_distribution(indices_of(placed), &layouts_.at(access->entity->id), matched.threads.space(), analyzer_));
    return found->covers(indices_of(placed).size()) ? found : nullptr;
  }

  void want_registers(const Expr &value, const Fragment &fragment, const MatrixProducts::Side &columns,
                      const Matched &matched) {
    for (const Expr &read : value.defined() ? find_all(value, Op::Load) : std::vector<Expr>()) {
      if (read.array()->memory == MemoryType::Register) {
        const std::shared_ptr<Distribution> found = distribution_of(read, fragment, columns, matched);
        if (found && std::ranges::any_of(found->numbers, &Distribution::Number::has_threads)) {
          wanted_.emplace(read->entity->id, found);
        }
      }
    }
  }

  /// Rows can be read under any swizzle, so a Tile's wish comes first.
  void want_swizzle(const MatrixFactor &factor) {
    const auto want = [&](const Expr &tile, int bytes) {
      const std::pair wish(factor.source, bytes);
      auto &settled = swizzles_.try_emplace(tile->entity->id, wish).first->second;
      settled = std::min(settled, wish);
    };
    if (factor.source != MatrixFactor::Source::Computed) {
      return want(factor.value, factor.swizzle_bytes);
    }
    // The lanes of a warp read eight rows at once, which would otherwise share their banks.
    for (const Expr &read : find_all(factor.value, Op::Load)) {
      const std::optional<Plane> plane =
          is_shared(read.array()->memory) ? plane_of(layouts_.at(read->entity->id)) : std::nullopt;
      if (plane && plane->height % swizzle_rows == 0 &&
          widest_swizzle(plane->width * read.type().bytes()) == plane->width * read.type().bytes()) {
        want(read, plane->width * read.type().bytes());
      }
    }
  }

  /// Whether the sums of the kernel's products would not fit beside an operand that is still being read.
  bool is_short_of_registers(const Warpgroups &threads) const {
    constexpr int for_operand_and_indices = 64;
    const int64_t warpgroups = as_int(threads.group.extent).value_or(1);
    return registers_for_sums_ + for_operand_and_indices > Generation::registers_per_sm / warpgroup_size / warpgroups;
  }

  Stmt emit_all(const Stmt &s) {
    if (const auto *loop = s.as<For>(); loop != nullptr && loop->kind == LoopKind::GPUBlock) {
      registers_for_sums_ = 0;
      visit(s, [&](const Stmt &inner) {
        if (const auto found = matched_.find(inner.as<TileMatmul>()); found != matched_.end()) {
          const MatrixProducts &matmul = found->second.products;
          registers_for_sums_ += matmul.x.extent * matmul.y.extent * std::ssize(matmul.products) / warpgroup_size;
        }
        return true;
      });
    }
    if (const auto *request = s.as<TileMatmul>()) {
      const auto &[matmul, threads] = matched_.at(request);
      // The mark keeps waits from landing among the instructions.
      Produce mark{.name = request->name,
                   .arrays = {},
                   .body = threads.run(emit_products(matmul, layouts_, threads.thread.variable,
                                                     is_short_of_registers(threads) && !request->overlaps, symbols_)),
                   .is_update = true,
                   .overlaps = request->overlaps};
      for (const MatrixProduct &product : matmul.products) {
        mark.arrays.push_back(product.sums.array());
      }
      return guarded(matmul.guard, mark);
    }
    Stmt result = map_children(s, [&](const Stmt &child) { return emit_all(child); });
    if (const auto *allocate = result.as<Allocate>(); allocate != nullptr && is_shared(allocate->array->memory)) {
      Allocate operand = *allocate;
      operand.layout = layouts_.at(allocate->array->id);
      return operand;
    }
    return result;
  }

  Module &module_;
  Symbols &symbols_;
  Analyzer analyzer_;
  std::map<const TileMatmul *, Matched> matched_;
  // By the Array's id.
  std::map<uint64_t, Layout> layouts_;
  std::map<uint64_t, std::pair<MatrixFactor::Source, int>> swizzles_;
  Distributions stated_, wanted_;
  /// Of a thread of the current kernel.
  int64_t registers_for_sums_ = 0;
};

} // namespace

void lower_tile_matmuls(Module &module) {
  if (contains(module.body, StmtKind::TileMatmul)) {
    module.body = MatmulLowering(module).lower();
  }
}

} // namespace sylvite::ir
