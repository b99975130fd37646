#include "arrays/tensors.h"

#include "arrays/dlpack.h"

namespace sylvite::python {
namespace {

/// Looked up once, since every call uses them.
struct Torch {
  nb::handle tensor_class, is_neg, is_grad_enabled, increment_version, grad_fn;
};

/// Null unless the array is a tensor. Imports nothing: there are no tensors before PyTorch is loaded.
const Torch *torch_for(nb::handle array) {
  static Torch torch;
  static const nb::handle module_name = nb::str("torch").release();
  if (!array.is_valid()) {
    return nullptr;
  }
  if (!torch.tensor_class.is_valid()) {
    if (!PyDict_GetItem(PyImport_GetModuleDict(), module_name.ptr())) {
      return nullptr;
    }
    const nb::object found = array_helper("torch_functions")();
    if (found.is_none()) {
      return nullptr;
    }
    const auto item = [&](int index) { return nb::object(found[index]).release(); };
    torch = {item(0), item(1), item(2), item(3), nb::str("grad_fn").release()};
  }
  return PyObject_TypeCheck(array.ptr(), reinterpret_cast<PyTypeObject *>(torch.tensor_class.ptr())) ? &torch : nullptr;
}

} // namespace

bool is_lazily_negated(nb::handle array) {
  const Torch *torch = torch_for(array);
  return torch && torch->is_neg(array).is(Py_True);
}

void before_reading(const Origin &origin) {
  if (origin.negated.is_valid()) {
    array_helper("copy_tensor")(origin.negated, origin.array);
  }
}

void before_writing(const Origin &origin, const std::string &name) {
  const nb::handle tensor = origin.negated.is_valid() ? origin.negated : origin.array;
  const Torch *torch = torch_for(tensor);
  if (!torch) {
    return;
  }
  if (!nb::getattr(tensor, torch->grad_fn).is_none() && torch->is_grad_enabled().is(Py_True)) {
    throw RuntimeError(name + " would be overwritten, but autograd has recorded how that tensor was computed, so its " +
                           "gradient would be wrong. Write to a new tensor, or use sylvite.torch.custom_op.",
                       sylvite_error_code_bad_type);
  }
  torch->increment_version(tensor);
}

void after_writing(const Origin &origin) {
  if (origin.negated.is_valid()) {
    array_helper("copy_tensor")(origin.array, origin.negated);
  }
}

void after_writing(const Buffer<> &buffer) {
  if (const std::shared_ptr<const Origin> origin = origin_of(buffer)) {
    after_writing(*origin);
  }
}

} // namespace sylvite::python
