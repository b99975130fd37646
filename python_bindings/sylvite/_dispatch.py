"""Finds the compiled pipeline for a call's arguments. A function and each of its gradients are Dispatchers."""

import importlib
import itertools
import sys
import threading
import weakref
from collections.abc import Callable as Function
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from sylvite import _core as core
from sylvite._core import Func, ImageParam, Target
from sylvite._formulas import names_in
from sylvite._frameworks import ON_HOST, View, framework_of
from sylvite._plans import Compiled, Plan, Tuning, Variant, choose_variant, compile_variant, result_shapes
from sylvite._tracing import Kind, Signature, Trace, static_kind, trace_gradient

# Plans hold no compiled code of their own, and one is made again in microseconds.
_MOST_PLANS = 1024

# torch.compile passes numbers through its tracer, where it would not pass a Dispatcher.
dispatchers: "weakref.WeakValueDictionary[int, Dispatcher]" = weakref.WeakValueDictionary()
_tokens = itertools.count()
# Tensor and Parameter, once a call has met a tensor. Their subclasses may have no memory, or meanings of their own.
_plain_tensors: set[type] = set()
_autograd: Any = None


def _meet_torch() -> None:
    global _autograd
    _autograd = importlib.import_module("sylvite._autograd")
    torch = sys.modules["torch"]
    _plain_tensors.update((torch.Tensor, torch.nn.Parameter))


def _operators() -> Any:
    return importlib.import_module("sylvite._operators")


class Dispatcher:
    # Of the first arguments.
    defaults: tuple[Any, ...] = ()

    def __init__(
        self, name: str, static: Collection[int], target: Target, tune: float, lock: "threading.RLock"
    ) -> None:
        self.name = name
        self.static = frozenset(static)
        self.target = target
        # Seconds for each compile.
        self.tune = tune
        self.token = next(_tokens)
        self.hand_written_gradient: Function[..., Any] | None = None
        dispatchers[self.token] = self
        self._lock = lock
        self._traces: dict[Signature, Trace] = {}
        self._compiled: dict[Variant, Compiled] = {}
        self._plans: dict[tuple[Any, ...], Plan] = {}
        self._gradients: dict[tuple[Signature, tuple[bool, ...]], Gradient] = {}
        # The positions of the numbers that a plan depends on: static ones, and those in sizes.
        self._by_value = set(static)

    def names(self, count: int) -> list[str]:
        """Of a call's arguments."""
        raise NotImplementedError

    def _new_trace(self, signature: Signature) -> Trace:
        raise NotImplementedError

    def _funcs_to_compile(self, variant: Variant) -> tuple[Trace, list[Func]]:
        raise NotImplementedError

    def dispatch(self, arguments: Sequence[Any], is_bare: bool = False, is_in_place: bool = True) -> Any:
        """With `is_bare`, PyTorch is not told of the call. Every warm call runs this, so it is one function."""
        key: list[Any] = [is_in_place]
        has_tensor = has_gradient = False
        for position, value in enumerate(arguments):
            kind = type(value)
            if kind in _plain_tensors:
                key.append((value.dtype, value.shape, value.stride(), value.device))
                has_tensor = True
                has_gradient = has_gradient or value.requires_grad
            elif kind is float and position not in self._by_value:
                key.append(float)
            elif kind is int and position not in self._by_value:
                key.append(-(2**31) <= value < 2**31)
            elif _is_tensor(value) and not (is_bare and _plain_tensors):
                if _plain_tensors:
                    return _operators().call_operator(self, arguments)
                _meet_torch()
                return self.dispatch(arguments, is_bare, is_in_place)
            else:
                key.append(self._key_of(position, value, len(arguments)))
        if has_tensor and not is_bare and _autograd.is_watched():
            return _operators().call_watched(self, arguments)
        plan = self._plans.get(tuple(key))
        if plan is None and not is_bare and any(_is_tensor(value) and value.is_meta for value in arguments):
            return _operators().call_operator(self, arguments)
        if has_gradient and not is_bare and _autograd.is_grad_enabled():
            signature = self.describe(arguments)[0] if plan is None else plan.variant.signature
            return _autograd.call_with_autograd(self, arguments, signature)
        if plan is None:
            by_value = len(self._by_value)
            plan = self.plan(arguments, is_in_place)
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            # A trace may have found that the sizes depend on a number which this key leaves out.
            if by_value == len(self._by_value):
                self._plans[tuple(key)] = plan
        return plan.run(arguments)

    def _key_of(self, position: int, value: Any, count: int) -> Any:
        if value is None:
            return None
        name = self.names(count)[position]
        if framework := framework_of(value):
            return framework.view(value, name)
        return static_kind(value, name) if position in self._by_value else self._kind_of(position, value, name)

    def _kind_of(self, position: int, value: Any, name: str) -> Kind:
        """Of anything but an array."""
        if position not in self.static and not isinstance(value, bool):
            if isinstance(value, int | np.integer):
                return ("int",) if -(2**31) <= value < 2**31 else ("wide int",)
            if isinstance(value, float | np.floating):
                return ("float",)
        return static_kind(value, name)

    def describe(self, arguments: Sequence[Any], is_in_place: bool = True) -> tuple[Signature, dict[int, View]]:
        names = self.names(len(arguments))
        views, kinds = {}, []
        for position, (name, value) in enumerate(zip(names, arguments, strict=True)):
            framework = framework_of(value)
            if framework is None:
                kinds.append(self._kind_of(position, value, name))
            elif position in self.static:
                raise TypeError(f"{name} is static, so it cannot be an array.")
            else:
                view = views[position] = framework.view(value, name)
                kinds.append(("array", view.type, len(view.shape)))
        places = {view.device: names[position] for position, view in reversed(views.items())}
        if len(places) > 1:
            where = [f"{name} is on {'the CPU' if d == ON_HOST else f'GPU {d}'}" for d, name in sorted(places.items())]
            raise ValueError(f"In {self.name}, {', but '.join(where[:2])}. Put all the arrays of a call on one device.")
        is_on_gpu = self.target.has_gpu_feature() or any(device != ON_HOST for device in places)
        return Signature(tuple(kinds), is_on_gpu, is_in_place), views

    def trace(self, signature: Signature) -> Trace:
        if trace := self._traces.get(signature):
            return trace
        with self._lock:
            if signature not in self._traces:
                trace = self._new_trace(signature)
                formulas = [formula for result in trace.results for formula in result.mins + result.extents]
                formulas += [formula for _, _, formula in trace.requirements]
                formulas += [end for _, region in trace.shortcuts.values() for ends in region for end in ends]
                used = set().union(*(names_in(formula, "argument") for formula in formulas))
                self._by_value.update(i for i, name in enumerate(self.names(len(signature.kinds))) if name in used)
                self._traces[signature] = trace
            return self._traces[signature]

    def plan(self, arguments: Sequence[Any], is_in_place: bool = True) -> Plan:
        signature, views = self.describe(arguments, is_in_place)
        trace = self.trace(signature)
        names = self.names(len(arguments))
        values = {name: views[i].shape if i in views else arguments[i] for i, name in enumerate(names)}
        shapes = result_shapes(trace, values, self.name)

        framework = next((view.framework for view in views.values()), None) or framework_of(np.empty(0))
        assert framework is not None
        tuning = Tuning(self.tune, arguments, framework)

        def compile(variant: Variant) -> Compiled:
            if variant not in self._compiled:
                with self._lock:
                    if variant not in self._compiled:
                        fresh, outputs = self._funcs_to_compile(variant)
                        self._compiled[variant] = compile_variant(
                            fresh, outputs, variant, self.target, values, shapes, tuning
                        )
            return self._compiled[variant]

        variant = choose_variant(trace, signature, views, values, shapes)
        plan = Plan(
            trace, variant, views, framework, values, shapes, compile, lambda dense: self.plan(dense, is_in_place)
        )
        # A plan outlives its call, and must not keep the arrays alive.
        tuning = Tuning(0, (), framework)
        return plan

    def gradient(self, signature: Signature, needs: tuple[bool, ...]) -> "Gradient":
        """`needs` says which arguments' gradients are wanted."""
        key = signature, needs
        return self._gradients.get(key) or self._gradients.setdefault(key, Gradient(self, signature, needs))


def _is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


class Gradient(Dispatcher):
    """Takes a function's arguments and then the gradient of each result, or None. Returns those of the arguments."""

    def __init__(self, forward: Dispatcher, signature: Signature, needs: tuple[bool, ...]) -> None:
        super().__init__(f"{forward.name}_gradient", forward.static, forward.target, forward.tune, forward._lock)
        self._forward = forward.trace(signature)
        self._needs = needs
        self._names = forward.names(len(needs))
        for result in self._forward.results:
            self._names.append(f"d_{result.name}${len(self._names)}")

    def names(self, count: int) -> list[str]:
        return list(self._names)

    def _new_trace(self, signature: Signature) -> Trace:
        count = len(self._needs)
        return trace_gradient(self._forward, self._needs, self._names[count:], signature.kinds[count:])

    def _funcs_to_compile(self, variant: Variant) -> tuple[Trace, list[Func]]:
        trace = self.trace(variant.signature)
        # The images are those of the forward pass, whose schedule and layouts count for nothing here.
        self._forward.is_spent = True
        for image in trace.inputs:
            if isinstance(image, ImageParam):
                image.set_host_alignment(1)
                for d in range(image.dimensions()):
                    image.dim(d).set_stride(None)
        funcs = [trace.shortcuts[i][0] if i in variant.shortcuts else func for i, func in enumerate(trace.outputs)]
        return trace, core._copy_algorithm(funcs)
