"""Small functions that are written in terms of the rest."""

from pathlib import Path
from typing import Any, Self

from sylvite._core import Expr, Func, Var, get_jit_target_from_environment
from sylvite.typing import ExprLike, TupleLike


class Tuple(tuple[Expr, ...]):
    """The several values that a Func may have at each point. A plain tuple or list serves as well."""

    def __new__(cls, *values: Any) -> Self:
        is_one_sequence = len(values) == 1 and hasattr(values[0], "__len__")
        return super().__new__(cls, map(Expr, values[0] if is_one_sequence else values))

    def size(self) -> int:
        """The number of elements."""
        return len(self)


def vars(names: str) -> tuple[Var, ...]:
    """A Var for each word: `x, y = vars("x y")`."""
    return tuple(map(Var, names.replace(",", " ").split()))


def funcs(names: str) -> tuple[Func, ...]:
    """A Func for each word: `f, g = funcs("f g")`."""
    return tuple(map(Func, names.replace(",", " ").split()))


def lambda_func(*vars_and_value: ExprLike) -> Func:
    """A Func defined on the spot, over these Vars and then the implicit ones in the value: `lambda_func(x, 2 * x)`."""
    if not vars_and_value:
        raise TypeError("lambda_func takes Vars and then a value.")
    func = Func()
    func[(*vars_and_value[:-1], Var("_"))] = vars_and_value[-1]
    return func


def _evaluate(value: TupleLike, may_use_gpu: bool) -> Any:
    func = Func("evaluate")
    func[()] = value
    if may_use_gpu and get_jit_target_from_environment().has_gpu_feature():
        func.gpu_single_thread()
    results = func.realize()
    return tuple(result[()] for result in results) if isinstance(results, tuple) else results[()]


def evaluate(value: TupleLike) -> Any:
    """The number that an expression with no Vars comes to, or a tuple of them. It is compiled and run."""
    return _evaluate(value, may_use_gpu=False)


def evaluate_may_gpu(value: TupleLike) -> Any:
    """The same, on the GPU if the environment's JIT target has one."""
    return _evaluate(value, may_use_gpu=True)


def install_dir() -> str:
    """The folder of an installed package's `include` and `lib`, which ahead-of-time code is built against."""
    return str(Path(__file__).parent)
