// Which outputs may be the very elements of an input: those where each point reads just itself, once, or where all
// else that reads the input is over before the output, or that row of it, is begun. Outputs that share their loops
// count as one.
#pragma once

#include <set>

#include "lang/program/program.h"

namespace sylvite::ir {

class InPlace {
public:
  explicit InPlace(const Program &program);

  bool allows(const Array &output, const Array &input) const;
  /// Arrays in different groups never share an element that is written.
  uint64_t alias_group(const Array &array) const;

private:
  /// By the Arrays' ids: each output with an input that it may overwrite, and the groups of those.
  std::set<std::pair<uint64_t, uint64_t>> pairs_;
  std::unordered_map<uint64_t, uint64_t> groups_;
};

/// Whether the pipeline sets every element of an output before it reads any.
bool overwrites(const Program &program, const Array &output);

} // namespace sylvite::ir
