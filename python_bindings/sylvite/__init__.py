"""Sylvite: a scheduling language for NVIDIA GPUs.

Write what to compute as Funcs, schedule them, and call the result on NumPy, PyTorch, CuPy or JAX arrays with no copy.
Dimension 0 of a Func is an array's last axis, so `f[x, y]` is `array[y, x]`.
"""

from sylvite import typing as typing
from sylvite._core import *  # noqa: F403
from sylvite._core import Error as _Error
from sylvite._core import Report as _Report
from sylvite._core import Var as _Var
from sylvite._core import __version__ as __version__
from sylvite._generator import Generator as Generator
from sylvite._generator import GeneratorContext as GeneratorContext
from sylvite._generator import GeneratorParam as GeneratorParam
from sylvite._generator import InputBuffer as InputBuffer
from sylvite._generator import InputScalar as InputScalar
from sylvite._generator import OutputBuffer as OutputBuffer
from sylvite._generator import OutputScalar as OutputScalar
from sylvite._generator import active_generator_context as active_generator_context
from sylvite._generator import alias as alias
from sylvite._generator import create_callable_from_generator as create_callable_from_generator
from sylvite._generator import generator as generator
from sylvite._generator import main as main
from sylvite._halide import ExternFuncArgument as ExternFuncArgument
from sylvite._halide import VarOrRVar as VarOrRVar
from sylvite._halide import add_halide_names as _add_halide_names
from sylvite._halide import host_supports_target_device as host_supports_target_device
from sylvite._halide import target_feature_for_device_api as target_feature_for_device_api
from sylvite._jit import JitFunction as JitFunction
from sylvite._jit import jit as jit
from sylvite._notebook import report_as_html as _report_as_html
from sylvite._shorthand import Tuple as Tuple
from sylvite._shorthand import evaluate as evaluate
from sylvite._shorthand import evaluate_may_gpu as evaluate_may_gpu
from sylvite._shorthand import funcs as funcs
from sylvite._shorthand import install_dir as install_dir
from sylvite._shorthand import lambda_func as lambda_func
from sylvite._shorthand import vars as vars
from sylvite._tracing import ArrayArgument as ArrayArgument
from sylvite._tracing import same_shape as same_shape

HalideError = _Error
_Report._repr_html_ = _report_as_html  # type: ignore[attr-defined]
_add_halide_names()

# In a call, `_` stands for as many of `_0`, `_1`... as the call lacks.
_ = _Var("_")
_0, _1, _2, _3, _4, _5, _6, _7, _8, _9 = map(_Var.implicit, range(10))
