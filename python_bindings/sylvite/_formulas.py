"""Sizes as plain data, to be worked out for a call's arguments. Those may be PyTorch's symbolic integers.

A formula is ("number", value), ("argument", name, type), ("extent", name, dimension), or else an operation, the type of
its result and its operands.
"""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

Formula: TypeAlias = tuple[Any, ...]


def _quotient(a: Any, b: Any) -> Any:
    return a // b if b > 0 else -(a // -b) if b < 0 else 0


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _quotient,
    "%": lambda a, b: a % abs(b) if b != 0 else 0,
    "min": min,
    "max": max,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    "&": operator.and_,
    "|": operator.or_,
    "not": operator.not_,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "select": lambda condition, a, b: a if condition else b,
    "cast": lambda a: math.trunc(a) if isinstance(a, float) else a,
    "abs": abs,
}
_FLOAT_OPERATIONS: dict[str, Callable[..., Any]] = {
    **_OPERATIONS,
    "/": operator.truediv,
    "%": operator.mod,
    "cast": float,
    "floor": math.floor,
    "ceil": math.ceil,
    "round": round,
    "trunc": math.trunc,
    "sqrt": math.sqrt,
}


def _as_type(value: Any, type: str) -> Any:
    return float(np.dtype(type).type(float(value))) if "float" in type else value


def evaluate(formula: Formula, values: Mapping[str, Any]) -> Any:
    """`values` has each number by its name, and each array's shape."""
    kind = formula[0]
    if kind == "number":
        return formula[1]
    if kind == "extent":
        return values[formula[1]][-1 - formula[2]]
    if kind == "argument":
        return _as_type(values[formula[1]], formula[2])
    operation = (_FLOAT_OPERATIONS if "float" in formula[1] else _OPERATIONS)[kind]
    return _as_type(operation(*(evaluate(operand, values) for operand in formula[2:])), formula[1])


def names_in(formula: Formula, kind: str) -> set[str]:
    """The names of the arguments that the formula uses as an "argument" or for an "extent"."""
    if formula[0] in ("number", "argument", "extent"):
        return {formula[1]} if formula[0] == kind else set()
    return set().union(*(names_in(operand, kind) for operand in formula[2:]))
