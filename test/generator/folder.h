// A temporary folder for a test's output files.
#pragma once

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

namespace sylvite::test {

class WithFolder : public testing::Test {
protected:
  WithFolder() { EXPECT_NE(mkdtemp(folder.data()), nullptr); }
  ~WithFolder() override { std::filesystem::remove_all(folder); }

  std::set<std::string> files() const {
    std::set<std::string> names;
    for (const auto &entry : std::filesystem::directory_iterator(folder)) {
      names.insert(entry.path().filename());
    }
    return names;
  }

  std::string read(const std::string &name) const {
    std::ostringstream text;
    text << std::ifstream(folder + "/" + name).rdbuf();
    return text.str();
  }

  std::string folder = testing::TempDir() + "sylvite-XXXXXX";
};

} // namespace sylvite::test
