#include "lang/program/in_place_outputs.h"

#include <algorithm>
#include <unordered_set>

#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

std::vector<bool> in_place_outputs(const Program &program) {
  std::unordered_set<uint64_t> in_place, passes_undef_on;
  for (const Function &function : program.functions) {
    for (size_t i = 0; i < function.arrays.size(); i++) {
      const Expr &value = function.stages[0].values[i];
      const bool has_gaps =
          contains_op(value, Op::Undefined) || std::ranges::any_of(find_all(value, Op::Load), [&](const Expr &load) {
            return passes_undef_on.contains(load.array()->id);
          });
      if (has_gaps) {
        in_place.insert(function.arrays[i]->id);
      }
      // Only a Func with no updates can be inlined, and take its undef into its consumers.
      if (has_gaps && function.stages.size() == 1 && !function.is_output) {
        passes_undef_on.insert(function.arrays[i]->id);
      }
    }
  }
  std::vector<bool> outputs;
  for (const BufferArgument &buffer : program.buffers) {
    if (buffer.array->role == Array::Role::Output) {
      outputs.push_back(in_place.contains(buffer.array->id));
    }
  }
  return outputs;
}

} // namespace sylvite::ir
