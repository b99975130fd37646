"""Runs a decorated function on stand-ins for its arguments, to get its pipeline and the shapes of its results."""

import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from sylvite import _core as core
from sylvite._core import CompileError, Expr, Float, Func, ImageParam, Int, Param, Type, Var
from sylvite._formulas import Formula
from sylvite._frameworks import framework_of, type_named

# ("array", type, rank), ("int",), ("wide int",), ("float",) or ("static", class, value).
Kind: TypeAlias = tuple[Any, ...]
# A min and an extent for each dimension.
Bounds: TypeAlias = list[tuple[Expr, Expr]]


class Signature(NamedTuple):
    """All that a trace depends on."""

    kinds: tuple[Kind, ...]
    is_on_gpu: bool
    # If not, the new contents of the arrays that the function assigns to are results like the others.
    is_in_place: bool = True


def static_kind(value: Any, name: str) -> Kind:
    if isinstance(value, tuple | list) and any(map(framework_of, value)):
        raise TypeError(f"{name} holds arrays. Pass each as an argument of its own: *arrays will do.")
    try:
        hash(value)
    except TypeError:
        raise TypeError(
            f"{name} is a {type(value).__name__}, but must be an array, a number or something that can be hashed."
        ) from None
    # 1, 1.0 and True are equal, and so are tuples of them, and 0.0 and -0.0.
    return ("static", repr(value) if isinstance(value, tuple | float) else type(value), value)


class Result(NamedTuple):
    """One buffer that a pipeline fills. Its bounds start from dimension 0."""

    name: str
    type: str
    mins: tuple[Formula, ...]
    extents: tuple[Formula, ...]
    # The position of the argument whose new contents it is.
    assigned: int | None


@dataclass
class Trace:
    # For each argument; None for a static one.
    inputs: list[ImageParam | Param | None]
    outputs: list[Func]
    bounds: list[Bounds]
    # For each output, the position of the argument that it is assigned to, if any. Those come last.
    assigned: list[int | None]
    returns_tuple: bool
    # Outputs that are simpler, and serve where their own bounds cover those of the output at that index.
    shortcuts: dict[int, tuple[Func, list[tuple[Formula, Formula]]]] = field(default_factory=dict)
    # Compiling gives the Funcs a schedule for one layout and one GPU, so they serve only once.
    is_spent: bool = False

    def __post_init__(self) -> None:
        self.changed = tuple(position for position in self.assigned if position is not None)
        self.algorithm = core._copy_algorithm(self.outputs)
        self.results = [
            Result(
                func.name(),
                str(type),
                tuple(_size_formula(first, func) for first, _ in bounds),
                tuple(_size_formula(extent, func) for _, extent in bounds),
                position,
            )
            for func, bounds, position in zip(self.outputs, self.bounds, self.assigned, strict=True)
            for type in func.types()
        ]
        # An array's name and one of its dimensions, with what that extent must be.
        self.requirements = [
            (image.name(), d, formula)
            for image in self.inputs
            if isinstance(image, ImageParam)
            for d in range(image.dimensions())
            if (formula := core._to_formula(image.dim(d).extent())) not in (None, ("extent", image.name(), d))
        ]


def _size_formula(size: Expr, func: Func) -> Formula:
    formula: Formula | None = core._to_formula(size)
    if formula is None:
        raise CompileError(
            f"The bounds of {func.name()} use {size}, but must be plain arithmetic on the numbers and "
            "the arrays' extents that the function takes."
        )
    return formula


def new_image(image: ImageParam) -> None:
    """Arrays start at 0. Their strides are settled at each compile."""
    for d in range(image.dimensions()):
        image.dim(d).set_min(0).set_stride(None)


class _Restart(BaseException):
    """Tracing has learnt something of an argument, and must begin again."""


@dataclass
class _Usage:
    """What tracing has learnt of one array."""

    full_rank: int
    # The rest are batch axes.
    rank: int
    is_indexed: bool = False
    # Whether a partial assignment can leave the other points in the array's own memory.
    may_skip_points: bool = True

    def narrow(self, rank: int) -> None:
        self.rank = rank
        raise _Restart


def _subscripts(key: Any) -> list[Any]:
    return list(key) if isinstance(key, tuple | list) else [key]


class ArrayArgument(ImageParam):
    """What a function under `jit` gets for an array. Assigning to its points changes that array in place."""

    def __init__(self, type: Type, name: str, usage: _Usage, signature: Signature) -> None:
        super().__init__(type, usage.rank, name)
        new_image(self)
        self._usage = usage
        self._signature = signature
        self._contents: Func | None = None
        self._skips_points = False

    def is_on_gpu(self) -> bool:
        """Whether the function is being compiled for a GPU, for a schedule that depends on that."""
        return self._signature.is_on_gpu

    def _note_rank(self, point: list[Any]) -> None:
        has_placeholder = any(isinstance(index, Var) and index.name() == "_" for index in point)
        if len(point) < self.dimensions() and not has_placeholder and not self._usage.is_indexed:
            self._usage.narrow(len(point))
        self._usage.is_indexed = True

    def __getitem__(self, key: Any) -> Expr:
        self._note_rank(_subscripts(key))
        return super().__getitem__(key) if self._contents is None else Expr(self._contents[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        point = _subscripts(key)
        old = self[key]
        if self._skips_points:
            self._usage.may_skip_points = False
            raise _Restart
        value = core.cast(self.type(), value)
        contents = Func(self.type(), self.dimensions(), f"new_{self.name()}")
        try:
            contents[key] = value
        except CompileError:
            # It is no pure definition, so it is an update of the old contents.
            names = [index.name() if isinstance(index, Var) else "" for index in point]
            dimensions = [Var(name if name and name not in names[:d] else f"axis${d}") for d, name in enumerate(names)]
            self._skips_points = self._contents is None and self._usage.may_skip_points and self._signature.is_in_place
            contents[dimensions] = core.undef(self.type()) if self._skips_points else self[dimensions]
            contents[key] = core._replace(value, old, contents[key])
        self._contents = contents


def same_shape(first: ImageParam, *others: ImageParam) -> None:
    """Makes each call fail, naming both arrays, unless the others have the shape of the first."""
    for other in others:
        if isinstance(first, ArrayArgument) and isinstance(other, ArrayArgument):
            ranks = first._usage.full_rank, other._usage.full_rank
            if ranks[0] == ranks[1] and first.dimensions() != other.dimensions():
                max(first, other, key=ImageParam.dimensions)._usage.narrow(min(first.dimensions(), other.dimensions()))
        else:
            ranks = first.dimensions(), other.dimensions()
        if ranks[0] != ranks[1]:
            raise ValueError(
                f"{first.name()} has {ranks[0]} axes and {other.name()} has {ranks[1]}, but they must have one shape."
            )
        for d in range(first.dimensions()):
            other.dim(d).set_extent(first.dim(d).extent())


def _stand_in(name: str, kind: Kind, usage: _Usage | None, signature: Signature) -> Any:
    if usage is not None:
        return ArrayArgument(type_named(kind[1], name), name, usage, signature)
    if kind[0] == "float":
        has_doubles = any(other[0] == "array" and other[1].endswith("float64") for other in signature.kinds)
        return Param(Float(64 if has_doubles else 32), name)
    return kind[2] if kind[0] == "static" else Param(Int(32 if kind[0] == "int" else 64), name)


def _find_batch_axes(error: CompileError, usages: Sequence[_Usage]) -> bool:
    """An array that is read only through another Func, such as a boundary condition, shows its rank by that one's."""
    found = re.search(r"has (\d+) dimensions, but was given (\d+) coordinates", str(error))
    suspects = [
        usage for usage in usages if found and not usage.is_indexed and usage.rank == int(found[1]) > int(found[2])
    ]
    if found and suspects:
        suspects[0].rank = int(found[2])
    return bool(suspects)


def _run(
    function: Callable[[list[Any]], Any], names: Sequence[str], signature: Signature, seed: int
) -> tuple[list[Any], Any]:
    """The stand-ins and what the function returned for them."""
    usages = {i: _Usage(kind[2], kind[2]) for i, kind in enumerate(signature.kinds) if kind[0] == "array"}
    while True:
        stand_ins = [_stand_in(names[i], kind, usages.get(i), signature) for i, kind in enumerate(signature.kinds)]
        # So that each trace of the function draws the same random numbers.
        outer_count = core._count_draws_from(seed)
        try:
            return stand_ins, function(stand_ins)
        except _Restart:
            pass
        except CompileError as error:
            if not _find_batch_axes(error, list(usages.values())):
                raise
        finally:
            core._count_draws_from(outer_count)


def _returned_funcs(returned: Any, name: str) -> list[Func]:
    funcs = [] if returned is None else list(returned) if isinstance(returned, tuple | list) else [returned]
    for func in funcs:
        if not isinstance(func, Func):
            raise TypeError(
                f"{name} must return a Func, a tuple of them or None, but returned a {type(func).__name__}."
            )
        if not func.defined():
            raise CompileError(f"{name} returns {func.name()}, which has no definition.")
    return funcs


def _given_bounds(func: Func) -> Bounds:
    bounds = []
    for var, given in zip(func.args(), core._given_bounds(func), strict=True):
        if not given.extent.defined():
            raise CompileError(
                f"{func.name()} is a result, so it needs a size in {var.name()}. "
                f"Add {func.name()}.bound({var.name()}, 0, extent)."
            )
        bounds.append((given.min if given.min.defined() else Expr(0), given.extent))
    return bounds


def _add_batch_axes(outputs: list[Func], bounds: list[Bounds], arrays: list[ArrayArgument]) -> None:
    """An array with fewer batch axes than another has the last ones, as in broadcasting, and is shared by the rest."""
    counts = [(array, array._usage.full_rank - array._usage.rank) for array in arrays]
    leader, most = max(counts, key=lambda entry: entry[1], default=(None, 0))
    if leader is None or most == 0:
        return
    batched = [(Func(array), count) for array, count in counts]
    batched += [(array._contents, count) for array, count in counts if array._contents is not None]
    core._add_batch_dimensions(outputs, batched)
    extents = [leader.dim(leader._usage.rank + i).extent() for i in range(most)]
    for array, count in counts:
        for i in range(count):
            array.dim(array._usage.rank + i).set_bounds(0, None if array is leader else extents[i])
        if array._contents is not None and array._contents.dimensions() != array.dimensions():
            raise ValueError(f"{array.name()} is assigned to, so it needs all the batch axes that {leader.name()} has.")
    for func, own in zip(outputs, bounds, strict=True):
        own.extend((Expr(0), extent) for extent in extents[: func.dimensions() - len(own)])


def trace_function(
    function: Callable[[list[Any]], Any], name: str, names: Sequence[str], signature: Signature
) -> Trace:
    stand_ins, returned = _run(function, names, signature, zlib.crc32(name.encode()))
    inputs = [None if kind[0] == "static" else value for value, kind in zip(stand_ins, signature.kinds, strict=True)]
    outputs = _returned_funcs(returned, name)
    returns_tuple = isinstance(returned, tuple | list) or any(func.outputs() > 1 for func in outputs)
    bounds = [_given_bounds(func) for func in outputs]
    assigned: list[int | None] = [None] * len(outputs)
    for position, array in enumerate(inputs):
        if isinstance(array, ArrayArgument) and array._contents is not None:
            outputs.append(array._contents)
            bounds.append([(Expr(0), array.dim(d).extent()) for d in range(array.dimensions())])
            assigned.append(position)
    if not outputs:
        raise TypeError(f"{name} returns nothing and assigns to no array. Return its result as a Func.")
    _add_batch_axes(outputs, bounds, [array for array in inputs if isinstance(array, ArrayArgument)])
    return Trace(inputs, outputs, bounds, assigned, returns_tuple)


def _converted(func: Func, type: Type) -> Func:
    if func.type() == type:
        return func
    result = Func(f"{func.name()}_rounded")
    result[func.args()] = core.cast(type, func[func.args()])
    return result


def _adjoint(func: Func, bounds: Bounds, images: Sequence[ImageParam | None]) -> Func:
    """Reads the gradient of each of the Func's elements from its array, or is 0 where there is none."""
    for image in filter(None, images):
        new_image(image)
        for d, (_, extent) in enumerate(bounds):
            image.dim(d).set_extent(extent)
    point = [var - first for var, (first, _) in zip(func.args(), bounds, strict=True)]
    adjoint = Func(f"given_d_{func.name()}")
    adjoint[func.args()] = [core.f32(0) if image is None else image[point] for image in images]
    return adjoint


def trace_gradient(forward: Trace, needs: Sequence[bool], names: Sequence[str], kinds: Sequence[Kind]) -> Trace:
    """Takes the function's arguments and then a gradient, or None, for each result. Those have `names` and `kinds`."""
    given = [
        ImageParam(type_named(kind[1], name), kind[2], name) if kind[0] == "array" else None
        for name, kind in zip(names, kinds, strict=True)
    ]
    remaining = iter(given)
    seeds = []
    for func, bounds in zip(forward.algorithm, forward.bounds, strict=True):
        images = [next(remaining) for _ in func.types()]
        if any(images):
            seeds.append((func, _adjoint(func, bounds, images), bounds))
    derivative = core.propagate_adjoints(*map(list, zip(*seeds, strict=True)))

    outputs: list[Func] = []
    all_bounds, shortcuts = [], {}
    for image, is_needed in zip(forward.inputs, needs, strict=True):
        if not is_needed or not isinstance(image, ImageParam):
            continue
        gradient = derivative(image)
        if not gradient.defined():
            gradient = Func(f"d_{image.name()}")
            gradient[Func(image).args()] = core.cast(image.type(), 0)
        elif not gradient.same_as(unpadded := derivative.unpadded(image)):
            region = [(core._to_formula(r.min), core._to_formula(r.extent)) for r in derivative.region(image)]
            if all(None not in ends for ends in region):
                shortcuts[len(outputs)] = _converted(unpadded, image.type()), region
        outputs.append(_converted(gradient, image.type()))
        all_bounds.append([(Expr(0), image.dim(d).extent()) for d in range(image.dimensions())])
    return Trace([*forward.inputs, *given], outputs, all_bounds, [None] * len(outputs), True, shortcuts)
