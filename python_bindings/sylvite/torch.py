"""Compiled pipelines as PyTorch operators, which torch.compile and CUDA graphs can see."""

import keyword
import re
from collections.abc import Callable as Function
from collections.abc import Sequence
from typing import Any

import torch

from sylvite._core import Argument, Callable, Type
from sylvite._core import RuntimeError as CallError
from sylvite._plans import LAYOUT_ERRORS


def dtype(type: Type) -> torch.dtype:
    """PyTorch's name for a type."""
    found = getattr(torch, str(type), None)
    if not isinstance(found, torch.dtype):
        raise TypeError(f"PyTorch has no {type}.")
    return found


def _schema(arguments: Sequence[Argument], output_count: int) -> tuple[str, list[str]]:
    """The operator's signature, and the names in it of the tensors that it changes."""
    parameters, changed = [], []
    for index, argument in enumerate(arguments):
        # Names that Sylvite made up hold a $, and those of a tuple's elements a dot.
        is_usable = re.fullmatch(r"[A-Za-z]\w*", argument.name, re.ASCII) and not keyword.iskeyword(argument.name)
        is_unique = [other.name for other in arguments].count(argument.name) == 1
        name = argument.name if is_usable and is_unique else f"argument_{index}"
        if argument.is_output():
            kind = f"Tensor(a{index}!)"
            changed.append(name)
        elif argument.is_buffer():
            kind = "Tensor"
        else:
            kind = "bool" if argument.type.is_bool() else "float" if argument.type.is_float() else "SymInt"
        parameters.append(f"{kind} {name}")
    results = "Tensor" if output_count == 1 else f"({', '.join(['Tensor'] * output_count)})"
    return f"({', '.join(parameters)}) -> {results}", changed


def _call_in_any_layout(pipeline: Callable, inputs: Sequence[Any], outputs: Sequence[torch.Tensor]) -> None:
    """PyTorch gives an operator any layout: the gradient of a sum, for one, has strides of 0."""
    try:
        pipeline(*inputs, *outputs)
        return
    except CallError as error:
        if error.code not in LAYOUT_ERRORS:
            raise

    def dense(value: Any) -> Any:
        # A view that starts inside its storage may be misaligned.
        if isinstance(value, torch.Tensor) and (not value.is_contiguous() or value.storage_offset() != 0):
            return value.clone(memory_format=torch.contiguous_format)
        return value

    dense_outputs = [dense(output) for output in outputs]
    pipeline(*map(dense, inputs), *dense_outputs)
    for output, written in zip(outputs, dense_outputs, strict=True):
        if written is not output:
            output.copy_(written)


def custom_op(name: str, pipeline: Callable, output_shapes: Function[..., Any] | None = None) -> Any:
    """Registers a pipeline as the operator `name`, such as "mine::blur", and returns it.

    The operator takes the pipeline's inputs, and then any outputs that the pipeline updates in place, because their
    first definitions have `undef`. It returns the other outputs as a new tensor, or a tuple of them, on the device of
    the first tensor. `output_shapes` takes the operator's arguments, and returns the new output's shape or a list of
    shapes, in PyTorch's order of axes. Under torch.compile its tensors have shapes but no contents.

    The result is that of `torch.library.custom_op`, so `register_autograd` gives it a gradient.
    """
    inputs = [argument for argument in pipeline.arguments() if argument.is_input()]
    outputs = pipeline.arguments()[len(inputs) :]
    in_place = pipeline.updates_in_place()
    arguments = inputs + [output for output, is_passed in zip(outputs, in_place, strict=True) if is_passed]
    dtypes = [dtype(output.type) for output, is_passed in zip(outputs, in_place, strict=True) if not is_passed]
    first_tensor = next((index for index, argument in enumerate(arguments) if argument.is_buffer()), None)
    if first_tensor is None:
        raise ValueError(f"{name} needs an ImageParam among its inputs, to tell which device its outputs go on.")
    if dtypes and output_shapes is None:
        raise ValueError(f"{name} returns new tensors, so it needs output_shapes.")

    def allocate(*values: Any) -> list[torch.Tensor]:
        if not dtypes or output_shapes is None:
            return []
        shapes = [output_shapes(*values)] if len(dtypes) == 1 else output_shapes(*values)
        if len(shapes) != len(dtypes):
            raise ValueError(f"{name} has {len(dtypes)} outputs, but output_shapes returned {len(shapes)} shapes.")
        device = values[first_tensor].device
        return [torch.empty(shape, dtype=kind, device=device) for shape, kind in zip(shapes, dtypes, strict=True)]

    def returned(results: list[torch.Tensor]) -> Any:
        return results[0] if len(results) == 1 else tuple(results) or None

    def run(*values: Any) -> Any:
        results = allocate(*values)
        passed, new = iter(values[len(inputs) :]), iter(results)
        _call_in_any_layout(pipeline, values[: len(inputs)], [next(passed if flag else new) for flag in in_place])
        return returned(results)

    schema, changed = _schema(arguments, len(dtypes))
    operator = torch.library.custom_op(name, run, mutates_args=changed, schema=schema)
    operator.register_fake(lambda *values: returned(allocate(*values)))
    return operator
