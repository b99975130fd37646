#include "gpu/matmul/emit_products.h"

#include <algorithm>

#include "gpu/instructions.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lang/schedule/gpu_sizes.h"

namespace sylvite::ir {

FragmentPoint point_of(const Fragment &fragment, const Expr &thread, const Expr &number) {
  FragmentPoint point{0, 0};
  int place = 1;
  for (const auto &[is_of_row, stride, radix, unit] : fragment.digits) {
    const Expr value = unit != 0 ? thread / unit : number / std::exchange(place, place * radix);
    Expr &side = is_of_row ? point.row : point.column;
    side = side + (radix != 0 ? value % radix : value) * stride;
  }
  return point;
}

int elements_per_thread(int columns) {
  return Fragment::rows * columns / warpgroup_size;
}

namespace {

using Source = MatrixFactor::Source;
using Words = std::vector<Expr>;

/// One `mma.sync` has this many columns, and an ldmatrix fetches b for two.
constexpr int warp_columns = 8;
constexpr int words_of_a = 4;

class ProductEmitter {
public:
  ProductEmitter(const MatrixProducts &matmul, const std::map<uint64_t, Layout> &layouts, Expr thread, Symbols &symbols)
      : matmul_(matmul), layouts_(layouts), thread_(std::move(thread)),
        words_(symbols.array(matmul.products[0].sums->entity->name + ".operands", UInt(32), Array::Role::Temporary,
                             MemoryType::Register)) {}

  Stmt emit(bool frees_operands) {
    for (const MatrixProduct &product : matmul_.products) {
      const Expr start = product.start.defined() ? product.start : product.sums;
      set_sums(product, flips_sign(product) ? negated(start) : product.start);
    }
    matmul_.products[0].instruction->kind == Generation::WarpgroupMatmul ? by_warpgroup() : by_warps();
    for (const MatrixProduct &product : matmul_.products) {
      set_sums(product, flips_sign(product) ? negated(product.sums) : Expr());
    }
    if (frees_operands && used_ > 0) {
      steps_.emplace_back(Store{load(words_, {0}), constant(UInt(32), 0)}); // The wait is derived from this.
    }
    const Stmt body = block(std::move(steps_));
    return used_ == 0 ? body : Allocate{words_, {{{used_, 1}}}, body};
  }

private:
  /// An instruction that cannot subtract adds to the negated sums.
  static bool flips_sign(const MatrixProduct &product) { return product.subtracts && !product.instruction->negates; }

  static Expr negated(const Expr &e) { return e.type().is_float() ? math(MathFunction::Negate, {e}) : 0 - e; }

  void set_sums(const MatrixProduct &product, const Expr &value) {
    for (int top = 0; top < matmul_.y.extent && value.defined(); top += Fragment::rows) {
      const std::vector<Expr> targets = at_sums(product, product.sums, top, 0, matmul_.x.extent);
      const std::vector<Expr> values = at_sums(product, value, top, 0, matmul_.x.extent);
      for (size_t i = 0; i < targets.size(); i++) {
        steps_.emplace_back(Store{targets[i], values[i]});
        written_.push_back(targets[i]);
      }
    }
  }

  void by_warpgroup() {
    std::vector<Stmt> products;
    for (const MatrixProduct &product : matmul_.products) {
      for (int k = 0; k < matmul_.k.extent; k += product.instruction->depth) {
        for (int top = 0; top < matmul_.y.extent; top += Fragment::rows) {
          const MatrixOperand a = product.a.source == Source::Tile
                                      ? tile(product.a, k, top)
                                      : MatrixOperand{.words = words_for_a(product, k, top)};
          products.push_back(wgmma(*product.instruction, at_sums(product, product.sums, top, 0, matmul_.x.extent), a,
                                   tile(product.b, k, 0), product.subtracts));
        }
      }
    }
    for (int word = 0; word < used_; word++) {
      written_.push_back(load(words_, {word}));
    }
    steps_.insert(steps_.end(), {wgmma_fence(written_), block(std::move(products)), Commit{AsyncQueue::Matrix}});
  }

  /// Each warp takes its 16 rows of every 64, so that the sums lie just as wgmma has them.
  void by_warps() {
    for (int k = 0; k < matmul_.k.extent; k++) {
      for (const MatrixProduct &product : matmul_.products) {
        if (k % product.instruction->depth == 0) {
          step_by_warps(product, k);
        }
      }
    }
  }

  void step_by_warps(const MatrixProduct &product, int k) {
    std::vector<Words> a;
    for (int top = 0; top < matmul_.y.extent; top += Fragment::rows) {
      a.push_back(words_for_a(product, k, top));
    }
    for (int left = 0; left < matmul_.x.extent; left += 2 * warp_columns) {
      const int pieces = std::min(2, (matmul_.x.extent - left) / warp_columns);
      const Words b =
          fetch(product.b, *product.instruction, k, left + high_bit() * (pieces - 1) * 8, low_bit(), 2 * pieces);
      for (int piece = 0; piece < pieces; piece++) {
        for (int i = 0; i < std::ssize(a); i++) {
          const std::vector<Expr> sums =
              at_sums(product, product.sums, i * Fragment::rows, left + piece * warp_columns, warp_columns);
          steps_.push_back(mma(*product.instruction, sums, a[i], {b[2 * piece], b[2 * piece + 1]}));
        }
      }
    }
  }

  /// Which of the four matrices of an ldmatrix the lane gives a row of.
  Expr low_bit() const { return thread_ / 8 % 2; }
  Expr high_bit() const { return thread_ / 16 % 2; }

  Words new_words(int count) {
    Words words(count);
    std::ranges::generate(words, [&] { return load(words_, {used_++}); });
    return words;
  }

  /// Loads `count` matrices. The Exprs say which 8 lines and which half of k the lane's matrix covers.
  Words fetch(const MatrixFactor &factor, const MatrixInstruction &instruction, int k, const Expr &line,
              const Expr &k_half, int count) {
    Words words = new_words(count);
    const Expr depth = k + k_half * (instruction.depth / 2);
    const Expr row =
        factor.is_dense_in_k ? at(factor, depth, line + thread_ % 8) : at(factor, depth + thread_ % 8, line);
    steps_.push_back(load_matrices(words, address_of(row), !factor.is_dense_in_k));
    return words;
  }

  /// The float32 that `e` is rounded from; undefined if there is none.
  static Expr unrounded(const Expr &e) {
    if (e.op() == Op::Select) {
      const Expr first = unrounded(e[1]), second = unrounded(e[2]);
      return first.defined() && second.defined() ? select(e[0], first, second) : Expr();
    }
    return as_float(e) ? cast(Float(32), e) : e.op() == Op::Cast && e[0].type() == Float(32) ? e[0] : Expr();
  }

  static Expr packed(std::vector<Expr> elements) {
    const Type type = elements[0].type();
    // One instruction rounds a pair, and is quicker than either of two that round one value each.
    if (type.is_float() && type.bits() == 16 && unrounded(elements[0]).defined()) {
      return reinterpret(UInt(32),
                         cast(type.with_lanes(2), concat_lanes({unrounded(elements[0]), unrounded(elements[1])})));
    }
    if (type.is_float() && type.bits() == 16) {
      return reinterpret(UInt(32), concat_lanes(std::move(elements)));
    }
    Expr word = constant(UInt(32), 0);
    for (size_t i = 0; i < elements.size(); i++) {
      const Expr element = cast(UInt(32), reinterpret(UInt(type.bits()), elements[i]));
      word =
          i == 0 ? element : binary(Op::BitOr, word, binary(Op::ShiftLeft, element, static_cast<int>(i) * type.bits()));
    }
    return word;
  }

  /// The products of a Tuple may share them.
  Words words_for_a(const MatrixProduct &product, int k, int top) {
    const MatrixFactor &a = product.a;
    Words &words = known_words_[{a.value->fingerprint, k, top}];
    if (!words.empty()) {
      return words;
    }
    if (a.source != Source::Computed) {
      return words = fetch(a, *product.instruction, k, top + thread_ / warp_size * 16 + low_bit() * 8, high_bit(),
                           words_of_a);
    }
    words = new_words(words_of_a);
    const int bits = a.value.type().bits();
    for (int word = 0, number = 0; word < words_of_a; word++) {
      std::vector<Expr> elements;
      for (int shift = 0; shift < 32; shift += bits) {
        const auto [column, row] = point_of(product.instruction->a_in_registers, thread_, number++);
        elements.push_back(at(a, k + column, top + row));
      }
      steps_.emplace_back(Store{words[word], packed(std::move(elements))});
    }
    return words;
  }

  /// `e` at each of the thread's sums among 64 rows and these columns, in the instructions' order.
  std::vector<Expr> at_sums(const MatrixProduct &product, const Expr &e, int top, int left, int columns) const {
    std::vector<Expr> values(elements_per_thread(columns));
    for (int number = 0; number < std::ssize(values); number++) {
      const auto [column, row] = point_of(product.instruction->sums, thread_, number);
      values[number] = substitute(e, {{matmul_.x.variable, left + column}, {matmul_.y.variable, top + row}});
    }
    return values;
  }

  /// `line` is the row of a, or the column of b.
  Expr at(const MatrixFactor &factor, const Expr &k, const Expr &line) const {
    return substitute(factor.value, {{matmul_.k.variable, k}, {matmul_.x.variable, line}, {matmul_.y.variable, line}});
  }

  static Expr address_of(const Expr &read) {
    return address(read.array(), {indices_of(read).begin(), indices_of(read).end()});
  }

  MatrixOperand tile(const MatrixFactor &factor, int k, int line) const {
    const Layout &layout = layouts_.at(factor.value->entity->id);
    return {address_of(at(factor, k, line)), factor.is_dense_in_k, layout.swizzle_bytes,
            layout.swizzle_bytes * layout.panel_rows};
  }

  const MatrixProducts &matmul_;
  const std::map<uint64_t, Layout> &layouts_;
  Expr thread_;
  ArrayRef words_;
  int used_ = 0;
  std::map<std::tuple<Fingerprint, int, int>, Words> known_words_;
  std::vector<Stmt> steps_;
  /// The registers that ordinary statements have written for a wgmma.
  std::vector<Expr> written_;
};

} // namespace

Stmt emit_products(const MatrixProducts &matmul, const std::map<uint64_t, Layout> &layouts, const Expr &thread,
                   bool frees_operands, Symbols &symbols) {
  return ProductEmitter(matmul, layouts, thread, symbols).emit(frees_operands);
}

} // namespace sylvite::ir
