// Every operation on every back end, against constant folding or the C library.
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>

#include <gtest/gtest.h>

#include "arith/evaluate.h"
#include "codegen/hand_built.h"
#include "ir/traverse.h"

namespace sylvite::ir {
namespace {

using Operation = std::function<Expr(const Expr &, const Expr &)>;

Expr folded(const Expr &e) {
  return rewrite(
      e, [](const Expr &) { return true; },
      [](const Expr &node) {
        Expr value = fold(node);
        return value.defined() ? value : node;
      });
}

/// Any scalar or vector as the bits of a uint64, with one pattern for all NaNs.
Expr as_bits(const Expr &e) {
  Type type = e.type(), bits = UInt(64, type.lanes());
  if (!type.is_float()) {
    return cast(bits, e);
  }
  return select(equal(e, e), cast(bits, reinterpret(type.with_code(Type::UInt), e)), 1);
}

std::optional<uint64_t> expected_bits(const Expr &e) {
  Expr value = folded(e);
  if (value.op() != Op::Constant) {
    return std::nullopt;
  }
  return value.type().is_float() && std::isnan(*as_float(value)) ? 1 : folded(as_bits(value))->payload;
}

std::vector<Expr> edge_values(Type type) {
  std::vector<Expr> values = {type_min(type), type_max(type)};
  if (type.is_float()) {
    for (double value : {0., -0., 1., -2.5, 3.5, 0.1, 65519., 65520., 1e-40, 3e-8, 6.1e-5, 1 + 0x1p-11 + 0x1p-40,
                         1 + 0x1p-8 + 0x1p-40, double{NAN}}) {
      values.push_back(float_constant(type, value));
    }
  } else {
    for (int64_t value : {0, 1, -1, 2, -2, 3, 7, -7, 8, -8, 100, -101, 2049, 0x1010001}) {
      values.push_back(constant(type, value));
    }
  }
  return values;
}

void put(Runtime::Buffer<> &buffer, int index, const Expr &value) {
  Type type = value.type();
  uint64_t bits = value->payload;
  if (type.is_float() && type.bits() < 64) {
    double number = *as_float(value);
    bits = type.bits() == 32  ? std::bit_cast<uint32_t>(static_cast<float>(number))
           : type.is_bfloat() ? bfloat16_t(number).to_bits()
                              : float16_t(number).to_bits();
  }
  std::memcpy(static_cast<uint8_t *>(buffer.data()) + index * type.bytes(), &bits, type.bytes());
}

class Arithmetic : public testing::TestWithParam<Where> {
protected:
  /// Applies each operation to every pair of edge values, wherever folding defines the result.
  static void agrees_with_folding(Type type, const std::vector<Operation> &operations) {
    const std::vector<Expr> values = edge_values(type);
    const int side = static_cast<int>(values.size()), count = side * side;
    Runtime::Buffer<> left(type, count), right(type, count);
    for (int i = 0; i < count; i++) {
      put(left, i, values[i / side]);
      put(right, i, values[i % side]);
    }
    Runtime::Buffer<uint64_t> results(count * static_cast<int>(operations.size()));
    HandBuilt test(GetParam());
    test.module.target.set_feature(Target::StrictFloat);
    ArrayRef a = test.input(left), b = test.input(right), out = test.output(results);
    Stmt body = test.for_each(count, [&](const Expr &i) {
      std::vector<Stmt> stores;
      for (const Operation &operation : operations) {
        int first = count * static_cast<int>(stores.size());
        Expr index = i.op() == Op::Ramp ? ramp(i[0] + first, 1, i.type().lanes()) : i + first;
        stores.push_back(store(out, index, as_bits(operation(load(a, {i}), load(b, {i})))));
      }
      return block(stores);
    });
    ASSERT_EQ(test.run(body), 0);
    for (int i = 0; i < results.width(); i++) {
      Expr e = operations[i / count](values[i % count / side], values[i % side]);
      if (std::optional<uint64_t> expected = expected_bits(e)) {
        ASSERT_EQ(results(i), *expected) << e << " on " << type;
      }
    }
  }

  static std::vector<Operation> common_operations(std::initializer_list<Op> more) {
    std::vector<Op> ops = {Op::Add, Op::Sub,   Op::Mul,      Op::Div,  Op::Mod,      Op::Min,
                           Op::Max, Op::Equal, Op::NotEqual, Op::Less, Op::LessEqual};
    ops.insert(ops.end(), more);
    std::vector<Operation> operations;
    operations.reserve(ops.size());
    for (Op op : ops) {
      operations.emplace_back([op](const Expr &a, const Expr &b) { return binary(op, a, b); });
    }
    for (Type to :
         {Bool(), Int(8), UInt(16), Int(32), UInt(32), Int(64), Float(16), BFloat(16), Float(32), Float(64)}) {
      operations.emplace_back([to](const Expr &a, const Expr &) { return cast(to.with_lanes(a.type().lanes()), a); });
    }
    return operations;
  }

  static void add_math(std::vector<Operation> &operations, std::initializer_list<MathFunction> functions) {
    for (MathFunction function : functions) {
      operations.emplace_back([function](const Expr &a, const Expr &) { return math(function, {a}); });
    }
  }

  static std::vector<float> apply(MathFunction function, const std::vector<float> &arguments) {
    const int count = static_cast<int>(arguments.size());
    Runtime::Buffer<float> in(count), results(count);
    std::copy(arguments.begin(), arguments.end(), in.data());
    HandBuilt test(GetParam());
    ArrayRef x = test.input(in), out = test.output(results);
    EXPECT_EQ(
        test.run(test.for_each(count, [&](const Expr &i) { return store(out, i, math(function, {load(x, {i})})); })),
        0);
    return contents(results);
  }
};

TEST_P(Arithmetic, IntegersAgreeWithFolding) {
  using enum MathFunction;
  std::vector<Operation> operations =
      common_operations({Op::BitAnd, Op::BitOr, Op::BitXor, Op::ShiftLeft, Op::ShiftRight});
  add_math(operations, {Abs, Popcount, CountLeadingZeros, CountTrailingZeros});
  for (int divisor : {0, 4, 7, -1, -4}) {
    for (Op op : {Op::Div, Op::Mod}) {
      operations.emplace_back([=](const Expr &a, const Expr &) { return binary(op, a, constant(a.type(), divisor)); });
    }
  }
  for (Type type : {Int(8), UInt(16), Int(32), UInt(32), Int(64)}) {
    agrees_with_folding(type, operations);
  }
}

TEST_P(Arithmetic, StrictFloatsAgreeWithFolding) {
  using enum MathFunction;
  std::vector<Operation> operations = common_operations({});
  add_math(operations, {Abs, Negate, Sqrt, Floor, Ceil, Round, Trunc});
  operations.emplace_back([](const Expr &a, const Expr &b) { return a * a + b; });
  operations.emplace_back([](const Expr &a, const Expr &b) { return math(Fma, {a, a, b}); });
  for (Type type : {Float(32), Float(64)}) {
    agrees_with_folding(type, operations);
  }
  operations.erase(operations.begin() + 4); // A 16-bit remainder rounds once, not at each step.
  for (Type type : {Float(16), BFloat(16)}) {
    agrees_with_folding(type, operations);
  }
}

TEST_P(Arithmetic, ExpAndLogAreWithinTwoUlpAndKeepSpecialValues) {
  std::vector<float> powers = {NAN, INFINITY, -INFINITY, 0, 88.72f, 88.73f, -103.9f, -1e30f},
                     logs = {NAN, INFINITY, -1, 0, -0.f, 1};
  while (powers.size() < 4096) {
    powers.push_back(-105 + 0.0475f * static_cast<float>(powers.size()));
  }
  while (logs.size() < 4096) {
    auto step = static_cast<uint32_t>(logs.size());
    logs.push_back(step % 2 ? std::bit_cast<float>(step * 0x7f7f7) : 0.5f + static_cast<float>(step) / 2731);
  }
  auto check = [&](MathFunction function, const std::vector<float> &arguments, double (*exact)(double)) {
    std::vector<float> results = apply(function, arguments);
    for (size_t i = 0; i < arguments.size(); i++) {
      auto want = static_cast<float>(exact(arguments[i]));
      if (std::isnan(want)) {
        ASSERT_TRUE(std::isnan(results[i])) << arguments[i];
      } else {
        int64_t ulps = int64_t{std::bit_cast<int32_t>(want)} - std::bit_cast<int32_t>(results[i]);
        ASSERT_LE(std::abs(ulps), std::isinf(want) ? 0 : 2) << arguments[i] << " gives " << results[i];
      }
    }
  };
  check(MathFunction::Exp, powers, std::exp);
  check(MathFunction::Log, logs, std::log);
}

TEST_P(Arithmetic, OtherFunctionsAreClose) {
  using enum MathFunction;
  struct Case {
    MathFunction function;
    double (*exact)(double);
    double first, last, tolerance;
  };
  const Case cases[] = {{Sin, std::sin, -9, 9, 1e-6},
                        {Atan, std::atan, -9, 9, 1e-6},
                        {Erf, std::erf, -3, 3, 1e-6},
                        {Sqrt, std::sqrt, 0, 4, 1e-6},
                        {FastSin, std::sin, -9, 9, 1e-5},
                        {FastCos, std::cos, -9, 9, 1e-5},
                        {FastExp, std::exp, -9, 1, 1e-5},
                        {FastLog, std::log, 0.1, 9, 1e-5},
                        {FastTanh, std::tanh, -6, 6, 1e-3},
                        {FastInverse, [](double x) { return 1 / x; }, 1, 9, 1e-6},
                        {FastInverseSqrt, [](double x) { return 1 / std::sqrt(x); }, 1, 9, 1e-6}};
  for (const Case &c : cases) {
    std::vector<float> arguments(128);
    for (size_t i = 0; i < arguments.size(); i++) {
      arguments[i] = static_cast<float>(std::lerp(c.first, c.last, static_cast<double>(i) / 127));
    }
    std::vector<float> results = apply(c.function, arguments);
    for (size_t i = 0; i < arguments.size(); i++) {
      ASSERT_NEAR(results[i], c.exact(arguments[i]), c.tolerance)
          << static_cast<int>(c.function) << " of " << arguments[i];
    }
  }
}

TEST_P(Arithmetic, EveryHalfSurvivesARoundTripThroughFloat32) {
  for (Type type : {Float(16), BFloat(16)}) {
    Runtime::Buffer<float> wide(65536);
    Runtime::Buffer<uint16_t> back(65536);
    HandBuilt test(GetParam());
    ArrayRef as_float = test.output(wide), out = test.output(back);
    auto widen = [&](const Expr &i) {
      int lanes = i.type().lanes();
      return store(as_float, i, cast(Float(32, lanes), reinterpret(type.with_lanes(lanes), cast(UInt(16, lanes), i))));
    };
    auto narrow = [&](const Expr &i) {
      int lanes = i.type().lanes();
      return store(out, i, reinterpret(UInt(16, lanes), cast(type.with_lanes(lanes), load(as_float, {i}))));
    };
    ASSERT_EQ(test.run(block({test.for_each(65536, widen), test.for_each(65536, narrow)})), 0);
    auto value_of = [&](uint16_t bits) {
      return type.is_bfloat() ? float(bfloat16_t::make_from_bits(bits)) : float(float16_t::make_from_bits(bits));
    };
    for (int bits = 0; bits < 65536; bits++) {
      float want = value_of(bits);
      ASSERT_TRUE(std::isnan(want) ? std::isnan(wide(bits)) && std::isnan(value_of(back(bits)))
                                   : wide(bits) == want && back(bits) == bits)
          << type << " " << bits;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Codegen, Arithmetic, testing::ValuesIn(everywhere), testing::PrintToStringParamName());

} // namespace
} // namespace sylvite::ir
