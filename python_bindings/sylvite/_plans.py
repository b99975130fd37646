"""Compiles a trace for the arrays of one call, and keeps all that the next call like it can reuse."""

import math
from collections.abc import Callable as Function
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sylvite import _core as core
from sylvite._core import Buffer, Callable, Func, ImageParam, Param, Pipeline, Target, TargetFeature
from sylvite._core import RuntimeError as CallError
from sylvite._formulas import evaluate, names_in
from sylvite._frameworks import ON_HOST, Framework, View, type_named
from sylvite._tracing import Signature, Trace

# The codes of a call that is refused before it writes anything: for strides or alignment, and for overlapping arrays.
LAYOUT_ERRORS = (-8, -24)
_OVERLAP_ERROR = -100
_SIZE_ERRORS = (-5, -6)
_INT32_MAX = 2**31 - 1


def result_shapes(trace: Trace, values: Mapping[str, Any], name: str) -> list[tuple[Any, ...]]:
    """Checks the arrays' shapes against each other first. `values` has each number and each array's shape."""
    for array, dimension, formula in trace.requirements:
        if values[array][-1 - dimension] != (required := evaluate(formula, values)):
            sources = [f"{other} has the shape {tuple(values[other])}" for other in sorted(names_in(formula, "extent"))]
            sources += [f"{other} is {values[other]}" for other in sorted(names_in(formula, "argument"))]
            reason = f", because {' and '.join(sources)}" if sources else ""
            raise ValueError(
                f"In {name}, {array} has the shape {tuple(values[array])}, but its axis {-1 - dimension} must have "
                f"{required} elements{reason}."
            )
    shapes = [tuple(evaluate(extent, values) for extent in reversed(result.extents)) for result in trace.results]
    for result, shape in zip(trace.results, shapes, strict=True):
        if any(extent < 0 for extent in shape):
            raise ValueError(f"In {name}, {result.name} would have the shape {shape}. An array may be too small.")
    return shapes


class Variant(NamedTuple):
    """All that a compile depends on."""

    signature: Signature
    device: int
    # For each array, the dimension whose stride is 1.
    layouts: tuple[int | None, ...]
    # The outputs that are replaced by their shortcuts.
    shortcuts: frozenset[int]
    is_large: bool


def choose_variant(
    trace: Trace, signature: Signature, views: Mapping[int, View], values: Mapping[str, Any], shapes: Sequence[Any]
) -> Variant:
    def covers(region: Sequence[Any], shape: Sequence[int]) -> bool:
        ends = [(evaluate(first, values), evaluate(extent, values)) for first, extent in region]
        return all(
            first <= 0 and first + extent >= size for (first, extent), size in zip(ends, shape[::-1], strict=True)
        )

    sizes = [(max(view.span(), math.prod(view.shape)), view.type) for view in views.values()]
    sizes += [(math.prod(shape), result.type) for shape, result in zip(shapes, trace.results, strict=True)]
    return Variant(
        signature,
        max((view.device for view in views.values()), default=ON_HOST),
        tuple(view.unit_dimension() for view in views.values()),
        frozenset(index for index, (_, region) in trace.shortcuts.items() if covers(region, shapes[index])),
        any(count * type_named(type, "An array").bytes() > _INT32_MAX for count, type in sizes),
    )


def _declare_layout(image: core.OutputImageParam, unit: int | None, shape: Sequence[int]) -> None:
    if unit is not None and shape:
        image.dim(unit).set_stride(1)
    image.set_estimates([(0, max(extent, 1)) for extent in reversed(shape)])


class Tuning(NamedTuple):
    """The call that a schedule is tuned on."""

    seconds: float
    arguments: Sequence[Any]
    framework: Framework


def _tune(
    pipeline: Pipeline,
    trace: Trace,
    tuning: Tuning,
    variant: Variant,
    target: Target,
    values: Mapping[str, Any],
    shapes: Sequence[Any],
) -> core.Schedule:
    outputs = []
    for result, shape in zip(trace.results, shapes, strict=True):
        if result.assigned is not None and variant.signature.is_in_place:
            outputs.append(Buffer(tuning.arguments[result.assigned]))
        else:
            outputs.append(
                Buffer(tuning.framework.allocator(shape, type_named(result.type, result.name), variant.device)())
            )
            outputs[-1].set_min([evaluate(first, values) for first in result.mins])
    try:
        for parameter, value in zip(trace.inputs, tuning.arguments, strict=True):
            if parameter is not None:
                parameter.set(value)
        return pipeline.tune(outputs, tuning.seconds, target)
    finally:
        for parameter in trace.inputs:
            if isinstance(parameter, ImageParam):
                parameter.reset()


class Compiled(NamedTuple):
    callable: Callable
    schedule: core.Schedule


def compile_variant(
    trace: Trace,
    outputs: list[Func],
    variant: Variant,
    target: Target,
    values: Mapping[str, Any],
    shapes: Sequence[Sequence[int]],
    tuning: Tuning,
) -> Compiled:
    """`outputs` stand for those of the trace, and get a schedule. The sizes of this call serve as estimates."""
    inputs = [value for value in trace.inputs if value is not None]
    layouts = iter(variant.layouts)
    units = {}
    for argument in inputs:
        if isinstance(argument, ImageParam):
            units[argument.name()] = next(layouts)
            _declare_layout(argument, units[argument.name()], values[argument.name()])
        elif isinstance(argument, Param):
            argument.set_estimate(values[argument.name()])
    remaining = iter(shapes)
    for func, bounds, position in zip(outputs, trace.bounds, trace.assigned, strict=True):
        array = None if position is None or not variant.signature.is_in_place else trace.inputs[position]
        for buffer in func.output_buffers():
            for d, (first, extent) in enumerate(bounds):
                buffer.dim(d).set_bounds(first, extent)
            if array is not None and bounds:
                buffer.dim(0).set_stride(None)
            _declare_layout(buffer, 0 if array is None else units[array.name()], next(remaining))

    target = target.with_feature(TargetFeature.LargeBuffers) if variant.is_large else target
    target = core._target_on(
        target.with_feature(TargetFeature.CUDA) if variant.signature.is_on_gpu else target, variant.device
    )
    core._drop_gradient_marks(outputs)
    pipeline = Pipeline(outputs)
    if tuning.seconds > 0 and all(map(math.prod, shapes)):
        schedule = _tune(pipeline, trace, tuning, variant, target, values, shapes)
    else:
        schedule = pipeline.autoschedule(target)
    return Compiled(pipeline.compile_to_callable(inputs, target), schedule)


class Plan:
    """Runs the calls whose arrays have one set of types, shapes and strides."""

    def __init__(
        self,
        trace: Trace,
        variant: Variant,
        views: Mapping[int, View],
        framework: Framework,
        values: Mapping[str, Any],
        shapes: Sequence[tuple[int, ...]],
        compile: Function[[Variant], Compiled],
        plan_for: Function[[Sequence[Any]], "Plan"],
    ) -> None:
        self.variant = variant
        self._views = views
        self._framework = framework
        self._compile = compile
        self._plan_for = plan_for
        self._passed = [position for position, value in enumerate(trace.inputs) if value is not None]
        in_place = [result.assigned if variant.signature.is_in_place else None for result in trace.results]
        self._changed = [position for position in in_place if position is not None]
        self._allocators = [
            framework.allocator(shape, type_named(result.type, result.name), variant.device)
            for result, shape, position in zip(trace.results, shapes, in_place, strict=True)
            if position is None
        ]
        self._mins = [[evaluate(first, values) for first in result.mins] for result in trace.results]
        self._returns_tuple = trace.returns_tuple or not variant.signature.is_in_place
        self._has_work = any(math.prod(shape) for shape in shapes)
        self._reads_copies = False
        self._compiled: Callable | None = None
        try:
            self._compiled = compile(variant).callable
        except core.CompileError:
            # A schedule may be for dense arrays alone. If it is at fault anyway, their compile says so.
            if all(unit == 0 for unit in variant.layouts):
                raise
        is_usual = self._compiled is not None and self._has_work and not any(map(any, self._mins))
        has_one_result = len(in_place) == 1 and not self._changed and not self._returns_tuple
        is_simple = is_usual and has_one_result and len(self._passed) == len(trace.inputs) and framework.fills_its_own
        self.run = self._run_simply if is_simple else self._run_generally

    def compiled(self) -> Compiled:
        dense = self.variant._replace(layouts=(0,) * len(self.variant.layouts))
        return self._compile(dense if self._compiled is None else self.variant)

    def _run_simply(self, arguments: Sequence[Any]) -> Any:
        """The same as `_run_generally` for one result and no static arguments, in less time."""
        result = self._allocators[0]()
        try:
            self._compiled(*arguments, result)  # type: ignore[misc]
        except CallError as error:
            self._recover(error, arguments, [result])
        return result

    def _run_generally(self, arguments: Sequence[Any]) -> Any:
        results = [allocate() for allocate in self._allocators]
        if self._has_work:
            self._fill(arguments, results)
        results = [self._framework.finish(result) for result in results]
        return tuple(results) if self._returns_tuple else results[0] if results else None

    def _fill(self, arguments: Sequence[Any], results: list[Any], may_copy: bool = True) -> None:
        if self._compiled is None:
            return self._fill_from_copies(arguments, results)
        inputs = [
            self._copy(arguments, position) if self._reads_copies and position in self._changed else arguments[position]
            for position in self._passed
        ]
        outputs = [*results, *(arguments[position] for position in self._changed)]
        for index, mins in enumerate(self._mins):
            if any(mins):
                outputs[index] = Buffer(outputs[index])
                outputs[index].set_min(mins)
        try:
            self._compiled(*inputs, *outputs)
        except CallError as error:
            if error.code in LAYOUT_ERRORS and not may_copy:
                raise
            self._recover(error, arguments, results)
        return None

    def _recover(self, error: CallError, arguments: Sequence[Any], results: list[Any]) -> None:
        if error.code in LAYOUT_ERRORS and all(view.framework.can_copy for view in self._views.values()):
            self._fill_from_copies(arguments, results)
        elif error.code == _OVERLAP_ERROR and self._changed and not self._reads_copies:
            # The pipeline reads points of an array that it may already have written.
            self._reads_copies = True
            self._fill(arguments, results)
        elif error.code in _SIZE_ERRORS and not self.variant.is_large and not self._changed:
            # It is a Func between the arrays that is over 2 GB.
            self.variant = self.variant._replace(is_large=True)
            self._compiled = self._compile(self.variant).callable
            self._fill(arguments, results)
        else:
            raise error

    def _copy(self, arguments: Sequence[Any], position: int) -> Any:
        return self._views[position].framework.dense_copy(arguments[position])

    def _fill_from_copies(self, arguments: Sequence[Any], results: list[Any]) -> None:
        """For strides or an alignment that the function's own constraints or schedule refuse."""
        copies = [self._copy(arguments, i) if i in self._views else value for i, value in enumerate(arguments)]
        self._plan_for(copies)._fill(copies, results, may_copy=False)
        for position in self._changed:
            arguments[position][...] = copies[position]
