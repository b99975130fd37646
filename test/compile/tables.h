// What the tests of constant memory and linking share.
#pragma once

#include <cstdlib>
#include <fstream>

#include <gmock/gmock.h>

#include "generator/folder.h"
#include "runtime/harness.h"
#include "sylvite/sylvite.h"

namespace sylvite::test::tables {

inline constexpr MemoryType constant = MemoryType::Constant;
inline const Var x("x"), y("y"), xi("xi");
inline const Target gpu("host-cuda");
/// For what is only compiled.
inline const Target sm80("host-cuda-cuda_capability_80");

template <class Error = CompileError, class... Texts>
auto fails_with(const Texts &...texts) {
  return testing::ThrowsMessage<Error>(testing::AllOf(testing::HasSubstr(texts)...));
}

/// Element i is first + i.
template <class T = int>
sylvite::Buffer<T> counting(const std::string &name, int bytes, int first = 0) {
  sylvite::Buffer<T> table(bytes / static_cast<int>(sizeof(T)), name);
  table.for_each_element([&](int i) { table(i) = static_cast<T>(first + i); });
  return table;
}

/// A kernel of one warp for each y.
inline Func kernel(const Expr &value, const std::string &name = "out") {
  const Var x("x"), y("y");
  Func out(name);
  out(x, y) = value;
  out.gpu_tile(x, y, Var("xi"), Var("yi"), 32, 1);
  return out;
}

/// Row y is the sum of each table's element y from the end.
inline Func sum_of(const std::vector<sylvite::Buffer<>> &all) {
  Expr sum = 0;
  for (const sylvite::Buffer<> &table : all) {
    sum += cast<int>(table(clamp(table.width() - 1 - Var("y"), 0, table.width() - 1)));
  }
  return kernel(sum);
}

inline int first_of(const Func &out) {
  return sylvite::Buffer<int>(out.realize({32, 1}, gpu))(0, 0);
}

/// The names in the bank, by offset.
inline std::vector<std::string> in_bank(const Report &report) {
  std::vector<std::string> names;
  for (const TableReport &table : report.tables) {
    if (table.memory == MemoryType::Constant) {
      names.push_back(table.name);
    }
  }
  return names;
}

inline TableReport entry_of(const Report &report, const std::string &name) {
  const auto found = std::ranges::find(report.tables, name, &TableReport::name);
  return found == report.tables.end() ? TableReport() : *found;
}

class WithFiles : public WithFolder {
protected:
  ~WithFiles() override { unsetenv("SYLVITE_PLACEMENT"); }

  std::string write(const std::string &name, const std::string &text) const {
    std::ofstream(folder + "/" + name, std::ios::binary) << text;
    return folder + "/" + name;
  }
};

} // namespace sylvite::test::tables
