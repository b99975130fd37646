#include "gpu/matmul/match_tile_matmul.h"

#include <algorithm>
#include <numeric>

#include "arith/integer.h"
#include "gpu/layout/match_stores.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

using Side = MatrixProducts::Side;
using Source = MatrixFactor::Source;

constexpr int most_columns = 256;
/// Of a warpgroup: 192 registers a thread.
constexpr int most_sums = 192 * 128;
/// An instruction reads this much of a row at a time, and ldmatrix half of it.
constexpr int step_bytes = 32;

class MatmulMatcher {
public:
  MatmulMatcher(const TileMatmul &request, const Generation &gpu, std::map<uint64_t, Layout> &layouts,
                Analyzer &analyzer)
      : request_(request), gpu_(gpu), layouts_(layouts), analyzer_(analyzer),
        matmul_{{request.k, 1}, {request.x, 1}, {request.y, 1}, {}} {}

  MatrixProducts match() {
    if (!gpu_.has(Generation::WarpMatmul)) {
      const int oldest = oldest_with(Generation::WarpMatmul).capability;
      refuse("the target is sm_", gpu_.capability, ", and it needs sm_", oldest, " or later. Add cuda_capability_",
             oldest, " to the target.");
    }
    const GuardedStores body = match_stores(peel_loops());
    ScopeStack known;
    ExprMap<Expr> first_point;
    for (const Side *side : {&matmul_.k, &matmul_.x, &matmul_.y}) {
      known.scopes.push_back(analyzer_.bind(side->variable, {0, side->extent - 1}));
      first_point[side->variable] = 0;
    }
    matmul_.guard = analyzer_.simplify(substitute(without_likely(body.guard), first_point));
    if (!is_true(body.guard) && !is_same_throughout(without_likely(body.guard))) {
      refuse("its tile is cut short where ", without_likely(body.guard), " fails. Split x and y by factors ",
             "that divide the block's tile. For the end of k, stage the operand that runs along x as a plain copy at "
             "the outer loop ",
             "of k, which fills it with zeros.");
    }
    if (body.stores.empty()) {
      refuse("its update has effects, or leaves some points undefined. Move those to another Func.");
    }
    for (const Store &store : body.stores) {
      matmul_.products.push_back(product(store, body.stores));
    }
    // The products of a Tuple share their operands' registers, so they take one kind of instruction.
    if (std::ranges::any_of(matmul_.products, [&](const MatrixProduct &each) {
          return each.instruction->kind != matmul_.products[0].instruction->kind;
        })) {
      gpu_.features &= ~Generation::WarpgroupMatmul;
      std::ranges::transform(body.stores, matmul_.products.begin(),
                             [&](const Store &store) { return product(store, body.stores); });
    }
    if (const int points = matmul_.x.extent * matmul_.y.extent * static_cast<int>(body.stores.size());
        matmul_.x.extent > most_columns || points > most_sums) {
      refuse("a warpgroup's tile of ", matmul_.x.extent, " x ", matmul_.y.extent, " does not fit its registers. Keep ",
             "it to ", most_columns, " columns and ", most_sums / body.stores.size(),
             " points, and use more warpgroups.");
    }
    return matmul_;
  }

private:
  template <class... Parts>
  [[noreturn]] void refuse(const Parts &...why) const {
    user_error(request_.name, " has tile_matmul, but ", why...);
  }

  /// Whether each point's guard is that of the tile's first.
  bool is_same_throughout(const Expr &guard) {
    const auto implies = [&](const Expr &known, const Expr &wanted) {
      Analyzer::Scope scope = analyzer_.assume(known);
      return analyzer_.can_prove(wanted);
    };
    return !guard->reads_memory && implies(matmul_.guard, guard) && implies(guard, matmul_.guard);
  }

  Stmt peel_loops() {
    Stmt body = request_.body;
    for (; const auto *loop = body.as<For>(); body = Stmt(loop->body)) {
      if (!as_int(loop->extent)) {
        refuse("its loop ", loop->variable, " has the extent ", loop->extent, ". Split it by a constant.");
      }
      for (Side *side : {&matmul_.k, &matmul_.x, &matmul_.y}) {
        side->extent = side->variable == loop->variable ? static_cast<int>(*as_int(loop->extent)) : side->extent;
      }
    }
    return body;
  }

  MatrixProduct product(const Store &store, const std::vector<Store> &all) {
    const Expr &value = store.value, &sums = store.target;
    auto reads_sums = [&](const Expr &e, bool may_read_own) {
      return std::ranges::any_of(find_all(e, Op::Load), [&](const Expr &read) {
        return !(may_read_own && read == sums) &&
               std::ranges::count(all, read.array(), [](const Store &each) { return each.target.array(); }) > 0;
      });
    };
    const bool is_sum = (value.op() == Op::Add || value.op() == Op::Sub) && !store.atomic;
    const size_t side = is_sum && value.op() == Op::Add && reads_sums(value[1], false) ? 0 : 1;
    if (!is_sum || value[side].op() != Op::Mul || reads_sums(value[side], false) || reads_sums(value[1 - side], true)) {
      refuse("its update is ", value, ", and not the old value plus or minus a product of two factors.");
    }
    const Expr &term = value[side];
    if (value->strict || term->strict) {
      refuse("its update is strict_float, and the tensor cores round in their own way. Remove one of the two.");
    }
    const bool swaps = uses_variable(term[0], matmul_.x.variable) || uses_variable(term[1], matmul_.y.variable);
    const Expr b = uncast(term[swaps ? 0 : 1]), a = as_operand(uncast(term[swaps ? 1 : 0]), b.type(), sums.type());
    MatrixProduct result{instruction_for(a.type(), b.type(), sums.type()),
                         sums,
                         start_of(value[1 - side], sums),
                         value.op() == Op::Sub,
                         {},
                         {}};
    check_sums(sums);
    check_sides(*result.instruction);
    if (uses_variable(a, matmul_.x.variable) || uses_variable(b, matmul_.y.variable)) {
      refuse("its factors are ", a, " and ", b, ". One must not depend on ", matmul_.x.variable,
             ", and the other not on ", matmul_.y.variable, '.');
    }
    result.a = factor(a, matmul_.y, *result.instruction);
    result.b = factor(b, matmul_.x, *result.instruction);
    if (result.b.source != Source::Tile) {
      refuse_b(b, *result.instruction);
    }
    return result;
  }

  static Expr uncast(const Expr &e) { return e.op() == Op::Cast && e.type().can_represent(e[0].type()) ? e[0] : e; }

  /// A factor of another type still suits the instruction for b's type if it converts to that without loss.
  Expr as_operand(const Expr &a, Type type, Type sum) {
    if (find_matrix_instruction(gpu_, a.type(), type, sum) != nullptr) {
      return a;
    }
    const ConstantRange range = a.type().is_int_or_uint() ? analyzer_.range(a) : ConstantRange();
    for (const Type candidate :
         {type, type.is_int_or_uint() ? type.with_code(type.is_int() ? Type::UInt : Type::Int) : type}) {
      const bool fits =
          candidate.is_int_or_uint() && range.min && range.max && Range{*range.min, *range.max}.fits(candidate);
      if (fits || candidate.can_represent(a.type())) {
        return cast(candidate, a);
      }
    }
    return a;
  }

  const MatrixInstruction *instruction_for(Type a, Type b, Type sum) const {
    const MatrixInstruction *instruction = find_matrix_instruction(gpu_, a, b, sum);
    if (instruction == nullptr) {
      refuse("it sums ", a, " times ", b, " into ", sum,
             ". The tensor cores sum float16, bfloat16, tf32 and on sm_90 float8 into ",
             "float32, and int8 or uint8 into int32. Cast both factors to one of those types, and then to the type of "
             "the sum.");
    }
    if (a == Float(32) && request_.precision == MatmulPrecision::SplitFloat32) {
      refuse("SplitFloat32 takes one plain sum of products, whose factor along x is staged in shared memory. Write it "
             "so, or use MatmulPrecision::TF32.");
    }
    if (a == Float(32) && request_.precision == MatmulPrecision::Exact) {
      refuse("its operands are float32, of which the tensor cores keep only 10 bits of mantissa. Allow that with ",
             "tile_matmul(k, x, y, MatmulPrecision::TF32), or keep them all with SplitFloat32.");
    }
    return instruction;
  }

  /// The old value may change before the first term of the tile, but at no other.
  Expr start_of(const Expr &old, const Expr &sums) {
    const Expr first = analyzer_.simplify(without_likely(substitute(old, {{matmul_.k.variable, 0}})));
    Analyzer::Scope is_later = analyzer_.assume(matmul_.k.variable > 0);
    if (analyzer_.simplify(without_likely(old)) != analyzer_.simplify(without_likely(sums))) {
      refuse("it adds the product to ", old,
             ", which is not the old value at every term but a tile's first. Rescale the sums ",
             "only where k is a multiple of ", matmul_.k.extent, ", or split k by less.");
    }
    return first == analyzer_.simplify(without_likely(sums)) ? Expr() : first;
  }

  void check_sums(const Expr &sums) {
    if (sums.array()->memory != MemoryType::Register) {
      refuse("its sums are stored in ", sums.array()->memory, ". Compute ", sums->entity->name, " at a block loop of ",
             "its consumer, and store it in Register.");
    }
    if (!uses_variable(sums, matmul_.x.variable) || !uses_variable(sums, matmul_.y.variable) ||
        uses_variable(sums, matmul_.k.variable)) {
      refuse("it updates ", sums,
             ". Give it the reduction's loop first, then a loop along the columns and one along the rows.");
    }
  }

  void check_sides(const MatrixInstruction &instruction) const {
    auto require_multiple = [&](const Side &side, int n) {
      if (side.extent % n != 0) {
        refuse("its loop ", side.variable, " has the extent ", side.extent, ". Split it by a multiple of ", n, '.');
      }
    };
    require_multiple(matmul_.k, instruction.depth);
    require_multiple(matmul_.x, instruction.column_step);
    require_multiple(matmul_.y, Fragment::rows);
  }

  static bool is_staged(const Expr &e) {
    return e.op() == Op::Load && is_shared(e.array()->memory) && is_true(predicate_of(e));
  }

  /// With its rows lengthened to whole steps.
  std::optional<Plane> padded_plane(const Expr &load) {
    Layout &layout = layouts_.at(load->entity->id);
    const std::optional<Plane> plane = plane_of(layout);
    const int unit = step_bytes / load.type().bytes();
    if (!plane || plane->width % unit == 0) {
      return plane;
    }
    const int width = (plane->width + unit - 1) / unit * unit;
    for (auto &[extent, stride] : layout.dimensions) {
      stride = *as_int(stride) >= plane->width ? constant(Int(32), *as_int(stride) / plane->width * width) : stride;
    }
    layout.dimensions[plane->dense].extent = width;
    return plane_of(layout);
  }

  /// What `index` is where `side` starts, if it then moves in step with that.
  Expr corner(const Expr &index, const Side &side) {
    const Expr rest = analyzer_.simplify(without_likely(index) - side.variable);
    return uses_variable(rest, side.variable) ? Expr() : rest;
  }

  int64_t alignment_of(const Expr &e) {
    const Alignment known = analyzer_.alignment(e);
    return std::gcd(known.modulus, known.remainder);
  }

  MatrixFactor factor(const Expr &value, const Side &own, const MatrixInstruction &instruction) {
    const std::optional<Plane> plane = is_staged(value) ? padded_plane(value) : std::nullopt;
    if (!plane) {
      return {value};
    }
    const Expr &column = value[plane->dense];
    const Expr row = row_in(*plane, layouts_.at(value->entity->id), value);
    const bool is_dense_in_k = uses_variable(column, matmul_.k.variable);
    const Side &along = is_dense_in_k ? matmul_.k : own, &across = is_dense_in_k ? own : matmul_.k;
    const Expr left = corner(column, along), top = corner(row, across);
    if (!left.defined() || uses_variable(row, along.variable)) {
      return {value};
    }
    const int bytes = value.type().bytes();
    // An instruction must start at the edge of a panel, or along k at one of its own steps within it.
    const int swizzle = widest_swizzle(std::gcd(plane->width, is_dense_in_k ? 0 : alignment_of(left)) * bytes);
    const bool has_whole_groups = plane->height % swizzle_rows == 0 || swizzle == plane->width * bytes;
    if (top.defined() && !uses_variable(left, across.variable) && (is_dense_in_k || instruction.transposes) &&
        swizzle != 0 && has_whole_groups && alignment_of(left) * bytes % step_bytes == 0 &&
        alignment_of(top) % swizzle_rows == 0) {
      return {value, Source::Tile, is_dense_in_k, swizzle};
    }
    const bool has_aligned_rows = is_dense_in_k && alignment_of(left) * bytes % (step_bytes / 2) == 0;
    return has_aligned_rows ? MatrixFactor{value, Source::Rows, true, has_whole_groups ? swizzle : 0}
                            : MatrixFactor{value};
  }

  [[noreturn]] void refuse_b(const Expr &b, const MatrixInstruction &instruction) {
    const Expr &k = matmul_.k.variable, &x = matmul_.x.variable;
    if (b.op() != Op::Load) {
      refuse("its factor along ", x, " is ", b, ", and only the one along ", matmul_.y.variable,
             " can be computed in registers. ",
             "Exchange those two loops, or compute this factor in a Func that is staged in shared memory.");
    }
    const std::string &name = b->entity->name;
    if (!is_staged(b)) {
      refuse("its operand ", name, " is not staged in shared memory for it. Try ", name,
             ".in().compute_at() the outer loop of k, with store_in(MemoryType::GPUSharedAsync).gpu_copy().");
    }
    const std::optional<Plane> plane = plane_of(layouts_.at(b->entity->id));
    if (plane && uses_variable(b[plane->dense], x) && !instruction.transposes) {
      refuse("its operand ", name, " is not dense in k, as ", b.type(), " must be. Stage it through a transposing ",
             "copy, with reorder_storage and gpu_copy().");
    }
    if (plane && !uses_variable(b[plane->dense], k) && !uses_variable(b[plane->dense], x)) {
      refuse("the two dimensions of ", name,
             " that it runs over are not the innermost in memory. Use reorder_storage.");
    }
    refuse("it reads ", b, ", which is not a plain tile over ", k, " and ", x, " that starts at a multiple of ",
           swizzle_rows, " rows and ", step_bytes, " bytes. Stage ", name,
           " at the outer loop of k, through a Func of its own with just those two dimensions.");
  }

  const TileMatmul &request_;
  Generation gpu_;
  std::map<uint64_t, Layout> &layouts_;
  Analyzer &analyzer_;
  MatrixProducts matmul_;
};

} // namespace

MatrixProducts match_tile_matmul(const TileMatmul &request, const Generation &gpu, std::map<uint64_t, Layout> &layouts,
                                 Analyzer &analyzer) {
  return MatmulMatcher(request, gpu, layouts, analyzer).match();
}

} // namespace sylvite::ir
