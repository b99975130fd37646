#include "lower/module.h"

namespace sylvite::ir {

Layout layout_of(const BufferArgument &buffer) {
  Layout layout;
  layout.alignment = buffer.alignment;
  for (const BufferArgument::Dimension &dimension : buffer.shape) {
    layout.dimensions.push_back({dimension.extent, dimension.stride});
  }
  return layout;
}

} // namespace sylvite::ir
