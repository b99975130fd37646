#include "gpu/constants/known_buffers.h"

#include <cstring>

#include "sylvite/placement.h"
#include "sylvite/runtime/abi.h"

namespace sylvite::ir {

namespace {

bool have_one_span(const sylvite_buffer_t &a, const sylvite_buffer_t &b) {
  return a.size_in_bytes() == b.size_in_bytes() && a.type == b.type && a.begin_offset() == b.begin_offset();
}

} // namespace

bool are_one_buffer(const sylvite_buffer_t &a, const sylvite_buffer_t &b) {
  return have_one_span(a, b) && a.host == b.host && (a.host != nullptr || a.device == b.device);
}

bool have_equal_contents(const sylvite_buffer_t &a, const sylvite_buffer_t &b) {
  // The bytes between a sparse buffer's elements are not its own.
  auto is_readable = [](const sylvite_buffer_t &buffer) {
    return buffer.host != nullptr && buffer.size_in_bytes() == buffer.number_of_elements() * buffer.type.bytes() &&
           sylvite_copy_to_host(nullptr, const_cast<sylvite_buffer_t *>(&buffer)) == 0;
  };
  return have_one_span(a, b) && a.size_in_bytes() <= constant_bank_bytes && is_readable(a) && is_readable(b) &&
         std::memcmp(a.begin(), b.begin(), a.size_in_bytes()) == 0;
}

} // namespace sylvite::ir
