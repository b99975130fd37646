// Checks every answer of the Analyzer against direct evaluation, on random expressions in random loops.
#include <cmath>
#include <gtest/gtest.h>

#include "arith/analyzer.h"
#include "arith/data.h"
#include "arith/evaluate.h"
#include "arith/random_exprs.h"
#include "ir/support.h"

namespace sylvite::ir {
namespace {

/// One point of a random loop nest, and an Analyzer that is told all that holds there.
class Situation {
public:
  Situation(unsigned seed, Mix mix) : random(seed, mix) {
    for (int i = 0; i < (mix == Mix::Indices ? 2 : 6); i++) {
      Expr variable = random.add_variable(i < 2 ? Int(32) : random.any_type());
      values[variable] = random.any_constant(variable.type());
      story_ += concat(variable.type(), " ", variable, " is ", values[variable], "\n");
    }
    for (int i = random.between(0, 5); i > 0; i--) {
      add_fact();
    }
  }

  ~Situation() {
    while (!scopes_.empty()) {
      scopes_.pop_back();
    }
  }

  Expr value_of(const Expr &e) const {
    std::optional<std::vector<Expr>> lanes = evaluate_lanes(e, values);
    return lanes ? lanes->at(0) : Expr();
  }

  const std::string &story() const { return story_; }

  RandomExprs random;
  Analyzer analyzer;
  ExprMap<Expr> values;

private:
  void add_fact() {
    int kind = random.between(0, 3);
    Expr e = random.any_expr(kind == 0 ? Bool() : kind == 1 ? random.any_type() : Int(32), random.between(0, 3));
    e = kind == 3 && random.between(0, 1) == 0 ? Expr(random.between(1, 9)) : e;
    Expr value = value_of(e);
    if (!value.defined() || (kind > 1 && as_int(value) < 1)) {
      return;
    }
    if (kind == 0) {
      e = is_true(value) ? e : !e;
      story_ += concat("assume ", e, "\n");
      scopes_.push_back(analyzer.assume(e));
      return;
    }
    Expr variable = random.add_variable(e.type());
    if (kind > 1) {
      int last = static_cast<int>(*as_int(value)) - 1;
      value = random.between(0, 1) == 0 ? last * random.between(0, 1) : random.between(0, last);
    }
    values[variable] = value;
    if (kind == 1 && random.between(0, 1) == 0) {
      // A range with a symbolic end, which is this very point.
      const Interval range = random.between(0, 1) == 0 ? Interval{e, value} : Interval{value, e};
      story_ += concat(variable, " in [", range.min, ", ", range.max, "] is ", value, "\n");
      scopes_.push_back(analyzer.bind(variable, range));
      return;
    }
    story_ += concat(kind > 1 ? "loop " : "let ", variable, " of ", e, " is ", value, "\n");
    scopes_.push_back(kind > 1 ? analyzer.enter(For{variable, e, LoopKind::Serial, {}}) : analyzer.define(variable, e));
  }

  std::vector<Analyzer::Scope> scopes_;
  std::string story_;
};

bool is_at_most(const Expr &a, const Expr &b) {
  return is_true(fold(a <= b));
}

/// --gtest_shuffle with --gtest_repeat tries other expressions.
class Soundness : public testing::TestWithParam<Mix> {
protected:
  /// `check` gets an expression that has a value in the situation, and that value's lanes.
  template <class Check>
  void for_random_exprs(int most_lanes, const Check &check, Allowed allowed = {}) {
    constexpr unsigned situations = 250;
    unsigned first = GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed() * situations : 0;
    unsigned checked = 0;
    for (unsigned seed = first; seed < first + situations && !HasFailure(); seed++) {
      Situation here(seed, GetParam());
      SCOPED_TRACE(concat("seed ", seed, "\n", here.story()));
      for (int i = 0; i < 8 && !HasFailure(); i++) {
        Type type = (i % 4 == 0 ? Bool() : here.random.any_type()).with_lanes(i >= 6 ? most_lanes : 1);
        Expr e = here.random.any_expr(type, here.random.between(1, 4));
        if (std::optional<std::vector<Expr>> lanes = evaluate_lanes(e, here.values, allowed)) {
          check(here, e, *lanes);
          checked++;
        }
      }
    }
    EXPECT_TRUE(HasFailure() || checked > 4 * situations) << "too few expressions had a value";
  }
};

/// As lowering does, with each variable that is too large for a coordinate as a parameter.
Expr with_data_marked(const Expr &e, const Situation &here) {
  DataMarker marker;
  for (const auto &[variable, value] : here.values) {
    if (std::fabs(static_cast<double>(as_int(value).value_or(0))) > DataMarker::largest_coordinate) {
      marker.add_parameter(variable, {});
    }
  }
  return marker.mark(e);
}

TEST_P(Soundness, SimplifyingKeepsTheValue) {
  const auto check = [](Situation &here, const Expr &e, const std::vector<Expr> &lanes) {
    const bool is_data = GetParam() == Mix::Data;
    Expr simple = here.analyzer.simplify(is_data ? with_data_marked(e, here) : e);
    ASSERT_EQ(simple.type(), e.type()) << e;
    const auto after = evaluate_lanes(simple, here.values, {.non_finite_floats = true, .wrapping_data = true});
    // Regrouping huge coordinates may overflow, which the language allows.
    if (after || GetParam() != Mix::HugeIndices) {
      EXPECT_EQ(after, lanes) << e << "\nbecame " << simple;
    }
    if (e.type().is_bool() && is_false(lanes[0])) {
      EXPECT_FALSE(here.analyzer.can_prove(e)) << e;
    }
  };
  for_random_exprs(4, check, {.non_finite_floats = true});
}

// Proofs have a budget, so with other seeds about one expression in 30,000 gains from a second round.
TEST_P(Soundness, SimplifyingTwiceChangesNothing) {
  for_random_exprs(4, [](Situation &here, const Expr &e, const std::vector<Expr> &) {
    Expr simple = here.analyzer.simplify(e);
    Analyzer::Scope forgets = here.analyzer.assume(boolean(true));
    EXPECT_EQ(here.analyzer.simplify(simple), simple) << e;
  });
}

TEST_P(Soundness, RangesAndAlignmentsHoldTheValue) {
  for_random_exprs(4, [](Situation &here, const Expr &e, const std::vector<Expr> &lanes) {
    if (!e.type().is_int_or_uint()) {
      return;
    }
    ConstantRange range = here.analyzer.range(e);
    Alignment alignment = here.analyzer.alignment(e);
    for (const Expr &lane : lanes) {
      __int128 value = as_int(lane) ? __int128{*as_int(lane)} : __int128{lane->payload};
      EXPECT_TRUE(!range.min || *range.min <= value) << e << " is " << lane << ", below " << *range.min;
      EXPECT_TRUE(!range.max || value <= *range.max) << e << " is " << lane << ", above " << *range.max;
      __int128 offset = value - alignment.remainder;
      EXPECT_TRUE(alignment.modulus == 0 ? offset == 0 : offset % alignment.modulus == 0)
          << e << " is " << lane << ", not " << alignment.remainder << " modulo " << alignment.modulus;
    }
  });
}

TEST_P(Soundness, BoundsHoldTheValue) {
  for_random_exprs(1, [](Situation &here, const Expr &e, const std::vector<Expr> &lanes) {
    ExprMap<Interval> ranges;
    std::string story;
    for (const auto &[variable, value] : here.values) {
      auto end = [&](bool is_lower) {
        Expr candidate = here.random.any_expr(variable.type(), here.random.between(0, 1));
        Expr at = here.value_of(candidate);
        bool holds = at.defined() && (is_lower ? is_at_most(at, value) : is_at_most(value, at));
        return holds ? candidate : here.random.between(0, 5) == 0 ? Expr() : value;
      };
      if (here.random.between(0, 2) != 0) {
        const Interval &range = ranges[variable] = {end(true), end(false)};
        story += concat(variable, " in [", range.min, ", ", range.max, "]\n");
      }
    }
    Interval bounds = here.analyzer.bounds(e, ranges);
    for (bool is_lower : {true, false}) {
      const Expr &end = is_lower ? bounds.min : bounds.max;
      if (Expr at = end.defined() ? here.value_of(end) : Expr(); at.defined()) {
        EXPECT_FALSE(end->reads_memory || contains_op(end, Op::Likely) || contains_op(end, Op::PromiseAtMost)) << end;
        EXPECT_TRUE(is_lower ? is_at_most(at, lanes[0]) : is_at_most(lanes[0], at))
            << story << e << " is " << lanes[0] << ", beyond the " << (is_lower ? "min " : "max ") << end;
      }
    }
  });
}

std::string name_of_mix(const testing::TestParamInfo<Mix> &info) {
  return std::array{"Indices", "AllTypes", "HugeIndices", "Data"}[info.index];
}

INSTANTIATE_TEST_SUITE_P(Arith, Soundness, testing::Values(Mix::Indices, Mix::AllTypes, Mix::HugeIndices, Mix::Data),
                         name_of_mix);

} // namespace
} // namespace sylvite::ir
