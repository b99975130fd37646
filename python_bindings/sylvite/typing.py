"""What Sylvite's functions accept, for type annotations."""

import os
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from sylvite._core import (
    Argument,
    Buffer,
    Expr,
    Func,
    FuncRef,
    FuncTupleElementRef,
    ImageParam,
    OutputImageParam,
    Param,
    Range,
    RDom,
    RVar,
    Target,
    Var,
)

Number: TypeAlias = int | float | np.integer[Any] | np.floating[Any]
LoopLike: TypeAlias = Var | RVar | RDom
ExprLike: TypeAlias = Expr | LoopLike | FuncRef | FuncTupleElementRef | Param | Number
TupleLike: TypeAlias = ExprLike | Sequence[ExprLike]
RegionLike: TypeAlias = Sequence[Range | Sequence[ExprLike | None]]
FuncLike: TypeAlias = Func | ImageParam | Buffer
ArgumentLike: TypeAlias = Argument | Param | OutputImageParam | Buffer
TargetLike: TypeAlias = Target | str | None
PathLike: TypeAlias = str | os.PathLike[str]
