"""What the extension needs to know of each framework whose arrays lack DLPack's C interface."""

import operator
import sys
from typing import Any

import numpy as np

_CUDA_DEVICES = (2, 13)
_LEGACY_STREAM = 1

# The types that NumPy cannot export, with their DLPack codes.
_ML_DTYPES_CODES = {"bfloat16": 4, "float8_e4m3fn": 10, "float8_e5m2": 12}


class _Memory:
    """Lets NumPy view memory that `owner` keeps alive."""

    def __init__(self, owner: object, interface: dict[str, Any]) -> None:
        self.owner = owner
        self.__array_interface__ = interface


def is_from(array: object, module: str, name: str) -> bool:
    """Imports nothing: an array cannot come from a framework that is not loaded."""
    return isinstance(array, getattr(sys.modules.get(module), name, ()))


def _export_numpy(array: np.ndarray[Any, Any], what: str) -> tuple[object, bool, int]:
    is_read_only = not array.flags.writeable
    code = _ML_DTYPES_CODES.get(array.dtype.name, 0) if array.dtype.isbuiltin != 1 else 0
    if code:
        array = array.view(f"u{array.itemsize}")
    if is_read_only:
        # NumPy before 2.1 exports no read-only array.
        interface = array.__array_interface__
        array = np.asarray(_Memory(array, {**interface, "data": (interface["data"][0], False)}))
    try:
        return array.__dlpack__(), is_read_only, code
    except (BufferError, TypeError) as error:
        raise TypeError(f"{what}, an array of {array.dtype}, cannot be shared. {error}") from None


def alias(array: Any) -> Any:
    """PyTorch's capsule holds the tensor, whose memory `set_` or `data = ...` could then replace and free."""
    return array.detach() if is_from(array, "torch", "Tensor") else array


def torch_functions() -> tuple[Any, ...] | None:
    """What each call on a tensor uses. None while PyTorch is still being imported."""
    torch = sys.modules["torch"]
    try:
        return torch.Tensor, torch.Tensor.is_neg, torch.is_grad_enabled, torch.autograd.graph.increment_version
    except AttributeError:
        return None


def resolved(tensor: Any) -> Any:
    """A copy of a lazily negated tensor, which may be written in or out of inference mode."""
    with sys.modules["torch"].inference_mode(False):
        return tensor.detach().resolve_neg()


def copy_tensor(source: Any, destination: Any) -> None:
    destination.detach().copy_(source.detach())


def export(array: Any, what: str) -> tuple[object, bool, int]:
    """A DLPack capsule, whether it must not be written, and the type code that its integers stand for, or 0."""
    if isinstance(array, np.ndarray):
        return _export_numpy(array, what)
    if not hasattr(array, "__dlpack__") and hasattr(array, "__cuda_array_interface__"):
        interface = array.__cuda_array_interface__
        if interface.get("mask") is not None:
            raise TypeError(f"{what} is a masked array. Pass its data and its mask as two arrays.")
        # The protocol is NumPy's own with a GPU's address, which NumPy passes on without reading it.
        return _export_numpy(np.asarray(_Memory(array, {**interface, "version": 3})), what)
    if not hasattr(array, "__dlpack__"):
        try:
            view = memoryview(array)
        except TypeError:
            raise TypeError(f"{what} must be an array or a Buffer, but is a {type(array).__name__}.") from None
        return _export_numpy(np.asarray(view), what)
    array = alias(array)
    stream = None
    if array.__dlpack_device__()[0] in _CUDA_DEVICES:
        stream = current_stream(array) or _LEGACY_STREAM
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        capsule = array.__dlpack__(stream=stream)
    return capsule, is_from(array, "jax", "Array"), 0


def current_stream(array: Any) -> int | None:
    """The stream on which work for this CUDA array is now queued, if its framework says."""
    if is_from(array, "cupy", "ndarray"):
        with array.device:
            return int(sys.modules["cupy"].cuda.get_current_stream().ptr)
    if is_from(array, "torch", "Tensor"):
        return int(sys.modules["torch"].cuda.current_stream(array.device).cuda_stream)
    return None


def cuda_stream(array: Any) -> int:
    """The stream that an array's `__cuda_array_interface__` says to wait for, or 0."""
    return int(array.__cuda_array_interface__.get("stream") or 0)


def _layout(buffer: Any, itemsize: int) -> dict[str, Any]:
    axes = [buffer.dim(d) for d in reversed(range(buffer.dimensions()))]
    return {
        "version": 3,
        "shape": tuple(axis.extent() for axis in axes),
        "strides": tuple(axis.stride() * itemsize for axis in axes),
    }


def cuda_interface(buffer: Any, address: int, is_read_only: bool) -> dict[str, Any]:
    """The `__cuda_array_interface__` of a Buffer that no stream is writing."""
    name = str(buffer.type())
    if not hasattr(np, name) and name != "bool":
        raise AttributeError(f"__cuda_array_interface__ has no {name}. Use __dlpack__.")
    element = np.dtype(name)
    data = (address if buffer.number_of_elements() else 0, is_read_only)
    return {**_layout(buffer, element.itemsize), "data": data, "typestr": element.str, "stream": None}


def stream_handle(stream: Any) -> int:
    """The CUstream of a stream object, or of its handle."""
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not hasattr(handle, "__index__") or handle < 0:
        raise TypeError(f"A stream must be a framework's stream object or a CUstream as an int, not {stream!r}.")
    return operator.index(handle)


def to_numpy(
    buffer: Any, exposure: object, address: int, is_read_only: bool, dtype: Any, copy: bool | None
) -> np.ndarray[Any, Any]:
    """A view of a Buffer's host memory, unless `dtype` or `copy` asks for a copy.

    While `exposure` lives, calls keep that memory current.
    """
    name = str(buffer.type())
    if name in _ML_DTYPES_CODES:
        try:
            import ml_dtypes  # noqa: F401
        except ImportError:
            raise TypeError(f"NumPy has no {name} of its own. Install ml_dtypes, or cast to float32.") from None
    element = np.dtype("uint64" if buffer.type().is_handle() else name)
    interface = {
        **_layout(buffer, element.itemsize),
        "data": (address, is_read_only),
        "typestr": f"<u{element.itemsize}",
    }
    view = np.asarray(_Memory((buffer, exposure), interface)).view(element)
    wanted = element if dtype is None else np.dtype(dtype)
    if copy is False and wanted != element:
        raise ValueError(f"A Buffer of {name} cannot be an array of {wanted} without a copy.")
    return view.astype(wanted, copy=bool(copy))


def all_equal(buffer: Any, value: float) -> bool:
    return bool((np.asarray(buffer) == value).all())
