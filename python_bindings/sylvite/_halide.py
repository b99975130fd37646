"""What serves only programs that were written for Halide: a few functions, and its names for keyword arguments."""

import functools
import os
from collections.abc import Callable as Function
from typing import Any, NoReturn, TypeVar

from sylvite import _core
from sylvite._core import DeviceAPI, Target, TargetFeature, TargetProcessorTune

_T = TypeVar("_T")

_OUTPUT_KEYWORDS = {"fn_name": "function_name", "filename_prefix": "prefix", "fmt": "format"}
_LEVEL_KEYWORDS = {"f": "consumer", "rvar": "var", "loop_level": "level"}

# Halide's keywords and Sylvite's, for the methods that are named with each.
_KEYWORDS: list[tuple[list[Any], str, dict[str, str]]] = [
    (
        [_core.BoundaryConditions],
        "constant_exterior repeat_edge repeat_image mirror_image mirror_interior",
        {"f": "source", "exterior": "value"},
    ),
    (
        [_core.Func, _core.Pipeline],
        "compile_to compile_to_module compile_to_object compile_to_header compile_to_assembly compile_to_file "
        "compile_to_static_library compile_to_multitarget_static_library compile_to_lowered_stmt "
        "compile_to_conceptual_stmt",
        _OUTPUT_KEYWORDS,
    ),
    ([_core.Func, _core.Pipeline], "realize infer_input_bounds", {"dst": "sizes"}),
    ([_core.Func], "compute_at store_at hoist_storage", _LEVEL_KEYWORDS),
    ([_core.Func, _core.ImageParam], "in_", {"f": "consumer", "fs": "consumers"}),
    ([_core.Func], "clone_in", {"f": "consumer", "fs": "consumers"}),
    ([_core.Func], "update update_args update_value update_values rvars", {"idx": "index"}),
    ([_core.Func, _core.OutputImageParam], "store_in", {"memory_type": "memory"}),
    ([_core.Func], "align_storage fold_storage", {"dim": "var", "alignment": "elements"}),
    (
        [_core.Func],
        "define_extern copy_to_device",
        {"params": "arguments", "type": "types", "dimensionality": "dimensions", "device_api": "device"},
    ),
    (
        [_core.Func, _core.Stage],
        "gpu gpu_blocks gpu_threads gpu_lanes gpu_single_thread gpu_tile",
        {"device_api": "device"},
    ),
    ([_core.Dimension], "set_min set_extent set_stride", dict.fromkeys(["min", "extent", "stride"], "value")),
    ([_core.Buffer], "set_host_dirty set_device_dirty", {"dirty": "value"}),
    (
        [_core.Buffer],
        "crop cropped embed embedded slice sliced translate translated transpose transposed",
        {"rect": "bounds", "pos": "position", "dx": "delta", "d1": "first", "d2": "second"},
    ),
]


def _renaming(function: Function[..., Any], names: dict[str, str]) -> Function[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if keywords:
            keywords = {names.get(name, name): value for name, value in keywords.items()}
        return function(*arguments, **keywords)

    return call


def _refuse_hexagon(*_: object) -> NoReturn:
    """Unsupported: Sylvite compiles for the CPU and for NVIDIA GPUs."""
    raise _core.CompileError("hexagon() is unsupported. Sylvite compiles for the CPU and for NVIDIA GPUs.")


def add_halide_names() -> None:
    """Gives the classes of the extension module Halide's keywords, and its other names for their members."""
    if "NB_STUBGEN" in os.environ:  # The stubs are written from the methods themselves, which have signatures.
        return
    tunes = {f"Tune{name.removeprefix('Processor')}": tune for name, tune in TargetProcessorTune.__members__.items()}
    others: dict[Any, dict[str, Any]] = {
        TargetProcessorTune: tunes,
        _core.TargetOS: {"wasmrt": _core.TargetOS.WebAssemblyRuntime},
        DeviceAPI: {"None": DeviceAPI.None_},
        _core.Derivative: {"__getitem__": lambda self, key: self(*key) if isinstance(key, tuple) else self(key)},
        _core.Func: {"hexagon": _refuse_hexagon},
        _core.Stage: {"hexagon": _refuse_hexagon},
    }
    for owner, members in others.items():
        for name, member in members.items():
            setattr(owner, name, member)
    for classes, methods, names in _KEYWORDS:
        for owner in classes:
            for method in methods.split():
                setattr(owner, method, _renaming(getattr(owner, method), names))


def ExternFuncArgument(argument: _T) -> _T:
    """The argument itself, which define_extern takes as it is."""
    return argument


def VarOrRVar(loop: _T) -> _T:
    """The Var or the RVar itself, which directives take as it is."""
    return loop


def target_feature_for_device_api(device: DeviceAPI) -> TargetFeature:
    """The feature that a target needs for loops on this device; FeatureEnd if it needs none."""
    name = "HVX" if device == DeviceAPI.Hexagon else device.name
    return TargetFeature.__members__.get(name, TargetFeature.FeatureEnd)


def host_supports_target_device(target: Target) -> bool:
    """Whether Sylvite compiles for this target, and the GPU that it asks for, if any, is there."""
    if not target.supported() or not target.has_gpu_feature():
        return target.supported()
    try:
        return _core.get_device_info().compute_capability >= target.get_cuda_capability_lower_bound()
    except _core.RuntimeError:
        return False
