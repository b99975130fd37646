#include <thread>

#include <gmock/gmock.h>

#include "sylvite/sylvite.h"

namespace sylvite {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

/// Takes in, scale and out. Nothing that it was made from outlives this function.
Callable scaler(const Target &target) {
  Var x, xi;
  ImageParam in(Float(32), 1, "in");
  Param<float> scale("scale");
  Buffer<float> table(2);
  table.fill(0.5f);
  Func out("out");
  out(x) = in(x)*scale + table(x % 2);
  if (target.has_gpu_feature()) {
    out.gpu_tile(x, xi, 32);
  }
  return out.compile_to_callable({in, scale}, target);
}

TEST(Callable, GivesEachThreadItsOwnAnswer) {
  for (const char *target : {"host", "host-cuda"}) {
    const Callable scale = scaler(Target(target));
    EXPECT_EQ(scale.ptx().empty(), !scale.target().has_gpu_feature());
    std::vector<std::jthread> threads;
    threads.reserve(8);
    for (int i = 0; i < 8; i++) {
      threads.emplace_back([&scale, factor = static_cast<float>(i)] {
        Buffer<float> in(50);
        Runtime::Buffer<float> out(50);
        for (float value : {1.f, 2.f, 3.f}) {
          in.fill(value);
          EXPECT_EQ(scale(in, factor, out), 0);
          EXPECT_EQ(out(49), value * factor + 0.5f);
        }
      });
    }
  }
}

TEST(Callable, NamesTheArgumentThatDoesNotFit) {
  const Callable scale = scaler(get_host_target());
  Buffer<float> in(4), out(4);
  auto fails_with = [](const char *text) { return ThrowsMessage<RuntimeError>(HasSubstr(text)); };
  EXPECT_THAT([&] { scale(in, out); }, fails_with("has 2 arguments, but the pipeline takes 3: in, scale, out"));
  EXPECT_THAT([&] { scale(in, 2.0, out); },
              fails_with("scale, must be a scalar of type float32, but is a scalar of type float64"));
  EXPECT_THAT([&] { scale(1.f, 2.f, out); }, fails_with("in, must be a buffer, but is a scalar"));
  EXPECT_THAT([&] { scale(in, 2.f, Buffer<const float>(out)); },
              fails_with("out, must be a buffer that can be written"));
  auto has_code = [](int code) { return testing::Throws<RuntimeError>(testing::Property(&RuntimeError::code, code)); };
  EXPECT_THAT([&] { scale(Buffer<int>(4), 2.f, out); }, has_code(sylvite_error_code_bad_type));
  EXPECT_THAT([&] { scale(Buffer<float>(), 2.f, out); }, has_code(sylvite_error_code_buffer_argument_is_null));
  EXPECT_THAT([] { Callable()(); }, ThrowsMessage<CompileError>(HasSubstr("Callable is undefined")));
}

TEST(Callable, ReturnsTheCodeToACallerWithAnErrorHandler) {
  struct Counter : JITUserContext {
    int errors = 0;
  } context;
  context.handlers.custom_error = [](JITUserContext *self, const char *) { static_cast<Counter *>(self)->errors++; };
  Buffer<float> in(3), out(4);
  EXPECT_EQ(scaler(get_host_target())(&context, in, 2.f, out.raw_buffer()), sylvite_error_code_access_out_of_bounds);
  EXPECT_EQ(context.errors, 1);
}

TEST(Callable, AnswersABoundsQuery) {
  Buffer<float> in(static_cast<float *>(nullptr), 0), out(7);
  EXPECT_EQ(scaler(get_host_target())(in, 2.f, out), 0);
  EXPECT_EQ(in.width(), 7);
}

} // namespace
} // namespace sylvite
