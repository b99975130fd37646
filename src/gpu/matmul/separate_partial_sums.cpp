#include "gpu/matmul/separate_partial_sums.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "gpu/layout/match_stores.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "tables/matrix_instructions.h"

namespace sylvite::ir {

namespace {

/// Of a float32, those that tf32 lacks.
constexpr int dropped_bits = 0x1fff;

Expr truncated_to_tf32(const Expr &e) {
  return reinterpret(Float(32), binary(Op::BitAnd, reinterpret(UInt(32), e), constant(UInt(32), ~dropped_bits)));
}

/// What the tensor cores drop of `e`, with half a place added, so that they round this and do not truncate it.
Expr rest_after_tf32(const Expr &e) {
  const Expr rest = strictly(e - truncated_to_tf32(e));
  return reinterpret(Float(32), reinterpret(UInt(32), rest) + (dropped_bits + 1) / 2);
}

class SumSeparator {
public:
  explicit SumSeparator(Module &module) : gpu_(generation_of(module.target)), symbols_(module.program.symbols) {}

  Stmt rewrite_stmt(const Stmt &s) {
    if (const auto *request = s.as<TileMatmul>()) {
      const Stmt separated = separate(*request);
      if (separated.defined() && request->overlaps) {
        user_error(request->name, " has gpu_overlap, but the threads add each tile of its products to the sums, as ",
                   "they do for float8, split float32 and scales. Remove gpu_overlap.");
      }
      return separated.defined() ? separated : s;
    }
    if (const auto *allocate = s.as<Allocate>()) {
      layouts_[allocate->array->id] = allocate->layout;
    }
    Analyzer::Scope known = analyzer_.enter(s);
    return map_children(s, [&](const Stmt &child) { return rewrite_stmt(child); });
  }

private:
  /// Sorts the factors of a product into those that move with k, and the rest.
  void sort_factors(const Expr &e, const Expr &k, std::vector<Expr> &moving, Expr &scale) {
    const Expr plain = analyzer_.simplify(e);
    if (!uses_variable(plain, k)) {
      scale = scale.defined() ? scale * plain : plain;
    } else if (e.op() == Op::Mul && !e->strict) {
      sort_factors(e[0], k, moving, scale);
      sort_factors(e[1], k, moving, scale);
    } else {
      moving.push_back(e.op() == Op::Cast && e.type().can_represent(e[0].type()) ? e[0] : e);
    }
  }

  /// Undefined if the tile needs no sums of its own, or is no product, which is for the matcher to say.
  Stmt separate(const TileMatmul &request) {
    std::vector<const For *> loops;
    const Stmt *body = &request.body;
    ScopeStack known;
    for (; body->as<For>() != nullptr; body = &loops.back()->body) {
      known.scopes.push_back(analyzer_.enter(*body));
      loops.push_back(body->as<For>());
    }
    const GuardedStores match = match_stores(*body);
    if (match.stores.size() != 1 || !is_true(match.guard)) {
      return {};
    }
    const auto &[sums, value, is_atomic] = match.stores[0];
    const size_t side = value.op() == Op::Add && value[1] == sums ? 0 : 1;
    if ((value.op() != Op::Add && value.op() != Op::Sub) || value[1 - side] != sums || is_atomic || value->strict ||
        sums.array()->memory != MemoryType::Register) {
      return {};
    }
    std::vector<Expr> factors;
    Expr scale;
    sort_factors(value[side], request.k, factors, scale);
    if (factors.size() != 2) {
      return {};
    }
    if (uses_variable(factors[0], request.x)) {
      std::swap(factors[0], factors[1]);
    }
    const Type type = factors[1].type().is_float() ? Float(32) : Int(32);
    const MatrixInstruction *instruction = find_matrix_instruction(gpu_, factors[0].type(), factors[1].type(), type);
    const bool is_wide = factors[1].type() == Float(32);
    const bool splits = is_wide && request.precision == MatmulPrecision::SplitFloat32 && factors[1].op() == Op::Load &&
                        is_shared(factors[1].array()->memory);
    const bool is_scaled = (scale.defined() || sums.type() != type) && !is_wide && sums.type() == Float(32);
    if (instruction == nullptr || !(splits || is_scaled || instruction->has_short_sums)) {
      return {};
    }

    const auto over = [&](const Expr &skipped, Stmt inner) {
      for (const For *loop : std::views::reverse(loops)) {
        inner = skipped.defined() && loop->variable == skipped ? inner
                                                               : For{loop->variable, loop->extent, loop->kind, inner};
      }
      return inner;
    };
    const ArrayRef array =
        symbols_.array(sums->entity->name + ".of_tile", type, Array::Role::Temporary, MemoryType::Register);
    const Expr partial = load(array, {indices_of(sums).begin(), indices_of(sums).end()});
    const auto multiply = [&](const Expr &a, const Expr &b) {
      return TileMatmul{request.name,
                        request.k,
                        request.x,
                        request.y,
                        MatmulPrecision::TF32,
                        over({}, Store{partial, partial + cast(type, a) * cast(type, b)})};
    };
    Stmt products = multiply(factors[0], factors[1]);
    if (splits) {
      const Expr &b = factors[1];
      const ArrayRef rests =
          symbols_.array(b->entity->name + ".rest", b.type(), Array::Role::Temporary, MemoryType::GPUShared);
      const Expr rest = load(rests, {indices_of(b).begin(), indices_of(b).end()});
      const Stmt fill = Produce{rests->name, {rests}, over(request.y, Store{rest, rest_after_tf32(b)}), {true}};
      // The small products come first, while the sums are still small enough to keep them.
      products =
          Allocate{rests, layouts_.at(b->entity->id),
                   block({multiply(rest_after_tf32(factors[0]), b), fill, multiply(factors[0], rest), products})};
    }
    const Expr term = scale.defined() ? cast(sums.type(), partial) * scale : cast(sums.type(), partial);
    const Stmt start = Produce{array->name, {array}, over(request.k, Store{partial, constant(type, 0)})};
    Produce add{request.name, {sums.array()}, over(request.k, Store{sums, binary(value.op(), sums, term)})};
    add.is_update = true;
    return Allocate{array, layouts_.at(sums->entity->id), block({start, products, add})};
  }

  const Generation &gpu_;
  Symbols &symbols_;
  Analyzer analyzer_;
  /// By the Array's id.
  std::map<uint64_t, Layout> layouts_;
};

} // namespace

void separate_partial_sums(Module &module) {
  if (contains(module.body, StmtKind::TileMatmul)) {
    module.body = SumSeparator(module).rewrite_stmt(module.body);
  }
}

} // namespace sylvite::ir
