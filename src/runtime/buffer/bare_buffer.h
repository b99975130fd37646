// Coherence for a C descriptor that no Runtime::Buffer made. Its flags say which side is newer.
#pragma once

#include "runtime/call/call.h"

namespace sylvite::runtime::bare {

/// Bring one side up to date for a sylvite_rt_read, _overwrite or _read_write.
void use_on_host(Call &call, sylvite_buffer_t &buffer, const char *name, int access);
uint64_t use_on_device(Call &call, sylvite_buffer_t &buffer, const char *name, int access);

void allocate_device(Call &call, sylvite_buffer_t &buffer, const char *name);
void free_device(sylvite_buffer_t &buffer);

/// The context in which the runtime allocated the buffer's device memory. Null if it has none, or the user's.
/// It may have been destroyed.
DeviceContext *owning_context(const sylvite_buffer_t &buffer);

} // namespace sylvite::runtime::bare
