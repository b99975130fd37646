// Automatic placement, the rules that override it, and profiles.
#include <random>

#include "compile/placement_files.h"
#include "compile/tables.h"
#include "gpu/constants/choose_tables.h"

namespace sylvite::test::tables {
namespace {

using sylvite::Buffer;
using testing::ElementsAre;
using testing::IsEmpty;
using enum PlacementStrategy;

class Placing : public WithFiles {
protected:
  /// Also checks the answer.
  Report place(const Placement &placement) const {
    out.set_compile_options({.placement = placement});
    EXPECT_EQ(first_of(out), 4999 + 9999 + 999 + 7499 + 1999);
    return out.compiled_module(gpu).report();
  }

  Func out = sum_of({counting("medium", 20000), counting("large", 40000), counting("small", 4000),
                     counting("lut", 30000), counting("asked", 8000).store_in(MemoryType::Constant)});
};

TEST_F(Placing, EachStrategyFillsWhatRequestsLeave) {
  EXPECT_THAT(in_bank(place({})), ElementsAre("asked"));
  const Report first_come = place({.strategy = FirstCome});
  EXPECT_THAT(in_bank(first_come), ElementsAre("asked", "medium", "small", "lut"));
  EXPECT_EQ(entry_of(first_come, "large").reason, "first come: spilled, with 37536 bytes left");
  EXPECT_THAT(in_bank(place({.strategy = LargestFirst})), ElementsAre("asked", "large", "small"));
  EXPECT_THAT(in_bank(place({.strategy = SmallestFirst})), ElementsAre("asked", "small", "medium", "lut"));
  const auto choose = [](const std::vector<TableCandidate> &candidates, int64_t free_bytes) {
    EXPECT_EQ(candidates.at(3).name, "lut");
    EXPECT_EQ(free_bytes, 57536);
    return std::vector<size_t>{3, 1, 2};
  };
  EXPECT_THAT(in_bank(place({.strategy = Custom, .choose = choose})), ElementsAre("asked", "lut", "small"));
}

TEST_F(Placing, RefusesOptionsThatDoNotAddUp) {
  const auto wild = [](const auto &, int64_t) { return std::vector<size_t>{4}; };
  EXPECT_THAT([&] { place({.strategy = Custom, .choose = wild}); }, fails_with("index 4, but there are 4"));
  EXPECT_THAT([&] { place({.strategy = Custom}); }, fails_with("Set both or neither"));
  EXPECT_THAT([&] { place({.strategy = ProfileGuided}); }, fails_with("needs a profile"));
  EXPECT_THAT([&] { place({.rules = {{"lut", MemoryType::Stack}}}); }, fails_with("Use Constant or Global"));
}

TEST_F(Placing, PassesOverTablesThatWouldNotGain) {
  const ImageParam any_size(Int(32), 1, "any_size");
  const Func mixed = kernel(counting("by_thread", 64)(x % 16) + counting("by_row", 64)(y % 16) + any_size(y) +
                            counting("pinned", 64).store_in(MemoryType::Global)(y % 16));
  mixed.set_compile_options({.placement = {.strategy = FirstCome}});
  const Report report = mixed.compiled_module(gpu).report();
  EXPECT_THAT(in_bank(report), ElementsAre("by_row"));
  EXPECT_THAT(entry_of(report, "by_thread").reason, HasSubstr("differs across a warp"));
  EXPECT_THAT(entry_of(report, "any_size").reason, HasSubstr("size is not known"));
  EXPECT_THAT(report.warnings, IsEmpty());
}

TEST_F(Placing, TheOutermostRuleHasTheLastWord) {
  Placement placement{.rules = {{"l*"}, {"out/large", MemoryType::Global}, {"asked", MemoryType::Global}}};
  EXPECT_THAT(in_bank(place(placement)), ElementsAre("lut"));
  placement.files = {write("flag.txt", "lut = global\nsmall = constant\n")};
  setenv("SYLVITE_PLACEMENT", write("user.txt", "small = global\nm?dium = constant\ntypo = global").c_str(), 1);
  const Report report = place(placement);
  EXPECT_THAT(in_bank(report), ElementsAre("medium"));
  EXPECT_THAT(entry_of(report, "medium").reason, HasSubstr("user.txt:2"));
  EXPECT_THAT(report.warnings, ElementsAre(testing::ContainsRegex("\"typo\" .*user.txt:3.* matches no table")));
  write("user.txt", "* = constant");
  EXPECT_THAT([&] { place({}); }, fails_with("lut does not fit"));
}

TEST_F(Placing, ReadsAFileHoweverItWasSaved) {
  const auto rules_in = [&](const std::string &text) {
    std::string found;
    for (const auto &[rule, source] : ir::gather_rules({.files = {write("rules", text)}})) {
      found += rule.pattern + (rule.memory == MemoryType::Constant ? "+" : "-") + source.back();
    }
    return found;
  };
  EXPECT_EQ(rules_in("\xef\xbb\xbf# why\r\n\r\n\tMy Taps=CONSTANT # hot\r\n  lut*  =\xc2\xa0Global"),
            "My Taps+3lut*-4");
  EXPECT_EQ(rules_in("a = global\rb = global\r"), "a-1b-2");
  std::string wide = "\xff\xfe";
  for (const char c : std::string("a = constant\r\n")) {
    wide += {c, '\0'};
  }
  EXPECT_EQ(rules_in(wide), "a+1");
  for (const char *bad : {"taps", "taps = shared", "= global", "taps = global = constant", "taps: global"}) {
    EXPECT_THAT([&] { rules_in(std::string("\n# note\n") + bad); }, fails_with("rules:3", "line 3", bad));
  }
  setenv("SYLVITE_PLACEMENT", (folder + "/absent").c_str(), 1);
  EXPECT_THAT([&] { rules_in(""); }, fails_with("SYLVITE_PLACEMENT", "absent cannot be read"));
}

TEST_F(Placing, AProfileCountsReadsAndGuidesTheNextCompile) {
  const Buffer<int> cold = counting("cold", 40000), hot = counting("hot", 40000, 1);
  const RDom r(0, 10);
  const Func filter = kernel(cold(y % 100) + sum(hot(r + y % 100)));
  const std::string path = folder + "/reads.profile";
  EXPECT_THAT([&] { filter.compiled_module(gpu).write_profile(path); }, fails_with<RuntimeError>("count_reads"));
  filter.set_compile_options({.placement = {.count_reads = true}});
  filter.realize({64, 3}, gpu);
  filter.realize({32, 1}, gpu);
  filter.compiled_module(gpu).write_profile(path);
  EXPECT_THAT(read("reads.profile"), testing::AllOf(testing::StartsWith("sylvite-profile 1\n"),
                                                    HasSubstr("\n224 cold\n"), HasSubstr("\n2240 hot\n")));
  filter.set_compile_options({.placement = {.strategy = ProfileGuided, .profile = path}});
  EXPECT_EQ(first_of(filter), 55);
  EXPECT_THAT(in_bank(filter.compiled_module(gpu).report()), ElementsAre("hot"));
  EXPECT_EQ(filter.compile_to_ptx(sm80), filter.compile_to_ptx(sm80));
}

TEST_F(Placing, AStaleOrDamagedProfileIsReported) {
  const auto guided_by = [&](const char *text) {
    return place({.strategy = ProfileGuided, .profile = write("p", text)});
  };
  EXPECT_THAT(guided_by("sylvite-profile 1\n5 large\n3 medium\n3 lut\n9 gone\n").warnings,
              ElementsAre(HasSubstr("no count for small"), HasSubstr("counts gone, which matches no table")));
  EXPECT_THAT([&] { guided_by("sylvite-profile 2\n"); }, fails_with("has version 2"));
  EXPECT_THAT([&] { guided_by("5 large\n"); }, fails_with("is not a profile"));
  EXPECT_THAT([&] { guided_by("sylvite-profile 1\n-5 large\n"); }, fails_with("line 2", "is not a count"));
  EXPECT_THAT([&] { guided_by("sylvite-profile 1\n5 a\n6 a\n"); }, fails_with("line 3", "second time"));
}

TEST(ChooseTables, FindsTheMostReadsThatFit) {
  std::minstd_rand random(1); // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (int round = 0; round < 10; round++) {
    constexpr int count = 8, used = 65536 - 203;
    std::vector<TableCandidate> candidates;
    for (int i = 0; i < count; i++) {
      const int alignment = 8 >> (i / 2);
      candidates.push_back(
          {"", "", alignment * static_cast<int64_t>(1 + random() % (80 / alignment)), alignment, random() % 50});
    }
    const auto reads_of = [&](const std::vector<size_t> &chosen) {
      int64_t end = used;
      uint64_t reads = 0;
      for (const size_t i : chosen) {
        end = ir::aligned_up(end, candidates[i].alignment) + candidates[i].bytes;
        reads += candidates[i].reads;
      }
      return end <= constant_bank_bytes ? reads : 0;
    };
    uint64_t best = 0;
    for (unsigned set = 0; set < 1U << count; set++) {
      std::vector<size_t> chosen;
      for (size_t i = 0; i < count; i++) {
        chosen.insert(chosen.end(), set >> i & 1, i);
      }
      best = std::max(best, reads_of(chosen));
    }
    EXPECT_EQ(reads_of(ir::choose_tables({.strategy = ProfileGuided}, candidates, used)), best);
  }
}

} // namespace
} // namespace sylvite::test::tables
