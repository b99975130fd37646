"""The decorator that makes a function of Funcs a function of arrays."""

import functools
import importlib
import inspect
import sys
import threading
from collections.abc import Callable as Function
from collections.abc import Iterable, Sequence
from typing import Any, Self, overload

from sylvite._core import Callable, Func, Schedule, Target
from sylvite._dispatch import Dispatcher
from sylvite._plans import Variant
from sylvite._tracing import Signature, Trace, trace_function

_MISSING = inspect.Parameter.empty


class _Forward(Dispatcher):
    """Its arguments are the function's named ones, in order, and then any that `*args` takes."""

    def __init__(self, function: Function[..., Any], static: Iterable[str], target: Target, tune: float) -> None:
        name = getattr(function, "__name__", type(function).__name__)
        parameters = inspect.signature(function).parameters.values()
        if any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters):
            raise TypeError(f"{name} takes **keywords, but jit needs a name for each argument.")
        named = [parameter for parameter in parameters if parameter.kind != parameter.VAR_POSITIONAL]
        self.function = function
        self.named = tuple(parameter.name for parameter in named)
        self.defaults = tuple(parameter.default for parameter in named)
        self.positional_count = sum(parameter.kind != parameter.KEYWORD_ONLY for parameter in named)
        self.required_count = max((i + 1 for i, default in enumerate(self.defaults) if default is _MISSING), default=0)
        self.variadic = next((parameter.name for parameter in parameters if parameter not in named), None)
        if unknown := sorted(set(static) - set(self.named)):
            raise TypeError(
                f"static names {unknown[0]}, but {name} takes {', '.join(self.named) or 'nothing by name'}."
            )
        super().__init__(
            name, [i for i, key in enumerate(self.named) if key in static], target, tune, threading.RLock()
        )

    def bind(self, positional: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        """As `inspect.Signature.bind`, in a tenth of the time and in a way that torch.compile can follow."""
        count = len(positional)
        if not keywords and self.required_count <= count <= self.positional_count:
            return positional + self.defaults[count:]
        if count > self.positional_count and self.variadic is None:
            raise TypeError(f"{self.name} takes {self.positional_count} arguments by position, but was given {count}.")
        count = min(count, self.positional_count)
        for key in keywords:
            if key not in self.named[count:]:
                raise TypeError(
                    f"{self.name} was given {key} twice." if key in self.named else f"{self.name} takes no {key}."
                )
        rest = [keywords.get(self.named[i], self.defaults[i]) for i in range(count, len(self.named))]
        for i, value in enumerate(rest):
            if value is _MISSING:
                raise TypeError(f"The call of {self.name} lacks {self.named[count + i]}.")
        return (*positional[:count], *rest, *positional[count:])

    def names(self, count: int) -> list[str]:
        return [*self.named, *(f"{self.variadic}[{i}]" for i in range(count - len(self.named)))]

    def apply(self, function: Function[..., Any], arguments: Sequence[Any]) -> Any:
        """Calls a function whose parameters are those of the decorated one."""
        first, last = self.positional_count, len(self.named)
        keywords = dict(zip(self.named[first:], arguments[first:last], strict=True))
        return function(*arguments[:first], *arguments[last:], **keywords)

    def _new_trace(self, signature: Signature) -> Trace:
        call = functools.partial(self.apply, self.function)
        return trace_function(call, self.name, self.names(len(signature.kinds)), signature)

    def _funcs_to_compile(self, variant: Variant) -> tuple[Trace, list[Func]]:
        trace = self.trace(variant.signature)
        trace = self._new_trace(variant.signature) if trace.is_spent else trace
        trace.is_spent = True
        return trace, trace.outputs


class JitFunction:
    """What `jit` returns. Call it on arrays and numbers. Any number of threads may do so at once."""

    def __init__(
        self,
        function: Function[..., Any],
        static: Iterable[str] = (),
        target: Target | str | None = None,
        tune: float = 0,
    ) -> None:
        functools.update_wrapper(self, function)
        self._options = (static,) if isinstance(static, str) else tuple(static), str(target or "host"), tune
        if isinstance(tune, bool) or not tune >= 0:
            raise ValueError(f"tune is the seconds that each compile may search for, such as 30, and not {tune}.")
        self._forward = _Forward(function, self._options[0], Target(self._options[1]), tune)
        self._backward: Function[..., Any] | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        forward = self._forward
        arguments = forward.bind(args, kwargs)
        torch = sys.modules.get("torch")
        if torch is not None and torch.compiler.is_dynamo_compiling():
            from sylvite import _operators

            return _operators.call_operator(forward, arguments)
        return forward.dispatch(arguments)

    def compiled(self, /, *args: Any, **kwargs: Any) -> Callable:
        """What a call on these arguments runs, compiled if need be: for its PTX and its report."""
        return self._forward.plan(self._forward.bind(args, kwargs)).compiled().callable

    def schedule(self, /, *args: Any, **kwargs: Any) -> Schedule:
        """What the autoscheduler or the tuner added to the function's own schedule for a call on these arguments."""
        return self._forward.plan(self._forward.bind(args, kwargs)).compiled().schedule

    def operator(self, /, *args: Any, **kwargs: Any) -> Any:
        """The PyTorch operator for arguments of these types and ranks. It takes those that are not static."""
        from sylvite import _operators

        return _operators.operator_for(self._forward, self._forward.bind(args, kwargs))

    def register_backward(self, backward: Function[..., Any]) -> Function[..., Any]:
        """Replaces the derived gradient, and serves as a decorator.

        `backward` takes the gradient of the result, or a tuple with that of each, and then the function's arguments.
        It returns a gradient, or None, for each argument that is a tensor.
        """
        self._backward = backward
        self._forward.hand_written_gradient = lambda gradients, arguments: self._forward.apply(
            functools.partial(backward, gradients), arguments
        )
        return backward

    def __repr__(self) -> str:
        return f"<sylvite.jit {self._forward.name}>"

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """By name, as a function is pickled. The other side compiles it again, or finds it in the cache."""
        module, name = getattr(self, "__module__", ""), getattr(self, "__qualname__", "")
        if module in sys.modules and _find(module, name) is self:
            return _find, (module, name)
        return _rebuild, (self._forward.function, *self._options, self._backward)


def _find(module: str, name: str) -> Any:
    found: Any = importlib.import_module(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return found


def _rebuild(
    function: Function[..., Any], static: Sequence[str], target: str, tune: float, backward: Function[..., Any] | None
) -> JitFunction:
    rebuilt = JitFunction(function, static, target, tune)
    if backward is not None:
        rebuilt.register_backward(backward)
    return rebuilt


@overload
def jit(
    function: Function[..., Any], /, *, static: Iterable[str] = (), target: Target | str | None = None, tune: float = 0
) -> JitFunction: ...
@overload
def jit(
    *, static: Iterable[str] = (), target: Target | str | None = None, tune: float = 0
) -> Function[[Function[..., Any]], JitFunction]: ...
def jit(function: Function[..., Any] | None = None, /, **options: Any) -> Any:
    """Makes a function that defines Funcs into one that takes and returns arrays.

    The function gets an ImageParam for each array and a Param for each int or float. Anything else, and the arguments
    that `static` names, it gets as they are. It returns Funcs whose bounds give the shapes of the results. It runs
    where the arrays are; `target` adds features, and "host-cuda" takes arrays on the CPU to the GPU and back.
    Funcs with no schedule are autoscheduled, or with `tune`, tuned for that many seconds on the first call's arrays.
    """
    return functools.partial(jit, **options) if function is None else JitFunction(function, **options)
