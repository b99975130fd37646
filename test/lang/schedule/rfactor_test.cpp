#include "lang/lang_test.h"

namespace sylvite::test {
namespace {

class Rfactor : public LangTest {
protected:
  Rfactor() {
    data.set_min(2, 0);
    data.fill([](int i, int j) { return (i * 7 + j * 5 + i * j) % 6 - 2; });
  }

  /// Every tuple element's values, one after another.
  static std::vector<int> all_values(const Func &func, int size) {
    Func widened;
    std::vector<Expr> values;
    const Tuple tuple = func(_);
    for (const Expr &value : tuple.as_vector()) {
      values.push_back(cast<int>(value));
    }
    const Var element;
    widened(element, _) = mux(element, values);
    return values_of(widened, {func.outputs(), size});
  }

  /// Expects the values of `f` to survive a change of its schedule.
  template <class Schedule>
  void expect_unchanged_by(const Schedule &schedule, int size = 1) {
    f.compute_root();
    const std::vector<int> before = all_values(f, size);
    schedule(f.update());
    EXPECT_EQ(all_values(f, size), before);
  }

  Buffer<int> data{11, 5};
  RDom r{Region{{2, 11}, {0, 5}}, "r"};
  Expr value = data(r.x, r.y);
};

TEST_F(Rfactor, KeepsTheUsualOperators) {
  const Expr byte = cast<uint8_t>(value + 2);
  const Expr zero = cast<uint8_t>(0);
  f(x) = {100, cast<uint8_t>(1), 9, -9, zero, zero + 255, zero, zero != 0, zero == 0, zero + 3, 0.5f, 7, zero};
  const Tuple old = f(x);
  f(x) = {old[0] - value + x,
          old[1] * (byte | 1),
          min(value, old[2]),
          select(old[3] < value, value, old[3]),
          old[4] | byte,
          old[5] & (byte | 4),
          old[6] ^ byte,
          old[7] || value == 3,
          old[8] && value != 3,
          saturating_add(old[9], byte * 4),
          select(value > 0, old[10] + value, old[10]),
          old[11],
          cast<uint8_t>(old[12] + value)};
  expect_unchanged_by(
      [&](Stage update) { update.split(r.x, ro, ri, 4).rfactor(ri, u).compute_root().update().vectorize(u); }, 2);
}

TEST_F(Rfactor, KeepsAHistogramWithAPredicate) {
  r.where(value != r.y);
  f(clamp(value, -2, 3) + 2) += r.x;
  expect_unchanged_by(
      [&](Stage update) {
        update.split(r.x, ro, ri, 3).rfactor({{ro, u}, {r.y, y}}).compute_root().update().parallel(y);
      },
      6);
}

TEST_F(Rfactor, SpreadsAReductionOverTheGPU) {
  f() += value;
  const std::vector<int> before = values_of(f, {});
  Func per_block = f.update().split(r.x, ro, ri, 4).rfactor(r.y, y);
  Func per_thread = per_block.update().rfactor(ri, u);
  per_block.compute_root().gpu_blocks(y).update().gpu_blocks(y);
  per_thread.compute_at(per_block, y).gpu_threads(u).update().gpu_threads(u);
  EXPECT_EQ(values_of(f, {}, Target("host-cuda")), before);
}

TEST_F(Rfactor, AppliesAgainToBothHalves) {
  f(x) += value * x;
  expect_unchanged_by(
      [&](Stage update) {
        const RVar fused("fused");
        Func partial = update.vectorize(x, 2).fuse(r.x, r.y, fused).split(fused, ro, ri, 8).rfactor(ro, u);
        partial.compute_root().update().rfactor(ri, y).compute_at(partial, u);
        update.rfactor(ro, yo);
      },
      4);
}

TEST_F(Rfactor, KeepsTheFirstOfEqualMinima) {
  f(x) = {0, 0, 99};
  f(x) = select(value < f(x)[2], Tuple(r.x, r.y, value), Tuple(f(x)));
  EXPECT_REFUSED(f.update().reorder(r.y, r.x), "could change the result");
  expect_unchanged_by([&](Stage update) { update.split(r.y, ro, ri, 2).rfactor(ro, u).compute_root(); });
}

TEST_F(Rfactor, IsWhatAGpuNeedsForAStepThatSpansATuple) {
  f(x) = {0, 0, 99};
  f(x) = select(value < f(x)[2], Tuple(r.x, r.y, value), Tuple(f(x)));
  EXPECT_REFUSED(f.update().atomic(true).gpu_blocks(r.y), "tuple element 0 depends on element 2");
}

TEST_F(Rfactor, KeepsTiesThoughItKeepsAnInnerRVar) {
  r.where(r.x != 12);
  for (const bool last_wins : {false, true}) {
    f = Func("f");
    const Expr key = (value + x) % 5;
    f(x) = {0, 0, 0};
    f(x) = select(last_wins ? key >= f(x)[2] : key > f(x)[2], Tuple(r.x, r.y, key), Tuple(f(x)));
    expect_unchanged_by([&](Stage update) { update.split(r.x, ro, ri, 5).rfactor({{ri, u}, {ro, y}}).compute_root(); },
                        5);
  }
}

TEST_F(Rfactor, KeepsTheLastOfEqualMaximaThoughAGroupIsEmpty) {
  r.where(r.y < 4);
  const Expr key = cast<uint8_t>(max(value - 3, 0));
  f(x) = {cast<uint8_t>(0), -1, -1};
  f(x) = {max(f(x)[0], key), select(f(x)[0] > key, f(x)[1], r.x + 100 * r.y), value};
  expect_unchanged_by([&](Stage update) { update.rfactor(r.y, u); });
}

TEST_F(Rfactor, KeepsAComplexProduct) {
  const Expr real = cast<int16_t>(value * 2 + 1);
  const Expr imaginary = cast<int16_t>(r.x * 2);
  f(x) = {cast<int16_t>(1), cast<int16_t>(2)};
  f(x) = {f(x)[0] * real - f(x)[1] * imaginary, f(x)[1] * real + imaginary * f(x)[0]};
  expect_unchanged_by([&](Stage update) { update.rfactor(r.x, u); });
}

TEST_F(Rfactor, AppliesToOneSpecialization) {
  f(x) += value + x;
  expect_unchanged_by(
      [&](Stage update) {
        update.specialize(hidden(false)).rfactor(r.y, u).compute_root();
        update.specialize(hidden(true)).split(r.x, r.x, ri, 2).rfactor(r.x, u).compute_at(f, x);
      },
      3);
}

TEST_F(Rfactor, RefusesWhatItCannotKeep) {
  const auto factor = [&](Expr (*update)(const Expr &, const Expr &)) {
    Func func("func");
    func(x) = 1;
    func(x) = update(func(x), value);
    func.update().rfactor(r.x, u);
  };
  using E = const Expr &;
  EXPECT_REFUSED(factor([](E old, E e) { return old * 2 + e; }), "not known to be associative");
  EXPECT_REFUSED(factor([](E old, E e) { return e - old; }), "not known to be associative");
  EXPECT_REFUSED(factor([](E old, E e) { return old + old + e; }), "not known to be associative");
  EXPECT_REFUSED(factor([](E old, E e) { return select(e > 0, old + e, 0); }), "not known to be associative");
  EXPECT_REFUSED(factor([](E old, E e) { return cast<int>(cast<int8_t>(old + e)); }), "not known to be associative");
  EXPECT_REFUSED(factor(saturating_add), "not known to be associative");
  EXPECT_REFUSED(factor([](E, E e) { return e; }), "keeping r$x but not r$y");
  f(x) += value;
  EXPECT_REFUSED(f.update().rfactor(r.x, x), "the name x is already taken");
  EXPECT_REFUSED(Stage(f).rfactor(r.x, u), "this is a pure definition");
}

} // namespace
} // namespace sylvite::test
