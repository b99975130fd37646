// Which device the tests run on. A GPU test is written once: it runs on the real GPU where there is one, and on the
// simulator otherwise. The few that need machine code or gigabytes go in a suite whose name starts with "Hardware".
// Those are skipped on the simulator, and carry CTest's label `hardware`.
#pragma once

namespace sylvite::test {

bool on_simulator();

// Sets SYLVITE_DEVICE=sim if that variable is unset and the machine has no GPU. main() calls this first.
void choose_device();

} // namespace sylvite::test
