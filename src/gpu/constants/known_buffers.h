// All that the compiler asks about two buffers that it knows before the call. The compile cache asks the same.
#pragma once

struct sylvite_buffer_t;

namespace sylvite::ir {

bool are_one_buffer(const sylvite_buffer_t &a, const sylvite_buffer_t &b);
/// False for any that the constant bank could not hold. It may copy them to the host.
bool have_equal_contents(const sylvite_buffer_t &a, const sylvite_buffer_t &b);

} // namespace sylvite::ir
