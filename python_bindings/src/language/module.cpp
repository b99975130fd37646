// sylvite._core: the module itself, and its exceptions.
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

#include "bindings.h"
#include "ir/interrupt.h"

namespace sylvite::python {
namespace {

template <class Exception>
nb::handle bind_error(nb::module_ &module, const char *name, nb::handle base, const char *doc) {
  PyObject *type = PyErr_NewExceptionWithDoc((std::string("sylvite._core.") + name).c_str(), doc, base.ptr(), nullptr);
  module.attr(name) = nb::handle(type);
  const auto translate = [](const std::exception_ptr &thrown, void *python_type) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Exception &error) {
      // A message may quote bytes of a file.
      const auto text = nb::steal(PyUnicode_DecodeUTF8(error.what(), std::strlen(error.what()), "replace"));
      const nb::object message = nb::module_::import_("sylvite._spelling").attr("in_python")(text);
      const nb::object exception = nb::handle(static_cast<PyObject *>(python_type))(message);
      if constexpr (std::is_same_v<Exception, RuntimeError>) {
        exception.attr("code") = error.code();
      }
      PyErr_SetObject(exception.type().ptr(), exception.ptr());
    }
  };
  nb::register_exception_translator(translate, type);
  return type;
}

/// Runs Python's signal handlers, which only the main thread does. What one raises stays set until the call returns.
bool has_signal_raised() {
  if (syscall(SYS_gettid) != getpid()) {
    return false;
  }
  const HeldGil gil;
  return PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0;
}

} // namespace

void bind_errors(nb::module_ &module) {
  ir::set_interrupt_poll(has_signal_raised);
  nb::register_exception_translator([](const std::exception_ptr &thrown, void * /*unused*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const ir::Interrupted &) {
      if (PyErr_Occurred() == nullptr) {
        PyErr_SetNone(PyExc_KeyboardInterrupt);
      }
    }
  });
  // Those that are registered later are tried first.
  const nb::handle base = bind_error<Error>(module, "Error", PyExc_RuntimeError, "The base of Sylvite's exceptions.");
  bind_error<CompileError>(module, "CompileError", base, "The algorithm or its schedule is invalid.");
  bind_error<InternalError>(module, "InternalError", base, "A bug in Sylvite itself.");
  bind_error<RuntimeError>(module, "RuntimeError", base, "A call failed. `code` is the C error code.").attr("code") =
      -1;
}

} // namespace sylvite::python

NB_MODULE(_core, module) {
  using namespace sylvite::python;
  // Python does not promise to free the Funcs that a program still holds when it exits.
  nb::set_leak_warnings(false);
  module.doc() = "The compiled part of Sylvite. Import sylvite, which has all of it.";
  module.attr("__version__") = SYLVITE_VERSION;
  prepare_for_exit();
  bind_errors(module);
  bind_enums(module);
  bind_expr(module);
  bind_functions(module);
  bind_target(module);
  bind_buffer(module);
  bind_params(module);
  bind_func(module);
  bind_directives(module);
  bind_options(module);
  bind_report(module);
  bind_pipeline(module);
  bind_autoschedule(module);
  bind_callable(module);
  bind_derivatives(module);
  bind_tracing(module);
}
