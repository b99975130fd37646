// The parts of the extension module, in the order in which they are bound, and what they share.
#pragma once

#include "arrays/gil.h"
#include "casters.h"

#include <sstream>

namespace sylvite::python {

using namespace nb::literals;

void bind_errors(nb::module_ &module);
void bind_enums(nb::module_ &module);
void bind_expr(nb::module_ &module);
void bind_functions(nb::module_ &module);
void bind_target(nb::module_ &module);
void bind_buffer(nb::module_ &module);
void bind_params(nb::module_ &module);
void bind_func(nb::module_ &module);
void bind_directives(nb::module_ &module);
void bind_options(nb::module_ &module);
void bind_report(nb::module_ &module);
void bind_pipeline(nb::module_ &module);
void bind_autoschedule(nb::module_ &module);
void bind_callable(nb::module_ &module);
void bind_derivatives(nb::module_ &module);
void bind_tracing(nb::module_ &module);

/// Gives a class whose objects stand for Exprs the operators of one.
void add_operators(nb::handle type);

/// Python would otherwise iterate over anything with `[]` until it raised IndexError.
inline void forbid_iteration(nb::handle type) {
  type.attr("__iter__") = nb::none();
}

/// Unlike `def`, these serve any class, and instantiate nanobind once for each signature, whatever the docstring.
template <class Function, class... Extra>
void add_method(nb::handle type, const char *name, const char *doc, Function function, const Extra &...extra) {
  nb::cpp_function_def(std::move(function), nb::scope(type), nb::name(name), nb::is_method(), doc, extra...);
}
template <class Function, class... Extra>
void add_function(nb::handle scope, const char *name, const char *doc, Function function, const Extra &...extra) {
  nb::cpp_function_def(std::move(function), nb::scope(scope), nb::name(name), doc, extra...);
}

/// For whatever may compile or wait. Arguments are converted before it takes effect.
using WithoutGil = nb::call_guard<ReleasedGil>;

template <class T>
std::string to_text(const T &value) {
  std::ostringstream stream;
  stream << value;
  return stream.str();
}

} // namespace sylvite::python
