// Replays the seeds, among which are the inputs that once broke a parser. Those named bad-* must be refused.
#include <filesystem>
#include <fstream>

#include <gtest/gtest.h>

#include "parsers/parsers.h"

namespace sylvite::fuzz {
namespace {

class Seeds : public testing::TestWithParam<Parser> {};

TEST_P(Seeds, AreAcceptedOrRefusedAsNamed) {
  int accepted = 0, refused = 0;
  for (const auto &seed : std::filesystem::directory_iterator(std::filesystem::path("seeds") / GetParam().name)) {
    SCOPED_TRACE(seed.path());
    std::ifstream file(seed.path(), std::ios::binary);
    const std::string input(std::istreambuf_iterator<char>(file), {});
    const bool is_good = !seed.path().filename().string().starts_with("bad-");
    EXPECT_NO_THROW(EXPECT_EQ(GetParam().check(input), is_good));
    (is_good ? accepted : refused)++;
  }
  EXPECT_GT(accepted, 0);
  EXPECT_GT(refused, 0);
}

INSTANTIATE_TEST_SUITE_P(, Seeds, testing::ValuesIn(parsers), [](const auto &tested) { return tested.param.name; });

} // namespace
} // namespace sylvite::fuzz
