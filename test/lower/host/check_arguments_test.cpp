#include "lower/host/check_arguments.h"

#include "lower/pass_test.h"

namespace sylvite::ir {
namespace {

using testing::HasSubstr;
using Shape = std::vector<std::array<int, 3>>;

/// out(x, y) = in(x - 1, y) + in(x + radius, y), with a stride of 1 in dimension 0.
class CheckArguments : public PassTest {
protected:
  CheckArguments() {
    add_argument("in", Array::Role::Input);
    add_argument("out", Array::Role::Output);
    Box whole;
    for (const BufferArgument::Dimension &dimension : out().shape) {
      whole.push_back({dimension.min, dimension.min + dimension.extent - 1});
    }
    module.touched = {Box{{whole[0].min - 1, whole[0].max + radius}, whole[1]}, whole};
  }

  void add_argument(const std::string &name, Array::Role role) {
    BufferArgument argument{module.program.symbols.array(name, Int(32), role, MemoryType::Global), {}, {}, 4};
    for (int d = 0; d < 2; d++) {
      argument.passed.push_back({variable(name + ".min"), variable(name + ".extent"), variable(name + ".stride")});
    }
    argument.shape = argument.passed;
    argument.shape[0].stride = 1;
    module.program.buffers.push_back(argument);
  }

  BufferArgument &in() { return module.program.buffers[0]; }
  BufferArgument &out() { return module.program.buffers[1]; }

  Interpreter call() {
    apply({check_arguments}, module.body);
    Interpreter interpreter;
    interpreter.set(radius, radius_value);
    for (size_t i = 0; i < 2; i++) {
      interpreter.set(module.entry.buffers[i].is_query, 1);
      interpreter.set(module.entry.buffers[i].host_pointer, host_pointer);
      for (size_t d = 0; d < 2; d++) {
        const BufferArgument::Dimension &passed = module.program.buffers[i].passed[d];
        interpreter.set(passed.min, shapes[i][d][0]);
        interpreter.set(passed.extent, shapes[i][d][1]);
        interpreter.set(passed.stride, shapes[i][d][2]);
      }
    }
    interpreter.run(module.entry.checks);
    return interpreter;
  }

  void expect_failure(int code, const char *message) {
    std::optional<Interpreter::Failure> failure = call().failure;
    ASSERT_TRUE(failure);
    EXPECT_EQ(failure->code, code);
    EXPECT_THAT(failure->message, HasSubstr(message));
  }

  Shape proposed(size_t index) {
    Interpreter interpreter = call();
    auto value = [&](const Expr &e) { return static_cast<int>(interpreter.scalar(e)); };
    Shape shape;
    for (const BufferArgument::Dimension &dimension : module.entry.buffers[index].proposed) {
      shape.push_back({value(dimension.min), value(dimension.extent), value(dimension.stride)});
    }
    return shape;
  }

  Expr radius = parameter("radius");
  int radius_value = 1;
  int host_pointer = 1024;
  std::array<Shape, 2> shapes{Shape{{-1, 12, 1}, {0, 5, 12}}, Shape{{0, 10, 1}, {0, 5, 10}}};
};

TEST_F(CheckArguments, AnInputMustCoverWhatIsTouched) {
  EXPECT_FALSE(call().failure);
  radius_value = 2;
  expect_failure(-4, "Input buffer in is accessed at 11 in dimension 0, which is beyond its max of 10.");
  radius_value = 1;
  shapes[0][1][0] = 1;
  expect_failure(-4, "Input buffer in is accessed at 0 in dimension 1, which is before its min of 1.");
}

TEST_F(CheckArguments, AnEmptyBoxTouchesNothing) {
  shapes[0][1][1] = 0;
  radius_value = -11;
  EXPECT_FALSE(call().failure);
}

TEST_F(CheckArguments, EmptyOutputsMeanNoWork) {
  Interpreter with_points = call();
  EXPECT_EQ(with_points.scalar(module.entry.has_work), 1);
  shapes[1][0][1] = 0;
  shapes[0][0][1] = 0;
  Interpreter result = call();
  EXPECT_FALSE(result.failure);
  EXPECT_EQ(result.scalar(module.entry.has_work), 0);
}

TEST_F(CheckArguments, ParametersStayInTheirRange) {
  module.program.scalars[0].min = 0;
  module.program.scalars[0].max = 1;
  EXPECT_FALSE(call().failure);
  radius_value = -1;
  expect_failure(-9, "Parameter radius is -1, but must be at least 0.");
  radius_value = 2;
  expect_failure(-10, "Parameter radius is 2, but must be at most 1.");
}

TEST_F(CheckArguments, ConstraintsHold) {
  shapes[1][0][2] = 2;
  expect_failure(-8, "Output buffer out has stride 2 in dimension 0, but it is constrained to be 1.");
  in().shape[1].stride = in().passed[1].stride / 8 * 8;
  expect_failure(-8, "Input buffer in has stride 12 in dimension 1, but it is constrained to be 8 (");
}

TEST_F(CheckArguments, RequirementsHold) {
  module.program.requirements.push_back({radius < 1, {string_constant("radius was "), radius}});
  expect_failure(-27, "does not hold. radius was 1");
}

TEST_F(CheckArguments, DeclaredAlignmentIsCheckedOnTheHostAndAtEachLaunch) {
  in().alignment = 16;
  host_pointer = 1028;
  module.body = kernel({variable("block"), 1}, {variable("thread"), 1}, Evaluate{load(in().array, {0, 0})});
  expect_failure(-24, "Input buffer in must be aligned to 16 bytes, as set_host_alignment declared, but its host "
                      "address is 4 bytes past");
  std::vector<Assert> at_launch = all<Assert>(module.body);
  ASSERT_EQ(at_launch.size(), 1U);
  EXPECT_EQ(find_all(at_launch[0].condition, Op::Address).at(0).array(), in().array);
}

TEST_F(CheckArguments, AQueryProposesDenseShapes) {
  shapes[0] = Shape(2, {0, 0, 0});
  module.touched[1]->at(0).max = out().shape[0].min + ceil_div(out().shape[0].extent, 8) * 8 - 1;
  EXPECT_EQ(proposed(0), (Shape{{-1, 12, 1}, {0, 5, 12}}));
  EXPECT_EQ(proposed(1), (Shape{{0, 16, 1}, {0, 5, 16}}));
}

TEST_F(CheckArguments, AQueryRespectsConstraints) {
  in().shape[0].min = -4;
  in().shape[1].stride = ceil_div(in().passed[1].stride, 8) * 8;
  EXPECT_EQ(proposed(0), (Shape{{-4, 15, 1}, {0, 5, 16}}));
  out().shape[0].stride = out().passed[0].stride;
  out().shape[1].stride = 1;
  EXPECT_EQ(proposed(1), (Shape{{0, 10, 5}, {0, 5, 1}}));
}

TEST_F(CheckArguments, TargetFeaturesTurnChecksAndQueriesOff) {
  module.target = module.target.with_feature(Target::NoAsserts).with_feature(Target::NoBoundsQuery);
  radius_value = 100;
  EXPECT_FALSE(call().failure);
  EXPECT_FALSE(module.entry.answers_queries);
}

} // namespace
} // namespace sylvite::ir
