#include "runtime/files/write_files.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "generator/folder.h"

namespace sylvite::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

class WriteFiles : public WithFolder {
protected:
  std::string path(const std::string &name) const { return folder + "/" + name; }

  /// The reason for a failure, or else "done".
  static std::string write(const std::vector<runtime::FileContents> &files) {
    const auto failure = runtime::write_files(files);
    return failure ? failure->reason : "done";
  }

  struct stat status_of(const std::string &name) const {
    struct stat status{};
    EXPECT_EQ(stat(path(name).c_str(), &status), 0);
    return status;
  }
};

TEST_F(WriteFiles, ANewFileFollowsTheUmaskAndAnOldOneKeepsItsMode) {
  const mode_t usual = umask(027);
  EXPECT_EQ(write({{path("a"), "first"}}), "done");
  EXPECT_EQ(status_of("a").st_mode & ALLPERMS, 0640);
  for (const mode_t mode : {0600, 0666, 0751}) {
    chmod(path("a").c_str(), mode);
    EXPECT_EQ(write({{path("a"), "new"}}), "done");
    EXPECT_EQ(status_of("a").st_mode & ALLPERMS, mode);
  }
  umask(usual);
  EXPECT_EQ(read("a"), "new");
  EXPECT_THAT(files(), ElementsAre("a"));
}

TEST_F(WriteFiles, KeepsTheOwner) {
  std::ofstream(path("a")) << "old";
  if (chown(path("a").c_str(), 1234, 5678) != 0) {
    GTEST_SKIP() << "Only root can give a file away.";
  }
  EXPECT_EQ(write({{path("a"), "new"}}), "done");
  EXPECT_EQ(status_of("a").st_uid, 1234);
  EXPECT_EQ(status_of("a").st_gid, 5678);
}

TEST_F(WriteFiles, FollowsLinksEvenToAFileThatIsNotThereYet) {
  fs::create_directory(path("below"));
  fs::create_symlink(path("below/second"), path("first"));
  fs::create_symlink("../target", path("below/second"));
  for (const char *text : {"made", "replaced"}) {
    EXPECT_EQ(write({{path("first"), text}}), "done");
    EXPECT_EQ(read("target"), text);
    EXPECT_TRUE(fs::is_symlink(path("first")) && fs::is_symlink(path("below/second")));
  }
  fs::create_symlink("loop", path("loop"));
  EXPECT_EQ(write({{path("loop"), "x"}}), "Too many levels of symbolic links");
}

TEST_F(WriteFiles, EveryNameOfAFileSeesTheNewContents) {
  std::ofstream(path("a")) << "old and longer";
  fs::create_hard_link(path("a"), path("b"));
  EXPECT_EQ(write({{path("a"), "new"}}), "done");
  EXPECT_EQ(read("b"), "new");
}

TEST_F(WriteFiles, TakesTheLongestName) {
  EXPECT_EQ(write({{path(std::string(255, 'n')), "x"}}), "done");
  EXPECT_THAT(files(), ElementsAre(std::string(255, 'n')));
}

TEST_F(WriteFiles, APipeStaysAPipe) {
  ASSERT_EQ(mkfifo(path("pipe").c_str(), 0600), 0);
  const int reader = open(path("pipe").c_str(), O_RDONLY | O_NONBLOCK);
  EXPECT_EQ(write({{path("pipe"), "text"}}), "done");
  std::string text(4, ' ');
  EXPECT_EQ(::read(reader, text.data(), text.size()), 4);
  close(reader);
  EXPECT_EQ(text, "text");
  EXPECT_TRUE(fs::is_fifo(path("pipe")));
}

TEST_F(WriteFiles, StandardOutputThatGoesToAFileKeepsWhatElseIsPrinted) {
  testing::internal::CaptureStdout();
  std::printf("before ");
  const std::string outcome = write({{"/dev/stdout", "file"}});
  std::printf(" after");
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "before file after");
  EXPECT_EQ(outcome, "done");
}

TEST_F(WriteFiles, AFailureLeavesEveryOldFileWhole) {
  for (const char *name : {"plain", "linked", "target"}) {
    std::ofstream(path(name)) << "old";
  }
  fs::create_hard_link(path("linked"), path("other name"));
  fs::create_symlink("target", path("link"));
  const auto write_all_and = [&](const runtime::FileContents &last) {
    return write({{path("plain"), "new"}, {path("linked"), "new"}, {path("link"), "new"}, {path("new"), "new"}, last});
  };
  EXPECT_EQ(write_all_and({path("absent/a"), "x"}), "No such file or directory");
  EXPECT_EQ(write_all_and({"", "x"}), "No such file or directory");
  EXPECT_EQ(write_all_and({folder, "x"}), "Is a directory");
  EXPECT_EQ(write_all_and({path("plain") + '\0' + ".txt", "x"}), "Invalid argument");
  EXPECT_EQ(write_all_and({"/dev/full", "x"}), "No space left on device");

  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight{100, usual.rlim_max};
  setrlimit(RLIMIT_FSIZE, &tight);
  const std::string outcome = write_all_and({path("target"), std::string(101, 'x')});
  setrlimit(RLIMIT_FSIZE, &usual);
  EXPECT_EQ(outcome, "File too large");

  EXPECT_THAT(files(), ElementsAre("link", "linked", "other name", "plain", "target"));
  for (const std::string &name : files()) {
    EXPECT_EQ(read(name), "old") << name;
  }
}

TEST_F(WriteFiles, AnEntryOfAnUntrustedFolderFollowsNoLink) {
  std::ofstream(path("target")) << "old";
  fs::create_symlink("target", path("entry"));
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY);
  EXPECT_TRUE(runtime::replace_entry(descriptor, "entry", "new", 0600));
  close(descriptor);
  EXPECT_EQ(read("target"), "old");
  EXPECT_EQ(read("entry"), "new");
}

} // namespace
} // namespace sylvite::test
