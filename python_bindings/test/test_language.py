import ctypes
import math

import numpy as np
import pytest

import sylvite as sv

x, y = sv.vars("x y")


def values(expr, count=4):
    return np.asarray(sv.lambda_func(x, expr).realize([count])).tolist()


def test_operators_mean_what_they_do_in_python():
    def compute(a):
        arithmetic = (a + 2, 2 + a, a - 2, 2 - a, a * 3, 3 * a, a // 2, 50 // abs(a), a % 4, 50 % abs(a), a**2, -a, +a)
        bits = (a & 6, 6 & a, a | 8, 8 | a, a ^ 5, 5 ^ a, a << 2, a >> 1, 1 << abs(a), 512 >> abs(a), ~a)
        return (*arithmetic, *bits, a < 1, a <= -7, a > 1, a >= -7, a == -7, a != -7, 1 < a)  # noqa: SIM300

    assert sv.evaluate(compute(sv.Expr(-7))) == compute(-7)
    assert sv.evaluate((sv.f32(7) / 2, 7 / sv.f32(2), sv.f32(-7) // 2, sv.Expr(7) / 2)) == (3.5, 3.5, -4, 3)


def test_conditions_combine_with_bitwise_operators():
    assert values((x > 0) & (x < 3)) == [False, True, True, False]
    assert values(~(x > 0) | (x == 3) & True) == [True, False, False, True]
    assert values(sv.select(x == 0, 5, x == 1, 6, 7)) == [5, 6, 7, 7]


@pytest.mark.parametrize(
    ("make", "type"),
    [
        (lambda: sv.Expr(1), sv.Int(32)),
        (lambda: sv.Expr(1.0), sv.Float(32)),
        (lambda: sv.Expr(True), sv.Bool()),
        (lambda: sv.u8(x) + 1, sv.UInt(8)),
        (lambda: 1 + sv.bf16(x), sv.BFloat(16)),
        (lambda: sv.f16(x) * 0.5, sv.Float(32)),
        (lambda: x + 2**31, sv.Int(64)),
        (lambda: sv.u32(x) * 2654435761, sv.UInt(32)),
        (lambda: sv.u64(x) & (2**64 - 1), sv.UInt(64)),
        (lambda: sv.min(1, 2, sv.u8(x), 3), sv.UInt(8)),
        (lambda: np.float32(2) * x, sv.Float(32)),
        (lambda: np.int64(2) * sv.u8(x), sv.UInt(8)),
    ],
)
def test_literals_take_types_as_in_cpp(make, type):
    assert make().type() == type


def test_wide_literals_keep_their_bits():
    wide = (sv.f64(0.1), sv.f64(1) * 0.1, sv.i64(-(2**40)), sv.u64(2**64 - 1), sv.select(True, 0.1, sv.f64(0)))
    assert sv.evaluate(wide) == (0.1, 0.1, -(2**40), 2**64 - 1, 0.1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sv.u8(x) + 256, "The constant 256 in operator\\+ takes the type of the other operand, and a uint8"),
        (lambda: sv.u64(2**64), "does not fit in 64 bits"),
        (lambda: x * 1e39, "does not fit in a float32"),
        (lambda: 0 < x < 3, "no truth value.*select"),
        (lambda: max(x, 1), "Sylvite's min and max"),
        (lambda: sv.Func("f")[x] % 2, "f .*defin"),
        (lambda: (sv.Func("f")[x] + 1) * 2, "f .*defin"),
        (lambda: sv.sin(sv.Func("f")[x] + 1), "f .*defin"),
    ],
)
def test_bad_expressions_say_why(make, message):
    with pytest.raises(sv.CompileError, match=message):
        make()


def test_other_objects_are_not_expressions():
    with pytest.raises(TypeError):
        x + "1"
    with pytest.raises(TypeError, match="not a slice"):
        sv.Func()[:] = 0
    with pytest.raises(TypeError):
        list(sv.lambda_func(x, x))


def test_math_functions_are_the_ones_that_they_name():
    names = "sqrt exp log erf sin cos tan asin acos atan sinh cosh tanh asinh atanh floor ceil trunc".split()  # noqa: SIM905
    results = sv.evaluate([getattr(sv, name)(0.375) for name in names])
    assert results == pytest.approx([getattr(math, name)(0.375) for name in names], rel=1e-6)
    mixed = (sv.atan2(1.0, 2.0), sv.fma(2.0, 3.0, 4.0), sv.clamp(9, 1, 5), sv.lerp(2.0, 4.0, 0.25), sv.max(1, 7, 3))
    assert sv.evaluate(mixed) == pytest.approx((math.atan2(1, 2), 10, 5, 2.5, 7))


def test_fixed_point_and_casts():
    a, b = sv.u8(200), sv.u8(101)
    results = (
        sv.saturating_add(a, b),
        sv.widening_mul(a, b),
        sv.rounding_halving_add(a, b),
        sv.rounding_shift_right(b, 1),
        sv.mul_shift_right(a, b, 8),
        sv.u8_sat(300),
        sv.i8(a),
        sv.reinterpret(sv.UInt(16), sv.bf16(1)),
        sv.concat_bits([a, b]),
        sv.f16(0.1),
    )
    assert sv.evaluate(results) == (255, 20200, 151, 51, 78, 255, -56, 0x3F80, 101 * 256 + 200, float(np.float16(0.1)))


def test_updates_and_reduction_domains():
    data = sv.Buffer(np.array([[0, 1, 1], [3, 1, 3]], np.uint8))
    r = sv.RDom(data)
    r.where(r.x + r.y > 0)
    histogram = sv.lambda_func(x, 0)
    histogram[sv.clamp(sv.i32(data[r.x, r.y]), 0, 3)] += 1
    histogram[x] *= 10
    histogram[0] -= 4
    histogram[x] /= 2
    assert histogram.num_update_definitions() == 4
    assert np.asarray(histogram.realize([4])).tolist() == [-2, 15, 0, 10]


def test_adding_to_a_named_call_defines_nothing():
    f = sv.lambda_func(x, x * x)
    total = f[x]
    total += f[x + 1]
    total += 1
    assert not f.has_update_definition()
    assert values(total) == [2, 6, 14, 26]


def test_tuples():
    f, g = sv.funcs("f g")
    f[x] = (x, x * 0.5)
    f[x] += (1, 2.0)
    f[x][0] *= 2
    whole, half = f[x]
    g[x] = sv.select(x > 0, f[x], sv.Tuple(-whole, -half))
    first, second = g.realize([2])
    assert (np.asarray(first).tolist(), np.asarray(second).tolist()) == ([-2, 4], [-2, 2.5])
    assert sv.evaluate(sv.mux(1, [(1, 2), (3, 4)])) == (3, 4)
    assert values(sv.mux(x, [5, 6, 7])) == [5, 6, 7, 7]


def test_inline_reductions():
    r = sv.RDom([(1, 4)])
    parabola = (r - 3) * (r - 3)
    results = (sv.sum(r), sv.product(r, r.x), sv.maximum(parabola, sv.Func("top")), *sv.argmin(parabola))
    assert sv.evaluate(results) == (10, 24, 4, 3, 0)


@pytest.mark.parametrize(
    ("name", "mode"),
    [("repeat_edge", "edge"), ("repeat_image", "wrap"), ("mirror_image", "symmetric"), ("mirror_interior", "reflect")],
)
def test_boundary_conditions(name, mode):
    row = np.array([1, 2, 3], np.int32)
    extend = getattr(sv.BoundaryConditions, name)
    assert values(extend(sv.Buffer(row))[x - 2], 7) == np.pad(row, 2, mode).tolist()
    assert values(extend(sv.lambda_func(x, x + 1), [(0, 3)])[x - 2], 7) == np.pad(row, 2, mode).tolist()


def test_constant_exterior_and_missing_bounds():
    image = sv.ImageParam(sv.UInt(8), 1)
    image.set(np.array([1, 2], np.uint8))
    assert values(sv.BoundaryConditions.constant_exterior(image, 9)[x - 1]) == [9, 1, 2, 9]
    with pytest.raises(sv.CompileError, match="no bounds of its own"):
        sv.BoundaryConditions.repeat_edge(sv.lambda_func(x, x))


def test_implicit_variables():
    f = sv.Func()
    f[sv._] = sv.lambda_func(x, y, x + 10 * y)[sv._] + sv._0
    assert np.asarray(f.realize([2, 2])).tolist() == [[0, 2], [10, 12]]


def test_params_and_their_ranges():
    step = sv.Param(sv.Int(8), "step", -3)
    step.set_range(None, 5)
    assert (step.get(), values(x * step)) == (-3, [0, -3, -6, -9])
    with pytest.raises(OverflowError, match="step is a int8, which cannot hold 128"):
        step.set(128)
    step.set(6)
    with pytest.raises(sv.RuntimeError, match="step") as failure:
        values(x * step)
    assert failure.value.code == -10


def test_print_and_require(capsys):
    assert values(sv.print_when(x == 2, x * 2, "at", x)) == [0, 2, 4, 6]
    assert capsys.readouterr().out == "4 at 2\n"
    with pytest.raises(sv.RuntimeError, match="too far: 3"):
        values(sv.require(x < 3, x, "too far:", x))


def test_c_functions():
    triple = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(lambda value: 3 * value)
    pipeline = sv.Pipeline(sv.lambda_func(x, sv.call_extern(sv.Int(32), "triple", [x], sv.Purity.Pure)))
    pipeline.set_jit_externs({"triple": ctypes.cast(triple, ctypes.c_void_p).value})
    assert np.asarray(pipeline.realize([3])).tolist() == [0, 3, 6]


def test_an_extern_stage_gets_its_arguments():
    seen = []
    stage = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_float, ctypes.c_void_p)(lambda value, _: seen.append(value) or 0)
    f = sv.Func("f")
    f.define_extern("stage", [2.5], sv.Int(32), 1)
    f.pipeline().set_jit_externs({"stage": ctypes.cast(stage, ctypes.c_void_p).value})
    f.realize(np.zeros(3, np.int32))
    assert set(seen) == {2.5}


def test_exceptions_share_a_base():
    for error in (sv.CompileError, sv.RuntimeError, sv.InternalError):
        assert issubclass(error, sv.Error)
    assert issubclass(sv.HalideError, RuntimeError)


def test_a_callable_knows_which_outputs_it_updates_in_place():
    x = sv.Var("x")
    gaps, scratch, edited, filled = sv.funcs("gaps scratch edited filled")
    gaps[x] = sv.select(x > 1, x, sv.undef(sv.Int(32)))
    scratch[x] = sv.undef(sv.Int(32))
    scratch[x] = x
    edited[x] = (gaps[x] + 1, x)
    filled[x] = scratch[x]
    filled[x] += 1
    assert sv.Pipeline([edited, filled]).compile_to_callable([], "host").updates_in_place() == [True, False, False]
