"""An eager call as autograd records it. An `autograd.Function` costs the host much less than an operator does."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from sylvite._dispatch import Dispatcher
from sylvite._tracing import Signature

is_grad_enabled = torch.is_grad_enabled
_count_modes = torch._C._len_torch_dispatch_stack
is_transformed = torch._C._are_functorch_transforms_active
_is_jit_tracing = torch._C._is_tracing


def is_watched() -> bool:
    """Whether something wants to see each operator, so that it would miss a call that only writes memory."""
    return bool(_count_modes() or is_transformed() or _is_jit_tracing() or forward_ad._current_level >= 0)


def as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else () if results is None else (results,)


def save_arguments(context: Any, arguments: Sequence[Any]) -> None:
    context.save_for_backward(*(value if isinstance(value, torch.Tensor) else None for value in arguments))
    context.others = [None if isinstance(value, torch.Tensor) else value for value in arguments]


def saved_arguments(context: Any) -> list[Any]:
    return [
        other if tensor is None else tensor for tensor, other in zip(context.saved_tensors, context.others, strict=True)
    ]


def gradients_by_hand(
    dispatcher: Dispatcher, signature: Signature, arguments: Sequence[Any], gradients: Sequence[Any]
) -> list[Any]:
    assert dispatcher.hand_written_gradient is not None
    trace = dispatcher.trace(signature)
    if trace.changed:
        raise RuntimeError(f"{dispatcher.name} assigns to an argument, so it cannot have a hand-written gradient.")
    found = dispatcher.hand_written_gradient(tuple(gradients) if trace.returns_tuple else gradients[0], arguments)
    found = list(found) if isinstance(found, tuple | list) else [found]
    count = sum(isinstance(value, torch.Tensor) for value in arguments)
    if len(found) != count:
        raise RuntimeError(f"{dispatcher.name} took {count} tensors, but its backward returned {len(found)} gradients.")
    return [found.pop(0) if isinstance(value, torch.Tensor) else None for value in arguments]


def spread(found: Sequence[Any], needs: Sequence[bool]) -> list[Any]:
    remaining = iter(found)
    return [next(remaining) if is_needed else None for is_needed in needs]


def find_gradients(context: Any, gradients: Sequence[Any], needs: Sequence[bool]) -> list[Any]:
    """The gradient of each argument. The derived one is a Dispatcher too, so it has gradients in turn."""
    dispatcher, arguments = context.dispatcher, saved_arguments(context)
    if dispatcher.hand_written_gradient is not None:
        return gradients_by_hand(dispatcher, context.signature, arguments, gradients)
    if all(gradient is None for gradient in gradients):
        return [None] * len(needs)
    return spread(dispatcher.gradient(context.signature, tuple(needs)).dispatch((*arguments, *gradients)), needs)


def prepare_context(context: Any, dispatcher: Dispatcher, signature: Signature, arguments: Sequence[Any]) -> None:
    context.dispatcher, context.signature = dispatcher, signature
    context.set_materialize_grads(dispatcher.hand_written_gradient is not None)
    save_arguments(context, arguments)


class SylviteFunction(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, dispatcher: Dispatcher, signature: Signature, *arguments: Any) -> Any:
        prepare_context(context, dispatcher, signature, arguments)
        return dispatcher.dispatch(arguments, True, signature.is_in_place)

    @staticmethod
    def backward(context: Any, *gradients: Any) -> Any:
        return None, None, *find_gradients(context, gradients, context.needs_input_grad[2:])


def with_copies(arguments: Sequence[Any], changed: Sequence[int]) -> list[Any]:
    """A backward pass needs what the arrays held before the call."""
    return [value.clone() if position in changed else value for position, value in enumerate(arguments)]


def finish_assignments(results: Any, arguments: Sequence[Any], changed: Sequence[int], returns_tuple: bool) -> Any:
    """Takes the last results into the arguments that they were assigned to, in a way that autograd can record."""
    results = as_tuple(results)
    count = len(results) - len(changed)
    for index, position in enumerate(changed):
        arguments[position].copy_(results[count + index])
    return results[:count] if returns_tuple else results[0] if count else None


def call_with_autograd(dispatcher: Dispatcher, arguments: Sequence[Any], signature: Signature) -> Any:
    trace = dispatcher.trace(signature)
    if not trace.changed:
        return SylviteFunction.apply(dispatcher, signature, *arguments)
    results = SylviteFunction.apply(
        dispatcher, signature._replace(is_in_place=False), *with_copies(arguments, trace.changed)
    )
    return finish_assignments(results, arguments, trace.changed, trace.returns_tuple)
