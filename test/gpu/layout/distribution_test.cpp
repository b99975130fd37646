// Which thread and which register an index states, on a few lines of IR.
#include "gpu/layout/distribution.h"

#include <gmock/gmock.h>

#include "ir/build.h"
#include "ir/support.h"

namespace sylvite::ir {
namespace {

using testing::ElementsAre;

class Distributions : public testing::Test {
protected:
  /// For 256 threads, with `step` running up to `steps`.
  Distribution infer(const std::vector<Expr> &indices, const Layout &layout, int steps) {
    const Analyzer::Scope threads = analyzer.bind(thread, {0, 255}), loop = analyzer.bind(step, {0, steps - 1});
    const std::optional<ThreadSpace> space = ThreadSpace::of(std::array{Launch::Axis{thread, 256}});
    return space ? infer_distribution(indices, &layout, *space, analyzer) : Distribution();
  }

  Symbols symbols;
  Analyzer analyzer;
  Expr thread = symbols.variable("thread"), step = symbols.variable("step");
};

TEST_F(Distributions, ColumnsOfAFragmentNeedNotBeAPowerOfTwo) {
  const Distribution found = infer({step / 2 * 8 + thread % 4 * 2 + step % 2}, {{{176, 1}}}, 44);
  ASSERT_EQ(found.numbers.size(), 1);
  EXPECT_THAT(found.numbers[0].digits, ElementsAre(Digit{8, 22, 0}, Digit{2, 4, 1}, Digit{1, 2, 0}));
}

TEST_F(Distributions, RowsAreCopiedAcrossAQuad) {
  const Distribution found = infer({thread / 32 * 16 + step * 8 + thread / 4 % 8}, {{{128, 1}}}, 2);
  ASSERT_EQ(found.numbers.size(), 1);
  EXPECT_THAT(found.numbers[0].digits,
              ElementsAre(Digit{64, 2, 128}, Digit{16, 4, 32}, Digit{8, 2, 0}, Digit{1, 8, 4}));
  EXPECT_EQ(found.first_copy(167), 164);
}

TEST_F(Distributions, AFusedLoopCountsThroughTwoDimensions) {
  const Expr point = step * 256 + thread;
  const Distribution found = infer({point % 24, point / 24}, {{{24, 1}, {32, 24}}}, 3);
  ASSERT_EQ(found.numbers.size(), 1);
  EXPECT_THAT(found.numbers[0].weights, ElementsAre(1, 24));
  EXPECT_EQ(found.numbers[0].digits[0], (Digit{256, 3, 0}));
}

TEST_F(Distributions, AnIrregularIndexStatesNone) {
  EXPECT_FALSE(infer({thread * thread % 251}, {{{251, 1}}}, 1).covers(1));
}

} // namespace
} // namespace sylvite::ir
