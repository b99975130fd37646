"""Compiled pipelines as PyTorch operators, which torch.compile and CUDA graphs can see."""

import keyword
import re
from collections.abc import Callable as Function
from collections.abc import Sequence
from typing import Any

import torch

from sylvite._core import Argument, Callable, Type


def dtype(type: Type) -> torch.dtype:
    """PyTorch's name for a type."""
    found = getattr(torch, str(type), None)
    if not isinstance(found, torch.dtype):
        raise TypeError(f"PyTorch has no {type}.")
    return found


def _schema(inputs: Sequence[Argument], output_count: int) -> str:
    parameters = []
    for index, argument in enumerate(inputs):
        if argument.is_buffer():
            kind = "Tensor"
        else:
            kind = "bool" if argument.type.is_bool() else "float" if argument.type.is_float() else "SymInt"
        # Names that Sylvite made up hold a $.
        is_usable = re.fullmatch(r"[A-Za-z]\w*", argument.name, re.ASCII) and not keyword.iskeyword(argument.name)
        parameters.append(f"{kind} {argument.name if is_usable else f'argument_{index}'}")
    results = "Tensor" if output_count == 1 else f"({', '.join(['Tensor'] * output_count)})"
    return f"({', '.join(parameters)}) -> {results}"


def custom_op(name: str, pipeline: Callable, output_shapes: Function[..., Any]) -> Any:
    """Registers a pipeline as the operator `name`, such as "mine::blur", and returns it.

    The operator takes the pipeline's inputs, and returns its output as a new tensor, or a tuple of them, on the
    device of the first tensor. `output_shapes` takes the same inputs, and returns the output's shape or a list of
    shapes, in PyTorch's order of axes. Under torch.compile its tensors have shapes but no contents.

    The result is that of `torch.library.custom_op`, so `register_autograd` gives it a gradient.
    """
    inputs = [argument for argument in pipeline.arguments() if argument.is_input()]
    outputs = [argument for argument in pipeline.arguments() if argument.is_output()]
    dtypes = [dtype(output.type) for output in outputs]
    first_tensor = next((index for index, argument in enumerate(inputs) if argument.is_buffer()), None)
    if first_tensor is None:
        raise ValueError(f"{name} needs an ImageParam among its inputs, to tell which device its outputs go on.")

    def allocate(*values: Any) -> list[torch.Tensor]:
        shapes = [output_shapes(*values)] if len(outputs) == 1 else output_shapes(*values)
        if len(shapes) != len(outputs):
            raise ValueError(f"{name} has {len(outputs)} outputs, but output_shapes returned {len(shapes)} shapes.")
        device = values[first_tensor].device
        return [torch.empty(shape, dtype=kind, device=device) for shape, kind in zip(shapes, dtypes, strict=True)]

    def describe(*values: Any) -> Any:
        results = allocate(*values)
        return results[0] if len(results) == 1 else tuple(results)

    def run(*values: Any) -> Any:
        results = allocate(*values)
        pipeline(*values, *results)
        return results[0] if len(results) == 1 else tuple(results)

    operator = torch.library.custom_op(name, run, mutates_args=(), schema=_schema(inputs, len(outputs)))
    operator.register_fake(describe)
    return operator
