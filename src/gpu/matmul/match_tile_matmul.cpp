#include "gpu/matmul/match_tile_matmul.h"

#include <algorithm>
#include <numeric>

#include "gpu/matmul/fragments.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "tables/generations.h"

namespace sylvite::ir {

namespace {

constexpr int most_columns = 256;

class MatmulMatcher {
public:
  MatmulMatcher(const Produce &request, const Layouts &layouts, Analyzer &analyzer)
      : request_(request), layouts_(layouts), analyzer_(analyzer) {}

  TileMatmul match(const Target &target) {
    if (const Generation &gpu = generation_of(target); !gpu.has(Generation::WarpMatmul)) {
      refuse("the target is sm_", gpu.capability,
             ", and it needs sm_80 or later. Add cuda_capability_80 to the target.");
    }
    const Store &store = peel_loops();
    auto [first, second] = factors(store);
    if (uses_variable(first, matmul_.x.variable)) {
      std::swap(first, second);
    }
    matmul_.sums = store.target;
    check_types(first.type(), second.type());
    check_sums();
    check_sides();
    matmul_.a = operand(first, matmul_.y, matmul_.x);
    matmul_.b = operand(second, matmul_.x, matmul_.y);
    return matmul_;
  }

private:
  template <class... Parts>
  [[noreturn]] void refuse(const Parts &...why) const {
    user_error(request_.name, " has tile_matmul, but ", why...);
  }

  const Store &peel_loops() {
    const std::vector<Expr> &variables = request_.matmul.loops;
    std::array<TileMatmul::Side *, 3> sides = {&matmul_.k, &matmul_.x, &matmul_.y};
    for (size_t i = 0; i < 3; i++) {
      *sides[i] = {variables[i], 1};
    }
    const Stmt *body = &request_.body;
    for (; const auto *loop = body->as<For>(); body = &loop->body) {
      if (!as_int(loop->extent)) {
        refuse("its loop ", loop->variable, " has the extent ", loop->extent, ". Split it by a constant.");
      }
      for (TileMatmul::Side *side : sides) {
        side->extent = side->variable == loop->variable ? static_cast<int>(*as_int(loop->extent)) : side->extent;
      }
    }
    if (const auto *guard = body->as<If>()) {
      refuse("its tile is cut short where ", without_likely(guard->condition), " fails. Split x and y by factors ",
             "that divide the block's tile. For the end of k, stage both operands as plain copies at the outer loop ",
             "of k, which fills them with zeros.");
    }
    if (body->kind() != StmtKind::Store) {
      refuse("it has several values. Give each sum a Func of its own.");
    }
    return *body->as<Store>();
  }

  std::pair<Expr, Expr> factors(const Store &store) const {
    const Expr &value = store.value;
    bool adds = value.op() == Op::Add && !store.atomic && (value[0] == store.target || value[1] == store.target);
    Expr product = adds ? value[value[0] == store.target ? 1 : 0] : value;
    auto uncast = [](const Expr &e) { return e.op() == Op::Cast ? e[0] : e; };
    if (!adds || product.op() != Op::Mul || uncast(product[0]).op() != Op::Load ||
        uncast(product[1]).op() != Op::Load) {
      refuse("its update is ", value, ", and not the old value plus a product of two loads. Cast each operand to the ",
             "type of the sum, and do any other arithmetic in a Func that is staged in shared memory.");
    }
    if (value->strict || product->strict) {
      refuse("its update is strict_float, and the tensor cores round in their own way. Remove one of the two.");
    }
    return {uncast(product[0]), uncast(product[1])};
  }

  void check_types(Type a, Type b) {
    Type sum = matmul_.sums.type();
    matmul_.types = a == b ? find_matrix_types(a, sum) : nullptr;
    if (matmul_.types == nullptr) {
      refuse("it sums ", a, " times ", b, " into ", sum, ". The tensor cores sum float16, bfloat16 or tf32 into ",
             "float32, and int8 or uint8 into int32.");
    }
    if (a == Float(32) && !request_.matmul.allows_tf32) {
      refuse("its operands are float32, of which the tensor cores keep only 10 bits of mantissa. Allow that with ",
             "tile_matmul(k, x, y, MatmulPrecision::TF32).");
    }
  }

  void check_sums() {
    const Expr &sums = matmul_.sums;
    if (sums.array()->memory != MemoryType::Register) {
      refuse("its sums are stored in ", sums.array()->memory, ". Compute ", sums->entity->name, " at a block loop of ",
             "its consumer, and store it in Register.");
    }
    if (!dimension_along(sums, matmul_.x.variable, analyzer_) ||
        !dimension_along(sums, matmul_.y.variable, analyzer_) || uses_variable(sums, matmul_.k.variable)) {
      refuse("it updates ", sums, ". Give it the reduction's loop first, then a loop along each of two dimensions.");
    }
  }

  void check_sides() const {
    auto require_multiple = [&](const TileMatmul::Side &side, int n) {
      if (side.extent % n != 0) {
        refuse("its loop ", side.variable, " has the extent ", side.extent, ". Split it by a multiple of ", n, '.');
      }
    };
    require_multiple(matmul_.k, matmul_.types->depth());
    require_multiple(matmul_.x, matmul_.types->sum.is_float() ? fragment_columns : 16);
    require_multiple(matmul_.y, fragment_rows);
    if (matmul_.x.extent > most_columns || matmul_.x.extent * matmul_.y.extent > 192 * 128) {
      refuse("a warpgroup's tile of ", matmul_.x.extent, " x ", matmul_.y.extent, " does not fit its registers. Keep ",
             "it to ", most_columns, " columns and ", 192 * 128, " points, and use more warpgroups.");
    }
  }

  TileMatmul::Operand operand(const Expr &load, const TileMatmul::Side &own, const TileMatmul::Side &other) {
    const std::string &name = load->entity->name;
    if (!is_shared(load.array()->memory) || !is_true(predicate_of(load))) {
      refuse("its operand ", name, " is not staged in shared memory for it. Try ", name,
             ".in().compute_at() the outer ", "loop of k, with store_in(MemoryType::GPUSharedAsync).gpu_copy().");
    }
    std::optional<size_t> along_k = dimension_along(load, matmul_.k.variable, analyzer_);
    std::optional<size_t> along_own = dimension_along(load, own.variable, analyzer_);
    if (!along_k || !along_own || along_k == along_own || uses_variable(load, other.variable)) {
      refuse("it reads ", load, ", which is not a plain tile over ", matmul_.k.variable, " and ", own.variable, '.');
    }
    std::optional<Plane> plane = innermost_plane(layouts_.of(load));
    if (!plane || std::minmax(plane->dense, plane->rows) != std::minmax(*along_k, *along_own)) {
      refuse("the two dimensions of ", name, " that it runs over are not the innermost in memory. Use ",
             "reorder_storage.");
    }
    bool is_dense_in_k = plane->dense == *along_k;
    if (!is_dense_in_k && !matmul_.types->transposes) {
      refuse("its operand ", name, " is not dense in k, as ", load.type(), " must be. Stage it through a transposing ",
             "copy, with reorder_storage and gpu_copy().");
    }
    // An instruction must start at the edge of a panel, or along k at one of its own steps within it.
    auto alignment_of_corner = [&](size_t dimension) {
      Alignment known = analyzer_.alignment(substitute(load[dimension], {{matmul_.k.variable, 0}, {own.variable, 0}}));
      return std::gcd(known.modulus, known.remainder);
    };
    int bytes = load.type().bytes();
    int64_t corner = alignment_of_corner(plane->dense);
    int swizzle = widest_swizzle(std::gcd(plane->width, is_dense_in_k ? 0 : corner) * bytes);
    if (swizzle == 0 || corner * bytes % 32 != 0 ||
        std::gcd(plane->height, alignment_of_corner(plane->rows)) % swizzle_rows != 0) {
      refuse("its operand ", name, " is stored as ", plane->height, " rows of ", plane->width * bytes, " bytes. Its ",
             "storage and its tiles must be multiples of ", swizzle_rows,
             " rows and 32 bytes. Remove any padding: ", "the compiler swizzles it.");
    }
    return {load, *plane, is_dense_in_k, swizzle};
  }

  const Produce &request_;
  const Layouts &layouts_;
  Analyzer &analyzer_;
  TileMatmul matmul_ = {};
};

} // namespace

TileMatmul match_tile_matmul(const Produce &request, const Target &target, const Layouts &layouts, Analyzer &analyzer) {
  return MatmulMatcher(request, layouts, analyzer).match(target);
}

} // namespace sylvite::ir
