"""Generators: pipelines written as classes, with named inputs, outputs and parameters."""

import dataclasses
from collections.abc import Callable as Function
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from sylvite._core import (
    Callable,
    CompileError,
    Func,
    ImageParam,
    Param,
    Pipeline,
    Target,
    Type,
    get_jit_target_from_environment,
    get_target_from_environment,
)
from sylvite.typing import PathLike, TargetLike


@dataclasses.dataclass(frozen=True)
class _Declaration:
    """`make` takes the attribute's name, and returns what the attribute holds in a generator object."""

    make: Function[[str], Any]


def GeneratorParam(default: Any) -> Any:
    """Declares a value that is fixed when the generator is compiled."""
    return _Declaration(lambda _: default)


def InputBuffer(type: Type, dimensions: int) -> Any:
    """Declares an array argument, which `generate` finds as an ImageParam."""
    return _Declaration(lambda name: ImageParam(type, dimensions, name))


def InputScalar(type: Type) -> Any:
    """Declares a scalar argument, which `generate` finds as a Param."""
    return _Declaration(lambda name: Param(type, name))


def OutputBuffer(type: Type | list[Type], dimensions: int) -> Any:
    """Declares a result, which `generate` finds as a Func and must define."""
    return _Declaration(lambda name: Func(type if isinstance(type, list) else [type], dimensions, name))


class Generator:
    """The base of generators. Declare ports as class attributes, and define the outputs in `generate`."""

    name: ClassVar[str] = ""

    def __init__(self, target: TargetLike = None, generator_params: Mapping[str, Any] | None = None) -> None:
        self._target = get_jit_target_from_environment() if target is None else Target(target)
        members = {
            name: value.make(name)
            for base in reversed(type(self).__mro__)
            for name, value in vars(base).items()
            if isinstance(value, _Declaration)
        }
        self.arguments = [member for member in members.values() if isinstance(member, ImageParam | Param)]
        outputs = [member for member in members.values() if isinstance(member, Func)]
        known = [name for name, member in members.items() if not isinstance(member, ImageParam | Param | Func)]
        for name, value in (generator_params or {}).items():
            if name not in known:
                raise CompileError(f"{type(self).__name__} has no GeneratorParam {name}. It has: {', '.join(known)}.")
            members[name] = value
        vars(self).update(members)
        self.generate()
        for output in outputs:
            if not output.defined():
                raise CompileError(f"{type(self).__name__}.generate() does not define its output {output.name()}.")
        self.pipeline = Pipeline(outputs)

    def generate(self) -> None:
        """Defines and schedules the outputs."""
        raise CompileError(f"{type(self).__name__} needs a generate() method.")

    def target(self) -> Target:
        """What it is being compiled for."""
        return self._target

    def natural_vector_size(self, type: Type) -> int:
        """How many values of a type fill one of the target's vector registers."""
        return self._target.natural_vector_size(type)

    @classmethod
    def compile_to_callable(
        cls: type[Self], target: TargetLike = None, generator_params: Mapping[str, Any] | None = None
    ) -> Callable:
        """Compiles a function that takes the inputs and then the outputs, each in the order of declaration."""
        made = cls(target, generator_params)
        return made.pipeline.compile_to_callable(made.arguments, made.target())

    @classmethod
    def compile_to_static_library(
        cls: type[Self], prefix: PathLike, target: TargetLike = None, generator_params: Mapping[str, Any] | None = None
    ) -> None:
        """Writes prefix.h and prefix.a, with a C function of the generator's name."""
        made = cls(get_target_from_environment() if target is None else target, generator_params)
        made.pipeline.compile_to_static_library(prefix, made.arguments, cls.name or cls.__name__, made.target())


def generator(name: str = "") -> Function[[type], type[Generator]]:
    """Makes a plain class a Generator, whose C function has this name or else the class's."""

    def decorate(plain: type) -> type[Generator]:
        members = {"name": name, "__module__": plain.__module__, "__doc__": plain.__doc__}
        return type(plain.__name__, (plain, Generator), members)

    return decorate
