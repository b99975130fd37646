"""Generators: pipelines written as classes, with named inputs, outputs and parameters."""

import argparse
import dataclasses
import threading
from collections.abc import Callable as Function
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

from sylvite._core import (
    AutoschedulerParams,
    BFloat,
    Bool,
    Buffer,
    Callable,
    CompileError,
    Expr,
    Float,
    Func,
    ImageParam,
    Int,
    OutputFileType,
    Param,
    Pipeline,
    Target,
    Type,
    UInt,
    cast,
    compile_standalone_runtime,
    get_jit_target_from_environment,
    get_target_from_environment,
)
from sylvite.typing import ExprLike, PathLike, TargetLike

_Values = Mapping[str, Any] | None
_TYPES = {str(make(bits)): make(bits) for make in (Int, UInt) for bits in (8, 16, 32, 64)}
_TYPES |= {str(type): type for type in (Bool(), BFloat(16), Float(16), Float(32), Float(64))}

# Each generator's class by its name, with the parameters that an alias sets.
_registry: dict[str, tuple[type["Generator"], Mapping[str, Any]]] = {}
_local = threading.local()


class GeneratorContext:
    """In a `with` block, the target of the generators that are given none."""

    def __init__(self, target: TargetLike) -> None:
        self._target = get_jit_target_from_environment() if target is None else Target(target)

    def target(self) -> Target:
        """What its generators are compiled for."""
        return self._target

    def __enter__(self) -> Self:
        vars(_local).setdefault("contexts", []).append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _local.contexts.pop()


def active_generator_context() -> GeneratorContext:
    """That of the innermost `with` block, or outside any, one for the environment's JIT target."""
    contexts: list[GeneratorContext] = getattr(_local, "contexts", [])
    return contexts[-1] if contexts else GeneratorContext(None)


@dataclasses.dataclass(frozen=True)
class _Parameter:
    default: Any

    def value_from(self, name: str, given: Any) -> Any:
        """A command line gives only text, which takes the type of the default."""
        if not isinstance(given, str) or isinstance(self.default, str):
            return given
        try:
            if isinstance(self.default, bool):
                return {"true": True, "false": False}[given.lower()]
            return _TYPES[given] if isinstance(self.default, Type) else type(self.default)(given)
        except (KeyError, TypeError, ValueError):
            raise CompileError(
                f"The GeneratorParam {name} is a {type(self.default).__name__}, not {given!r}."
            ) from None


@dataclasses.dataclass(frozen=True)
class _Port:
    """What is None comes from `name.type` and `name.dim`, from the argument of `call`, or from the definition."""

    types: list[Type] | None
    dimensions: int | None
    is_scalar: bool = False
    is_output: bool = False

    def completed(self, name: str, types: Any, dimensions: Any) -> "_Port":
        if isinstance(types, str):
            if not set(words := types.split(",")) <= _TYPES.keys():
                raise CompileError(f"{name}.type is {types!r}, but the types are: {', '.join(_TYPES)}.")
            types = [_TYPES[word] for word in words]
        types, dimensions = _as_types(types), None if dimensions is None else int(dimensions)
        for what, declared, given in (("type", self.types, types), ("dimensions", self.dimensions, dimensions)):
            if declared is not None and given is not None and declared != given:
                raise CompileError(f"{name} is declared with the {what} {declared}, but is given {given}.")
        known = dimensions if self.dimensions is None else self.dimensions
        return dataclasses.replace(self, types=self.types or types, dimensions=known)

    def make(self, name: str) -> Func | ImageParam | Param:
        if self.is_output:
            return Func(self.types or [], -1 if self.dimensions is None else self.dimensions, name)
        if self.types is None or self.dimensions is None:
            raise CompileError(
                f"The input {name} needs the generator parameter {name}.{'dim' if self.types else 'type'}."
            )
        return Param(self.types[0], name) if self.is_scalar else ImageParam(self.types[0], self.dimensions, name)

    def bound_to(self, name: str, given: Any) -> Any:
        if self.is_scalar:
            is_number = isinstance(given, int | float) and self.types is not None
            value = cast(self.types[0], given) if self.types and is_number else Expr(given)
            self.completed(name, value.type(), 0)
            return value
        source = given if isinstance(given, Func | ImageParam | Buffer) else Buffer(given)
        self.completed(name, source.types() if isinstance(source, Func) else source.type(), source.dimensions())
        return source


def _as_types(types: Type | Sequence[Type] | None) -> list[Type] | None:
    return [types] if isinstance(types, Type) else list(types) if types else None


def GeneratorParam(default: Any) -> Any:
    """Declares a value that is fixed when the generator is compiled."""
    return _Parameter(default)


def InputBuffer(type: Type | None, dimensions: int | None) -> Any:
    """Declares an array argument, which `generate` finds as an ImageParam."""
    return _Port(_as_types(type), dimensions)


def InputScalar(type: Type | None) -> Any:
    """Declares a scalar argument, which `generate` finds as a Param."""
    return _Port(_as_types(type), 0, is_scalar=True)


def OutputBuffer(type: Type | Sequence[Type] | None, dimensions: int | None) -> Any:
    """Declares a result, which `generate` finds as a Func and must define."""
    return _Port(_as_types(type), dimensions, is_output=True)


def OutputScalar(type: Type | Sequence[Type] | None) -> Any:
    """Declares a result of no dimensions."""
    return OutputBuffer(type, 0)


class _CompileToCallable:
    """A method of a generator, which its class has too, with the arguments of the constructor."""

    def __get__(self, instance: "Generator | None", owner: type["Generator"]) -> Function[..., Callable]:
        def compile_to_callable(target: TargetLike = None, generator_params: _Values = None) -> Callable:
            """Compiles a function that takes the inputs and then the outputs, each in the order of declaration."""
            made = owner(target, generator_params) if instance is None else instance
            return made.pipeline.compile_to_callable(made.arguments, made.target())

        return compile_to_callable


class Generator:
    """The base of generators. Declare ports as class attributes, and define the outputs in `generate`."""

    name: ClassVar[str] = ""
    compile_to_callable = _CompileToCallable()

    def __init__(self, target: TargetLike = None, generator_params: _Values = None) -> None:
        self._configure(target, generator_params)
        inputs = {name: port.make(name) for name, port in self._ports.items() if not port.is_output}
        self.arguments: list[Any] = list(inputs.values())
        self.pipeline = Pipeline(self._generate(inputs))
        for condition, *message in self._requirements:
            self.pipeline.add_requirement(condition, *message)
        if self.using_autoscheduler():
            self.pipeline.apply_autoscheduler(self.target(), self._autoscheduler)

    @classmethod
    def call(cls, *inputs: Any, generator_params: _Values = None, **named_inputs: Any) -> Any:
        """Runs it as part of another pipeline, and returns its output Func or a tuple of them."""
        made = cls.__new__(cls)
        made._configure(None, generator_params)
        ports = {name: port for name, port in made._ports.items() if not port.is_output}
        given = dict(zip(ports, inputs, strict=False))
        if len(inputs) + len(named_inputs) != len(ports) or (given | named_inputs).keys() != ports.keys():
            raise CompileError(f"{cls.__name__}.call takes each of these inputs once: {', '.join(ports)}.")
        outputs = made._generate(
            {name: ports[name].bound_to(name, value) for name, value in (given | named_inputs).items()}
        )
        if made._requirements:
            raise CompileError("add_requirement is unsupported in a generator that is called. Use it in the outer one.")
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _configure(self, target: TargetLike, values: _Values) -> None:
        self._context = active_generator_context() if target is None else GeneratorContext(target)
        self._requirements: list[tuple[Any, ...]] = []
        declared = {name: value for base in reversed(type(self).__mro__) for name, value in vars(base).items()}
        parameters = {name: value for name, value in declared.items() if isinstance(value, _Parameter)}
        self._ports = {name: value for name, value in declared.items() if isinstance(value, _Port)}
        rest = dict(values or {})
        extra = {key.partition(".")[2]: str(rest.pop(key)) for key in list(rest) if key.startswith("autoscheduler.")}
        self._autoscheduler = AutoschedulerParams(rest.pop("autoscheduler", ""), extra)
        for name, parameter in parameters.items():
            setattr(self, name, parameter.value_from(name, rest.pop(name, parameter.default)))
        with self._context:
            self.configure()
        for name, port in self._ports.items():
            self._ports[name] = port.completed(name, rest.pop(f"{name}.type", None), rest.pop(f"{name}.dim", None))
        for name in rest:
            raise CompileError(f"{type(self).__name__} has no GeneratorParam {name}. It has: {', '.join(parameters)}.")

    def _generate(self, inputs: Mapping[str, Any]) -> list[Func]:
        outputs = {name: port.make(name) for name, port in self._ports.items() if port.is_output}
        vars(self).update({**inputs, **outputs})
        with self._context:
            self.generate()
        for name in outputs:
            if not getattr(self, name).defined():
                raise CompileError(f"{type(self).__name__}.generate() does not define its output {name}.")
        return [getattr(self, name) for name in outputs]

    def configure(self) -> None:
        """Runs before `generate`, and may add inputs and outputs."""

    def generate(self) -> None:
        """Defines and schedules the outputs."""
        raise CompileError(f"{type(self).__name__} needs a generate() method.")

    def add_input(self, name: str, declaration: Any) -> None:
        """For `configure`: declares another input or output."""
        if hasattr(self, name) or name in self._ports or not isinstance(declaration, _Port):
            raise CompileError(f"{type(self).__name__} can add {name} only once, and only as an input or an output.")
        self._ports[name] = declaration

    add_output = add_input

    def add_requirement(self, condition: ExprLike, *message: Any) -> None:
        """Makes each call fail, with this message, unless a condition on the inputs holds."""
        self._requirements.append((condition, *message))

    def context(self) -> GeneratorContext:
        """For running other generators with the same target."""
        return self._context

    def target(self) -> Target:
        """What it is being compiled for."""
        return self._context.target()

    def natural_vector_size(self, type: Type) -> int:
        """How many values of a type fill one of the target's vector registers."""
        return self.target().natural_vector_size(type)

    def using_autoscheduler(self) -> bool:
        """Whether `autoscheduler=` was given, so that what `generate` leaves unscheduled will be scheduled for it."""
        return bool(self._autoscheduler.name)

    @classmethod
    def compile_to_static_library(
        cls, prefix: PathLike, target: TargetLike = None, generator_params: _Values = None
    ) -> None:
        """Writes prefix.h and prefix.a, with a C function of the generator's name."""
        made = cls(get_target_from_environment() if target is None else target, generator_params)
        made.pipeline.compile_to_static_library(prefix, made.arguments, cls.name or cls.__name__, made.target())


def generator(name: str = "") -> Function[[type], type[Generator]]:
    """Makes a plain class a Generator, which is registered, and compiled, under this name or else the class's."""

    def decorate(plain: type) -> type[Generator]:
        members = {"name": name, "__module__": plain.__module__, "__doc__": plain.__doc__}
        made = type(plain.__name__, (plain, Generator), members)
        _registry[name or plain.__name__] = made, {}
        return made

    return decorate


def alias(**aliases: Mapping[str, Any]) -> Function[[type[Generator]], type[Generator]]:
    """Registers a generator under further names, each with other defaults for its parameters."""

    def decorate(made: type[Generator]) -> type[Generator]:
        _registry.update({name: (made, values) for name, values in aliases.items()})
        return made

    return decorate


def _create(name: str, target: TargetLike, values: _Values) -> Generator:
    if name not in _registry:
        raise CompileError(f"There is no generator called {name}. The generators are: {', '.join(_registry)}.")
    made, defaults = _registry[name]
    return made(target, {**defaults, **(values or {})})


def create_callable_from_generator(
    target: TargetLike | GeneratorContext, name: str, generator_params: _Values = None
) -> Callable:
    """Runs a registered generator, and compiles its pipeline just in time."""
    machine = target.target() if isinstance(target, GeneratorContext) else target
    return _create(name, machine, generator_params).compile_to_callable()


def main(argv: Sequence[str] | None = None) -> None:
    """The command line of a script that holds generators. It compiles one of them to files."""
    extensions = {"c_header": ".h", "static_library": ".a", "object": ".o", "assembly": ".s", "stmt": ".stmt"}
    extensions |= {"stmt_html": ".stmt.html", "device_code": ".ptx"}
    parser = argparse.ArgumentParser(description="Compiles a pipeline to a C header and a library.")
    parser.add_argument("-g", metavar="NAME", help="the generator to run, if there are several")
    parser.add_argument("-o", metavar="FOLDER", type=Path, required=True, help="where to write")
    parser.add_argument("-f", metavar="NAME", help="the C function's name")
    parser.add_argument("-n", metavar="NAME", help="the files' name, without an extension")
    parser.add_argument("-e", metavar="LIST", default="c_header,static_library", help=f"any of {','.join(extensions)}")
    parser.add_argument("-r", metavar="NAME", help="also writes the runtime as NAME.a")
    parser.add_argument("values", nargs="*", metavar="NAME=VALUE", help="the target, and the generator's parameters")
    flags = parser.parse_intermixed_args(argv)
    values = dict(value.partition("=")[::2] for value in flags.values)
    if "target" not in values:
        parser.error("there is no target: add target=host, or target=host-cuda-cuda_capability_80")
    if not set(kinds := flags.e.split(",")) <= extensions.keys():
        parser.error(f"-e takes: {', '.join(extensions)}")
    name = flags.g or (next(iter(_registry)) if len(_registry) == 1 else "")
    made = _create(name, values.pop("target"), values)
    flags.o.mkdir(parents=True, exist_ok=True)
    files = {OutputFileType[kind]: flags.o / ((flags.n or flags.f or name) + extensions[kind]) for kind in kinds}
    made.pipeline.compile_to(files, made.arguments, flags.f or name, made.target())
    if flags.r:
        compile_standalone_runtime(flags.o / f"{flags.r}.a", made.target())
