"""Reading an array's shape and making new arrays of its kind, for each framework."""

import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sylvite._arrays import is_from
from sylvite._core import BFloat, Bool, Buffer, Float, Float8E4M3, Float8E5M2, Int, Type, UInt

ON_HOST = -1
_DLPACK_CUDA = 2
_TYPES = {
    str(type): type
    for type in [
        Bool(),
        BFloat(16),
        Float8E4M3(),
        Float8E5M2(),
        *map(Float, (16, 32, 64)),
        *map(Int, (8, 16, 32, 64)),
        *map(UInt, (8, 16, 32, 64)),
    ]
}


def type_named(name: str, what: str) -> Type:
    """Takes the name that Sylvite, NumPy or PyTorch gives a type."""
    try:
        return _TYPES[name.removeprefix("torch.")]
    except KeyError:
        raise TypeError(f"{what} has elements of {name}, which Sylvite lacks. It has {', '.join(_TYPES)}.") from None


def _numpy_type(type: Type) -> np.dtype[Any]:
    if not hasattr(np, str(type)) and not type.is_bool():
        try:
            import ml_dtypes  # noqa: F401
        except ImportError:
            raise TypeError(f"NumPy has no {type} of its own. Install ml_dtypes, or cast to float32.") from None
    return np.dtype(str(type))


class View(NamedTuple):
    """What a compile needs to know of an array."""

    framework: "Framework"
    type: str
    shape: tuple[int, ...]
    # In elements.
    strides: tuple[int, ...]
    device: int

    def unit_dimension(self) -> int | None:
        """The dimension whose stride is 1, if there is one."""
        if 0 in self.shape or self.is_dense():
            return 0
        return next((d for d, stride in enumerate(reversed(self.strides)) if stride == 1), None)

    def is_dense(self) -> bool:
        expected = 1
        for extent, stride in zip(reversed(self.shape), reversed(self.strides), strict=True):
            if extent != 1 and stride != expected:
                return False
            expected *= extent
        return True

    def span(self) -> int:
        """The elements from its lowest to its highest."""
        return 1 + sum(abs(stride) * (extent - 1) for extent, stride in zip(self.shape, self.strides, strict=True))


class Framework:
    """Serves any array that a Buffer can share. The results are Buffers."""

    can_copy = False
    # Whether `finish` has nothing to do.
    fills_its_own = True

    def view(self, array: Any, name: str) -> View:
        buffer = array if isinstance(array, Buffer) else Buffer(array, name)
        axes = [buffer.dim(d) for d in reversed(range(buffer.dimensions()))]
        kind, device = buffer.__dlpack_device__()
        shape, strides = tuple(axis.extent() for axis in axes), tuple(axis.stride() for axis in axes)
        return View(self, str(buffer.type()), shape, strides, device if kind == _DLPACK_CUDA else ON_HOST)

    def allocator(self, shape: tuple[int, ...], type: Type, device: int) -> Callable[[], Any]:
        if device == ON_HOST:
            return functools.partial(Buffer, type, shape[::-1])
        return functools.partial(Buffer.make_on_device, type, shape[::-1], device)

    def finish(self, result: Any) -> Any:
        """Takes what an allocator made, once it has been filled."""
        return result

    def dense_copy(self, array: Any) -> Any:
        raise TypeError(
            f"This call needs a dense copy of a {type(array).__name__}, which Sylvite cannot make. Pass one."
        )


class _NumPy(Framework):
    can_copy = True

    def view(self, array: Any, name: str) -> View:
        strides = tuple(stride // max(array.itemsize, 1) for stride in array.strides)
        return View(self, array.dtype.name, array.shape, strides, ON_HOST)

    def allocator(self, shape: tuple[int, ...], type: Type, device: int) -> Callable[[], Any]:
        return functools.partial(np.empty, shape, _numpy_type(type))

    def dense_copy(self, array: Any) -> Any:
        return array.copy(order="C")


class _CuPy(_NumPy):
    def view(self, array: Any, name: str) -> View:
        return super().view(array, name)._replace(device=array.device.id)

    def allocator(self, shape: tuple[int, ...], type: Type, device: int) -> Callable[[], Any]:
        cupy, element = sys.modules["cupy"], _numpy_type(type)

        def allocate() -> Any:
            with cupy.cuda.Device(device):
                return cupy.empty(shape, element)

        return allocate


class _Jax(Framework):
    """Its arrays cannot be written, so it takes over a Buffer."""

    fills_its_own = False

    def finish(self, result: Any) -> Any:
        return sys.modules["jax"].numpy.from_dlpack(result)


class _Torch(Framework):
    can_copy = True

    def view(self, array: Any, name: str) -> View:
        if array.device.type not in ("cpu", "cuda") or array.layout != sys.modules["torch"].strided:
            raise TypeError(
                f"{name} is a {array.layout} tensor on {array.device}, but must be dense, on a CPU or a GPU."
            )
        return View(self, str(array.dtype), tuple(array.shape), array.stride(), array.get_device())

    def allocator(self, shape: tuple[int, ...], type: Type, device: int) -> Callable[[], Any]:
        torch = sys.modules["torch"]
        place = torch.device("cpu") if device == ON_HOST else torch.device("cuda", device)
        return functools.partial(torch.empty, shape, dtype=getattr(torch, str(type)), device=place)

    def dense_copy(self, array: Any) -> Any:
        return array.detach().clone(memory_format=sys.modules["torch"].contiguous_format)


_KNOWN = [
    ("torch", "Tensor", _Torch()),
    ("numpy", "ndarray", _NumPy()),
    ("cupy", "ndarray", _CuPy()),
    ("jax", "Array", _Jax()),
]
_OTHER = Framework()


def framework_of(value: object) -> Framework | None:
    """None unless the value is an array."""
    for module, name, framework in _KNOWN:
        if is_from(value, module, name):
            return framework
    is_array = (
        isinstance(value, memoryview) or hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__")
    )
    return _OTHER if is_array and not isinstance(value, type) else None
