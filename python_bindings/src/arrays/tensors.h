// PyTorch's rules for code that touches a tensor's memory, which DLPack does not carry.
#pragma once

#include "arrays/origin.h"

namespace sylvite::python {

/// Whether it is a tensor whose memory holds the negatives of its values, such as `z.conj().imag`.
bool is_lazily_negated(nb::handle array);

/// Call before the array is read. Brings the copy that stands for a lazily negated tensor up to date.
void before_reading(const Origin &origin);
/// Call before the array is written. Raises a tensor's version, so that a backward pass that saved it fails and gives
/// no wrong gradient. Refuses a tensor whose history autograd would still go by.
void before_writing(const Origin &origin, const std::string &name);
/// Call after the array was written. Takes the values in that copy back to the lazily negated tensor.
void after_writing(const Origin &origin);
void after_writing(const Buffer<> &buffer);

} // namespace sylvite::python
