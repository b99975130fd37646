#include "matmul/options.h"
#include "support/flags.h"

#include <gmock/gmock.h>

namespace sylvite::apps::matmul {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Options parse(const std::string &command_line) {
  std::vector<std::string> words = split("matmul_bench " + command_line, ' ');
  std::vector<char *> arguments(words.size());
  std::transform(words.begin(), words.end(), arguments.begin(), [](std::string &word) { return word.data(); });
  return parse_options(static_cast<int>(arguments.size()), arguments.data());
}

std::vector<std::string> names_run_by(const std::string &command_line) {
  std::vector<std::string> names;
  for (const Sweep &sweep : parse(command_line).sweeps) {
    for (const Candidate &candidate : sweep.candidates) {
      names.push_back(candidate.name);
    }
  }
  return names;
}

TEST(MatmulOptions, ReadsProblems) {
  EXPECT_THAT(names_run_by("--schedule naive --size 256,1000x999x1001"),
              ElementsAre("naive/f32/256", "naive/f32/1000x999x1001"));
  EXPECT_THAT(names_run_by("--schedule=naive --type bf16 --transpose nt,tn --batch 3"),
              ElementsAre("naive/bf16/1024/nt/batch:3", "naive/bf16/1024/tn/batch:3"));
}

TEST(MatmulOptions, SweepsEveryCombinationOfKnobs) {
  const std::string flags = "--schedule naive --size 8 --block-m 2,4 --block-n 16,64";
  EXPECT_THAT(names_run_by(flags), ElementsAre("naive/f32/8/block_m:2/block_n:16", "naive/f32/8/block_m:2/block_n:64",
                                               "naive/f32/8/block_m:4/block_n:16", "naive/f32/8/block_m:4/block_n:64"));
  const Knobs knobs = parse(flags).sweeps.at(0).candidates.at(1).knobs;
  EXPECT_EQ(knobs.at("block_m"), 2);
  EXPECT_EQ(knobs.at("block_n"), 64);
}

TEST(MatmulOptions, HelpListsEverySchedule) {
  const std::string help = parse("--help").help;
  for (const NamedSchedule &schedule : schedules()) {
    EXPECT_THAT(help, HasSubstr(schedule.name + ": " + schedule.summary));
  }
}

TEST(MatmulOptions, NamesWhatIsWrong) {
  const std::pair<const char *, const char *> mistakes[] = {
      {"--size 0", "--size: '0' is not a whole number from 1"},
      {"--size 12y", "--size: '12y' is not a whole number"},
      {"--size 256,", "--size: '' is not a whole number"},
      {"--size 99999999999", "'99999999999' is not a whole number"},
      {"--size 4x4", "'4x4' should be one number or MxNxK"},
      {"--size 30000", "f32/30000 is too large"},
      {"--size", "--size needs a value"},
      {"--type f64", "--type: 'f64' is not one of f32, tf32, bf16, f16, i8"},
      {"--transpose x", "--transpose: 'x' is not one of nn, nt, tn, tt"},
      {"--schedule fastest", "--schedule: 'fastest' is not one of naive"},
      {"--block-m -1", "--block-m: '-1' is not a whole number"},
      {"--block 4", "Unknown argument '--block'"},
      {"--colour", "Unknown argument '--colour'"},
      {"-h", "Unknown argument '-h'"},
      {"256", "Unknown argument '256'"},
      {"--check=yes", "--check takes no value"},
      {"--counts", "--counts needs --check"},
      {"--check --benchmark_filter=x", "--benchmark_filter=x is for timing"},
  };
  for (const auto &mistake : mistakes) {
    EXPECT_THAT([&] { parse(mistake.first); }, testing::ThrowsMessage<UsageError>(HasSubstr(mistake.second)));
  }
}

} // namespace
} // namespace sylvite::apps::matmul
