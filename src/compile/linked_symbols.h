// What can be learned of the user's device code before it is linked.
#pragma once

#include <set>

#include "codegen/codegen.h"

namespace sylvite::ir {

struct LinkedSymbols {
  /// In the order in which they take their places in the bank.
  std::vector<LinkedConstant> constants;
  /// Those of PTX and cubins.
  std::set<std::string> functions;
  /// Fatbins, objects and libraries, of which only the driver's linker can say what they hold.
  std::vector<std::string> opaque_inputs;
};

LinkedSymbols scan_linked_code(const std::vector<DeviceCode> &linked);

/// Has the driver link `code`, which must hold no tables, and returns the size of the constant bank that results.
int64_t constant_bytes_when_linked(const Code &code, const std::vector<DeviceCode> &linked);

} // namespace sylvite::ir
