"""Decorated functions as registered operators, for whatever traces or intercepts those, as torch.compile and export do.

Importing this loads much of PyTorch's compiler, which takes seconds, so a plain call does without it.
"""

import hashlib
import math
import re
import threading
from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.fx.experimental.symbolic_shapes import guard_scalar

from sylvite._autograd import (
    as_tuple,
    find_gradients,
    finish_assignments,
    gradients_by_hand,
    is_transformed,
    prepare_context,
    save_arguments,
    saved_arguments,
    spread,
    with_copies,
)
from sylvite._dispatch import Dispatcher, dispatchers
from sylvite._plans import result_shapes
from sylvite._tracing import Kind, Signature, static_kind


class SylviteTransformable(torch.autograd.Function):  # type: ignore[misc]
    """The same in the form that torch.func takes, whose every call costs more."""

    generate_vmap_rule = True

    @staticmethod
    def forward(operator: "_Operator", *arguments: Any) -> Any:
        return operator.forward(*operator.passed(arguments))

    @staticmethod
    def setup_context(context: Any, inputs: Sequence[Any], output: Any) -> None:
        prepare_context(context, inputs[0].dispatcher, inputs[0].signature, inputs[1:])

    @staticmethod
    def backward(context: Any, *gradients: Any) -> Any:
        return None, *find_gradients(context, gradients, context.needs_input_grad[1:])


def _describe(dispatcher: Dispatcher, arguments: Sequence[Any], has_gradient: bool) -> tuple[Any, ...]:
    """The arguments of `_operator`, from tensors and numbers that may be symbolic.

    Static values stand apart, since torch.compile can pass an object only as an argument of its own.
    """
    kinds: list[Kind] = []
    statics = []
    is_on_gpu = False
    for position, value in enumerate(arguments):
        is_number = isinstance(value, (int, float, torch.SymInt, torch.SymFloat)) and not isinstance(value, bool)
        if isinstance(value, torch.Tensor):
            kinds.append(("array", str(value.dtype), value.dim()))
            is_on_gpu = is_on_gpu or value.is_cuda
        elif is_number and position not in dispatcher.static:
            kinds.append(("int",) if isinstance(value, (int, torch.SymInt)) else ("float",))
        else:
            kinds.append(("static",))
            statics.append(guard_scalar(value) if is_number else value)
    return (tuple(kinds), dispatcher.token, is_on_gpu, has_gradient, *statics)


class _Operator:
    """A function for one signature as a registered operator, with a second one for its gradients."""

    def __init__(self, dispatcher: Dispatcher, signature: Signature) -> None:
        self.dispatcher, self.signature, self.trace = dispatcher, signature, dispatcher.trace(signature)
        self.changed = self.trace.changed if signature.is_in_place else ()
        self.positions = [position for position, kind in enumerate(signature.kinds) if kind[0] != "static"]
        self.count = len(self.trace.results) - len(self.changed)
        self.names = dispatcher.names(len(signature.kinds))
        self.name = self._unused_name()
        results = "Tensor" if self.count == 1 else f"({', '.join(['Tensor'] * self.count)})"
        parameters = [self._parameter(position) for position in self.positions]
        definition = torch.library.custom_op(
            f"sylvite::{self.name}",
            self._run,
            mutates_args=[self._parameter_name(position) for position in self.changed],
            schema=f"({', '.join(self._with_defaults(parameters))}) -> {results}",
        )
        definition.register_fake(self._allocate)
        self.forward = getattr(torch.ops.sylvite, self.name).default
        if not self.changed:
            # Registered now, since a graph from PyTorch's own cache calls it with no tracing first.
            self.backward = torch.library.custom_op(
                f"sylvite::{self.name}_backward",
                self._run_backward,
                mutates_args=(),
                schema=f"({', '.join(['bool[] needs_', 'Tensor?[] gradients_', *parameters])}) -> Tensor[]",
            )
            self.backward.register_fake(self._allocate_backward)
            definition.register_autograd(self._differentiate, setup_context=self._set_up)

    def _unused_name(self) -> str:
        """The same in every process, so that an exported program can find it, and different if its shapes are."""
        digest = hashlib.sha256(repr((self.signature, self.trace.results)).encode()).hexdigest()[:8]
        stem = name = (
            f"{re.sub(r'[^A-Za-z0-9_]|^(?=[0-9])', '_', self.dispatcher.name).lstrip('_') or 'function'}_{digest}"
        )
        number = 1
        while name in _by_name:
            number += 1
            name = f"{stem}_{number}"
        return name

    def _parameter_name(self, position: int) -> str:
        name = self.names[position]
        return name if re.fullmatch(r"[A-Za-z]\w*(?<!_)", name, re.ASCII) else f"argument_{position}_"

    def _parameter(self, position: int) -> str:
        kind = {"array": "Tensor", "float": "float"}.get(self.signature.kinds[position][0], "SymInt")
        return f"{kind}{f'(a{position}!)' if position in self.changed else ''} {self._parameter_name(position)}"

    def _with_defaults(self, parameters: list[str]) -> list[str]:
        parameters = list(parameters)
        for index, position in reversed(list(enumerate(self.positions))):
            default: Any = dict(enumerate(self.dispatcher.defaults)).get(position)
            if type(default).__name__ != self.signature.kinds[position][0] or not math.isfinite(default):
                break
            parameters[index] += f"={default!r}"
        return parameters

    def passed(self, arguments: Sequence[Any]) -> list[Any]:
        return [arguments[position] for position in self.positions]

    def _arguments(self, values: Sequence[Any]) -> list[Any]:
        """PyTorch leaves out the last values if they equal their defaults."""
        arguments = [kind[-1] for kind in self.signature.kinds]
        for index, position in enumerate(self.positions):
            arguments[position] = values[index] if index < len(values) else self.dispatcher.defaults[position]
        return arguments

    def _returned(self, results: Sequence[Any]) -> Any:
        return results[0] if self.count == 1 else tuple(results) or None

    def _run(self, *values: Any) -> Any:
        return self._returned(
            as_tuple(self.dispatcher.dispatch(self._arguments(values), True, self.signature.is_in_place))
        )

    def _allocate(self, *values: Any) -> Any:
        arguments = self._arguments(values)
        sizes = {
            name: value.shape if isinstance(value, torch.Tensor) else value
            for name, value in zip(self.names, arguments, strict=True)
        }
        like = next(value for value in values if isinstance(value, torch.Tensor))
        shapes = result_shapes(self.trace, sizes, self.dispatcher.name)
        types = [getattr(torch, result.type) for result in self.trace.results]
        return self._returned([like.new_empty(shapes[i], dtype=types[i]) for i in range(self.count)])

    def _set_up(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        save_arguments(ctx, inputs)

    def _differentiate(self, context: Any, *gradients: Any) -> Any:
        values = saved_arguments(context)
        needs = [*context.needs_input_grad, *[False] * len(values)][: len(values)]
        if self.dispatcher.hand_written_gradient is not None:
            return tuple(
                self.passed(gradients_by_hand(self.dispatcher, self.signature, self._arguments(values), gradients))
            )
        of_floats = [
            gradient if "float" in result.type else None
            for gradient, result in zip(gradients, self.trace.results, strict=True)
        ]
        return tuple(spread(self.backward(needs, of_floats, *values), needs))

    def _run_backward(self, needs: Sequence[bool], gradients: Sequence[Any], *values: Any) -> Any:
        arguments = self._arguments(values)
        wanted = {position for position, is_needed in zip(self.positions, needs, strict=True) if is_needed}
        signature = self.dispatcher.describe(arguments, self.signature.is_in_place)[0]
        gradient = self.dispatcher.gradient(signature, tuple(i in wanted for i in range(len(arguments))))
        return list(gradient.dispatch((*arguments, *gradients), True))

    def _allocate_backward(self, needs: Sequence[bool], gradients: Sequence[Any], *values: Any) -> Any:
        return [value.new_empty(value.shape) for value, is_needed in zip(values, needs, strict=True) if is_needed]


# PyTorch never forgets an operator, and a graph may call one when nothing else holds its function.
_by_name: dict[str, _Operator] = {}
_by_signature: dict[tuple[int, Signature], _Operator] = {}
_registering = threading.RLock()


def _operator(kinds: Sequence[Kind], token: int, is_on_gpu: bool, has_gradient: bool, *statics: Any) -> _Operator:
    dispatcher = dispatchers[token]
    names, remaining = dispatcher.names(len(kinds)), iter(statics)
    whole = [
        static_kind(next(remaining), name) if kind[0] == "static" else tuple(kind)
        for name, kind in zip(names, kinds, strict=True)
    ]
    signature = Signature(tuple(whole), is_on_gpu or dispatcher.target.has_gpu_feature())
    signature = signature._replace(is_in_place=not (dispatcher.trace(signature).changed and has_gradient))
    with _registering:
        if (token, signature) not in _by_signature:
            operator = _by_signature[token, signature] = _Operator(dispatcher, signature)
            _by_name[operator.name] = operator
        return _by_signature[token, signature]


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _outline(*description: Any) -> tuple[str, tuple[int, ...], bool]:
    """torch.compile runs this, and does not trace it."""
    operator = _operator(*description)
    return operator.name, () if operator.signature.is_in_place else operator.trace.changed, operator.trace.returns_tuple


def operator_for(dispatcher: Dispatcher, arguments: Sequence[Any]) -> Any:
    return _operator(*_describe(dispatcher, arguments, has_gradient=False)).forward


def _has_gradient(arguments: Sequence[Any]) -> bool:
    return torch.is_grad_enabled() and any(
        isinstance(value, torch.Tensor) and value.requires_grad for value in arguments
    )


def call_operator(dispatcher: Dispatcher, arguments: Sequence[Any]) -> Any:
    """torch.compile traces this."""
    description = _describe(dispatcher, arguments, _has_gradient(arguments))
    kinds, (name, changed, returns_tuple) = description[0], _outline(*description)
    values = [value for value, kind in zip(with_copies(arguments, changed), kinds, strict=True) if kind[0] != "static"]
    return finish_assignments(getattr(torch.ops.sylvite, name).default(*values), arguments, changed, returns_tuple)


def call_watched(dispatcher: Dispatcher, arguments: Sequence[Any]) -> Any:
    # An operator alone would drop a forward-mode tangent in silence, and torch.func refuses its gradient.
    if not is_transformed() and forward_ad._current_level < 0:
        return call_operator(dispatcher, arguments)
    operator = _operator(*_describe(dispatcher, arguments, has_gradient=True))
    changed = operator.trace.changed
    results = SylviteTransformable.apply(operator, *with_copies(arguments, changed))
    return finish_assignments(results, arguments, changed, operator.trace.returns_tuple)
