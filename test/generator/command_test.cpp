// The command line of a program made of generators.cpp.
#include "generator/folder.h"

#include <sylvite/generator.h>

namespace sylvite {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;

class GeneratorCommand : public test::WithFolder {
protected:
  /// Splits the line at its spaces, and keeps what is printed.
  int run(const std::string &line) {
    std::vector<std::string> words = {"program", "-o", folder};
    std::istringstream stream(line);
    for (std::string word; stream >> word;) {
      words.push_back(word);
    }
    std::vector<char *> argv;
    argv.reserve(words.size());
    for (std::string &word : words) {
      argv.push_back(word.data());
    }
    testing::internal::CaptureStdout();
    testing::internal::CaptureStderr();
    const int code = generate_filter_main(static_cast<int>(argv.size()), argv.data());
    printed = testing::internal::GetCapturedStdout();
    errors = testing::internal::GetCapturedStderr();
    return code;
  }

  void expect_refusal(const std::string &line, const std::string &message) {
    EXPECT_EQ(run(line), 1) << line;
    EXPECT_THAT(errors, HasSubstr(message));
    EXPECT_THAT(files(), IsEmpty()) << line;
  }

  std::string printed, errors;
};

TEST_F(GeneratorCommand, WritesHalidesDefaultOutputs) {
  ASSERT_EQ(run("-g faulty target=host -v 1 -t 600 -d 0 share=0.1"), 0) << errors;
  EXPECT_THAT(files(), ElementsAre("faulty.a", "faulty.h", "faulty.registration.cpp"));
  EXPECT_THAT(read("faulty.a"), StartsWith("!<arch>"));
  EXPECT_THAT(printed, HasSubstr(folder + "/faulty.h\n"));
}

TEST_F(GeneratorCommand, WritesWhatIsAskedUnderTheNamesGiven) {
  ASSERT_EQ(run("-g wide_blur -f soften -n base -e h,o,assembly,stmt,html,ptx target=host-cuda-cuda_capability_86"), 0)
      << errors;
  EXPECT_THAT(files(), ElementsAre("base.h", "base.o", "base.ptx", "base.s", "base.stmt", "base.stmt.html"));
  EXPECT_THAT(read("base.h"), AllOf(HasSubstr("int soften("), HasSubstr("blurred: output buffer of uint16")));
  EXPECT_THAT(read("base.s"), HasSubstr("soften_argv:"));
  EXPECT_THAT(read("base.ptx"), HasSubstr(".target sm_86"));
  EXPECT_THAT(read("base.stmt"), HasSubstr("storage for rows"));
}

TEST_F(GeneratorCommand, AValueOverridesAnAliasDefault) {
  ASSERT_EQ(run("-g wide_blur -e stmt target=host level=inlined"), 0) << errors;
  EXPECT_THAT(read("wide_blur.stmt"), AllOf(HasSubstr("blurred"), Not(HasSubstr("storage for rows"))));
}

TEST_F(GeneratorCommand, WritesTheAutoschedulersSchedule) {
  ASSERT_EQ(run("-g faulty -e schedule,ptx -p libautoschedule_adams2019.so target=host-cuda autoscheduler=Adams2019"),
            0)
      << errors;
  EXPECT_THAT(read("faulty.schedule.h"), HasSubstr("gpu_blocks"));
  EXPECT_THAT(read("faulty.ptx"), HasSubstr(".entry"));
}

TEST_F(GeneratorCommand, WritesTheRuntimeAlone) {
  ASSERT_EQ(run("-r runtime target=host"), 0) << errors;
  EXPECT_THAT(files(), ElementsAre("runtime.a"));
  EXPECT_NE(read("runtime.a").find("sylvite_rt_launch"), std::string::npos);
}

TEST_F(GeneratorCommand, HelpDescribesEachGenerator) {
  ASSERT_EQ(run("--help"), 0) << errors;
  EXPECT_THAT(printed, AllOf(HasSubstr("-g NAME"), HasSubstr("Generator blur:\n  parameter  radius=1 (0 to 8)"),
                             HasSubstr("Generator wide_blur:\n  parameter  radius=3"), HasSubstr("fold=sum (max, sum)"),
                             HasSubstr("gain: int32, from 1 to 4, usually 1"),
                             HasSubstr("images[images.size]: images.type, images.dim dimensions")));
}

TEST_F(GeneratorCommand, RefusesBadOptions) {
  expect_refusal("-g blur", "There is no target");
  expect_refusal("target=host", "Choose a generator with -g. The generators are: blur, composed");
  expect_refusal("-g blurr target=host", "There is no generator called blurr");
  expect_refusal("target=host -g", "The option -g needs a value");
  expect_refusal("-x 1", "There is no option -x");
  expect_refusal("blur", "\"blur\" is neither an option nor NAME=VALUE");
  expect_refusal("-g blur target=host -e h,cpp_stub", "The output \"cpp_stub\" is unsupported");
  expect_refusal("-g blur target=host -p plugin.so", "it has no other plugins");
  expect_refusal("-g blur target=host -t soon", "-t must be an integer");
  expect_refusal("-g blur target=host-metal", "metal is unsupported");
  expect_refusal("-g blur target=host,host-user_context", "must agree in architecture and in user_context");
  expect_refusal("-g faulty target=host -o /dev/null/below", "/dev/null/below/faulty.h cannot be written");
}

TEST_F(GeneratorCommand, RefusesBadValues) {
  expect_refusal("-g blur target=host radius=9", "radius must be from 0 to 8, not 9");
  expect_refusal("-g blur target=host radius=1.5", "radius must be an integer, not \"1.5\"");
  expect_refusal("-g blur target=host is_tiled=yes", "is_tiled must be one of false, true");
  expect_refusal("-g blur target=host radios=1", "has no parameter radios. It has: target, radius");
  expect_refusal("-g blur target=host autoscheduler=Adams1999", "There is no autoscheduler called \"Adams1999\"");
  expect_refusal("-g blur target=host image.type=uint8", "image has the type uint16, so it cannot be given uint8");
  expect_refusal("-g blur target=host image.size=2", "image is not an array");
  expect_refusal("-g layers target=host", "images has no size");
  expect_refusal("-g layers target=host images.size=1 images.dim=1", "pass images.type=float32");
  expect_refusal("-g layers target=host images.type=real", "images.type must be one of");
  expect_refusal("-g layers target=host images.size=3 images.dim=1 images.type=int8", "weights has 2 elements");
}

TEST_F(GeneratorCommand, RefusesNamesThatCCannotHave) {
  expect_refusal("-g blur target=host -f my-blur", "only letters, digits and underscores");
  expect_refusal("-g blur target=host -f ../blur", "only letters, digits and underscores");
  expect_refusal("-g blur target=host -f class", "reserved in C or C++");
  expect_refusal("-g blur target=host -f gamma", "replace the C library's function");
  expect_refusal("-g blur target=host -f read", "replace the C library's function");
}

TEST_F(GeneratorCommand, RefusesBadGenerators) {
  expect_refusal("-g composed target=host is_mistaken=true", "shape is a buffer, so apply must give it an ImageParam");
  expect_refusal("-g faulty target=host fault=twice", "has two members called output");
  expect_refusal("-g faulty target=host fault=late", "adds late outside configure()");
  expect_refusal("-g faulty target=host fault=type", "The Output output has the type float32, but");
  expect_refusal("-g faulty target=host fault=undefined", "The Output output is not defined");
  expect_refusal("-g faulty target=host fault=stray", "uses stray, which is not in the argument list");
  expect_refusal("-g faulty target=host,host-cuda fault=varies", "must have the same arguments for every target");
}

TEST(GeneratorCallable, RunsJustInTime) {
  const Callable blur = create_callable_from_generator(get_host_target(), "blur", {{"radius", "2"}});
  Buffer<uint16_t> image(5, 1), blurred(1, 1);
  image.for_each_element([&](int x, int y) { image(x, y) = x * x; });
  blur(image, 3, blurred);
  EXPECT_EQ(blurred(0, 0), 3 * (0 + 4 + 16));
}

TEST(GeneratorCallable, ReadsAllOfANumber) {
  const GeneratorParamsMap values = {{"radius", {'2', '\0', '0'}}};
  EXPECT_THAT([&] { create_callable_from_generator(get_host_target(), "blur", values); },
              testing::ThrowsMessage<CompileError>(HasSubstr("must be an integer")));
}

TEST(GeneratorCallable, AppliesOtherGenerators) {
  const Callable composed = create_callable_from_generator(GeneratorContext(get_host_target()), "composed");
  Buffer<float> input(4), output(4);
  input.fill(5.F);
  composed(input, 2.F, output);
  EXPECT_EQ(output(3), (5 * 3 + 100 + 4) * 2 + 4);
}

} // namespace
} // namespace sylvite
