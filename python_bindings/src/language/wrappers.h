// Methods that Funcs and ImageParams bind alike.
#pragma once

#include "bindings.h"

namespace sylvite::python {

/// For a method that returns its object.
template <class Class, class... Args>
auto chained(Class &(Class::*method)(Args...)) {
  return [method](nb::pointer_and_handle<Class> self, Args... args) {
    (self.p->*method)(args...);
    return nb::borrow<Self>(self.h);
  };
}

template <class Producer>
void add_wrappers(nb::handle type) {
  add_method(type, "in_", "A copy stage with a schedule of its own, which the consumers read instead.",
             [](const Producer &self) { return self.in(); });
  add_method(
      type, "in_", "The same for one consumer.",
      [](const Producer &self, const Func &consumer) { return self.in(consumer); }, "consumer"_a);
  add_method(
      type, "in_", "The same for these consumers.",
      [](const Producer &self, const std::vector<Func> &consumers) { return self.in(consumers); }, "consumers"_a);
}

} // namespace sylvite::python
