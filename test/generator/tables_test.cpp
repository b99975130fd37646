// Constant memory, linked code and profiles, ahead of time.
#include "generator/folder.h"
#include "tables.h"

#include <sylvite/generator.h>

// Embedded, so that the test runs away from the sources too.
asm(".pushsection .rodata\n"
    "doubled_ptx:\n"
    ".incbin \"" DOUBLED_PTX "\"\n"
    ".byte 0\n"
    ".popsection\n");
extern "C" __attribute__((visibility("hidden"))) const char doubled_ptx[];

namespace sylvite {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class TablesAheadOfTime : public test::WithFolder {
protected:
  ~TablesAheadOfTime() override { unsetenv("SYLVITE_PLACEMENT"); }

  int generate(std::vector<std::string> words) const {
    words.insert(words.begin(), {"program", "-g", "tables", "-o", folder, "target=host-cuda"});
    std::vector<char *> argv;
    argv.reserve(words.size());
    for (std::string &word : words) {
      argv.push_back(word.data());
    }
    return generate_filter_main(static_cast<int>(argv.size()), argv.data());
  }
};

TEST_F(TablesAheadOfTime, TheLibraryRunsAsItsFlagsSay) {
  Runtime::Buffer<int> gains(4), too_large(5), out(32, 4);
  gains.fill(5);
  ASSERT_EQ(tables(gains, out), 0);
  EXPECT_EQ(out(0, 3), 2 * 5 + 100);
  const int factor = 3;
  ASSERT_EQ(sylvite_write_variable(nullptr, tables_module(), "factor", &factor, sizeof factor, 0), 0);
  ASSERT_EQ(tables(gains, out), 0);
  EXPECT_EQ(out(0, 3), 3 * 5 + 100);

  size_t bytes = 0;
  EXPECT_EQ(sylvite_find_variable(nullptr, tables_module(), "gains", nullptr, &bytes), 0);
  EXPECT_EQ(bytes, 16);
  EXPECT_NE(sylvite_find_variable(nullptr, tables_module(), "offsets", nullptr, &bytes), 0);
  EXPECT_EQ(tables(too_large, out), sylvite_error_code_constraint_violated);
  ASSERT_EQ(sylvite_write_profile(nullptr, tables_module(), (folder + "/profile").c_str()), 0);
  EXPECT_THAT(read("profile"), HasSubstr("\n256 gains\n"));
}

TEST_F(TablesAheadOfTime, WhatTheGeneratorReadsIsADependency) {
  const std::string rules = folder + "/my rules", profile = folder + "/profile";
  std::ofstream(rules) << "offsets = global\n";
  std::ofstream(profile) << "sylvite-profile 1\n7 gains\n";
  std::ofstream(folder + "/doubled.ptx") << doubled_ptx;
  setenv("SYLVITE_PLACEMENT", rules.c_str(), 1);
  ASSERT_EQ(generate({"-e", "report,report_json", "--link", folder + "/doubled.ptx", "--place", "offsets=constant",
                      "--profile", profile, "--placement-strategy", "profile_guided", "--depfile", folder + "/d"}),
            0);
  EXPECT_THAT(read("tables.report.txt"), AllOf(HasSubstr("gains: profile-guided: chosen (7 reads)"),
                                               HasSubstr("offsets: forced by \"offsets\" (" + rules)));
  EXPECT_THAT(read("tables.report.json"), HasSubstr(R"("measured_by": "ptxas")"));
  EXPECT_THAT(read("d"), AllOf(HasSubstr("tables.report.json: "), HasSubstr("/my\\ rules"), HasSubstr("/profile"),
                               HasSubstr("doubled.ptx")));
}

TEST_F(TablesAheadOfTime, RefusesABadFlag) {
  testing::internal::CaptureStderr();
  EXPECT_EQ(generate({"--place", "gains"}), 1);
  EXPECT_EQ(generate({"--placement-strategy", "best"}), 1);
  EXPECT_EQ(generate({"-lnothing"}), 1);
  EXPECT_THAT(
      testing::internal::GetCapturedStderr(),
      AllOf(HasSubstr("--place takes"), HasSubstr("no placement strategy \"best\""), HasSubstr("no libnothing.a")));
}

} // namespace
} // namespace sylvite
