// Finds a lowered pipeline's tables: the inputs and Funcs that a kernel reads without writing them.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

struct Table {
  ArrayRef array;
  /// Which of the linked pipelines it belongs to.
  size_t module = 0;
  std::string pipeline;
  /// Its name in a profile.
  std::string key;
  TableRequest request;
  const sylvite_buffer_t *known = nullptr;

  /// The most that it spans, if that is known before the call.
  std::optional<int64_t> bytes;
  int alignment = 1;
  /// Whether its first element is sure to be its lowest byte, as it is unless a stride is negative.
  bool starts_at_origin = true;
  /// A stage in which the threads of a warp may read different elements, if there is one.
  std::string divergent_stage;
  /// Why kernels cannot read it from the bank, if they cannot.
  std::string obstacle;
};

/// Inputs in the order in which the definitions mention them, then Funcs in the order in which they are allocated.
/// Warns of a request for Constant that no kernel reads.
std::vector<Table> find_tables(Module &module);

} // namespace sylvite::ir
