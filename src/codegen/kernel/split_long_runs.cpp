#include "codegen/kernel/split_long_runs.h"

#include <vector>

#include <llvm/ADT/StringExtras.h>

#include "ir/support.h"

namespace sylvite::ir {

namespace {

// With pieces of 1,024, ptxas has been seen to spill in the one that loads the accumulators.
constexpr size_t longest = 16384, piece = 4096;

/// A whole instruction on one line. Labels, branches, calls and the comments around inline assembly are not.
bool is_plain_instruction(llvm::StringRef line) {
  return line.size() > 2 && line[0] == '\t' && llvm::isLower(line[1]) && line.ends_with(";");
}

} // namespace

std::string split_long_runs(const std::string &ptx) {
  std::string result;
  result.reserve(ptx.size());
  std::vector<llvm::StringRef> run;
  uint32_t cuts = 0;
  auto end_run = [&] {
    for (size_t i = 0; i < run.size(); i++) {
      if (run.size() > longest && i > 0 && i % piece == 0 && i + piece <= run.size()) {
        // No multiprocessor has such a number, which ptxas cannot know.
        result += concat("\t{ .reg .b32 %sm; .reg .pred %never; mov.u32 %sm, %smid; setp.eq.u32 %never, %sm, ",
                         INT32_MAX - cuts++, "; @%never exit; }\n");
      }
      result.append(run[i]).push_back('\n');
    }
    run.clear();
  };
  for (llvm::StringRef rest = ptx, line; !rest.empty();) {
    std::tie(line, rest) = rest.split('\n');
    if (is_plain_instruction(line)) {
      run.push_back(line);
    } else {
      end_run();
      result.append(line).push_back('\n');
    }
  }
  end_run();
  return result;
}

} // namespace sylvite::ir
