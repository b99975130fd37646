// Lets the program around the compiler end a long job early, as Python does on Ctrl-C.
#pragma once

namespace sylvite::ir {

/// No Error, so that code which tries one schedule after another does not take it for a refusal.
struct Interrupted {};

/// While a thread waits for a compile, it calls `poll` every few hundredths of a second. True ends the compile.
void set_interrupt_poll(bool (*poll)());

/// Whether the compile that this thread runs has been told to end. It costs one load.
bool is_interrupted();

/// Throws Interrupted if so. Outside a compile it asks the poll itself, so call it in any other long loop.
void check_interrupt();

} // namespace sylvite::ir
