"""float8 in casts, buffers and matmuls, and float32 that is split for the tensor cores."""

import ml_dtypes
import numpy as np
import pytest
from algorithms import float32_matmul
from checks import CPU, SM_80, SM_90, assert_close, exact, matrix_instructions, random, skip_unless_it_runs
from pipelines import scheduled

import sylvite as sv

x, y = sv.vars("x y")
FORMATS = {"e4m3": (sv.Float8E4M3(), ml_dtypes.float8_e4m3fn), "e5m2": (sv.Float8E5M2(), ml_dtypes.float8_e5m2)}
each_format = pytest.mark.parametrize("name", FORMATS)
# Only sm_90 of these converts in hardware.
each_target = pytest.mark.parametrize("target", [CPU, SM_80, SM_90])


def mapped(function, array, target):
    skip_unless_it_runs(target)
    source, out = sv.ImageParam(sv.Buffer(array).type(), 1, "source"), sv.Func("out")
    out[x] = function(source[x])
    out.vectorize(x, 4, sv.TailStrategy.GuardWithIf)
    source.set(array)
    return np.asarray(scheduled(out, target).realize([len(array)], target))


def every_value(dtype):
    bits = 8 * np.dtype(dtype).itemsize
    return np.arange(2**bits).astype(f"uint{bits}").view(dtype)


def saturated(values, dtype):
    """ml_dtypes rounds to nearest even too, but overflows to infinity or NaN."""
    greatest = float(ml_dtypes.finfo(dtype).max)
    with np.errstate(invalid="ignore"):
        return np.clip(values.astype(np.float32), -greatest, greatest).astype(dtype)


def assert_same(found, wanted):
    """In the signs of zeros too, but not in the bits of NaNs."""
    assert found.dtype == wanted.dtype
    np.testing.assert_array_equal(exact(found), exact(wanted))
    numbers = ~np.isnan(exact(wanted))
    np.testing.assert_array_equal(np.signbit(exact(found))[numbers], np.signbit(exact(wanted))[numbers])


@each_target
@each_format
def test_every_float8_widens_exactly(name, target):
    values = every_value(FORMATS[name][1])
    assert_same(mapped(sv.f32, values, target), values.astype(np.float32))


@each_target
@each_format
def test_narrowing_rounds_to_even_and_saturates(name, target):
    type, dtype = FORMATS[name]
    values = every_value(dtype).astype(np.float32)
    finite = np.unique(values[np.isfinite(values)])
    ties = (finite[1:] + finite[:-1]) / 2
    beside_ties = [np.nextafter(ties, np.float32(end)) for end in (-np.inf, np.inf)]
    extremes = np.float32([1e-45, 1e-20, 464, 465, 61440, 65536, 3e38, np.inf])
    floats = np.concatenate([values, ties, *beside_ties, extremes, -extremes])
    assert_same(mapped(lambda e: sv.cast(type, e), floats, target), saturated(floats, dtype))


@each_target
@pytest.mark.parametrize("source", [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2])
def test_every_narrow_float_becomes_e4m3(source, target):
    type, dtype = FORMATS["e4m3"]
    values = every_value(source)
    assert_same(mapped(lambda e: sv.cast(type, e), values, target), saturated(values, dtype))


@pytest.mark.parametrize("target", [CPU, SM_90])
def test_a_float64_is_rounded_once(target):
    # By way of float32 each would be a tie, and go to its even neighbour.
    values = np.array([1.0625 + 2**-40, 1.1875 - 2**-40, -1e300])
    assert exact(mapped(lambda e: sv.cast(sv.Float8E4M3(), e), values, target)).tolist() == [1.125, 1.125, -448]


@pytest.mark.parametrize("target", [CPU, SM_90])
@each_format
def test_arithmetic_rounds_and_saturates(name, target):
    values = every_value(FORMATS[name][1])
    assert_same(mapped(lambda e: e * e, values, target), saturated(values.astype(np.float32) ** 2, values.dtype))


@each_format
def test_a_buffer_shares_an_array(name):
    type, dtype = FORMATS[name]
    array = np.array([[1.5, -2], [0.25, 4]], dtype)
    buffer = sv.Buffer(array)
    assert (buffer.type(), buffer[0, 1]) == (type, 0.25)
    buffer[1, 0] = 1e9
    assert array[0, 1] == ml_dtypes.finfo(dtype).max
    assert np.asarray(buffer).dtype == dtype
    assert np.shares_memory(np.asarray(buffer), array)


def matrices(type, *names):
    return [sv.ImageParam(type, 2, name).set_estimates([(0, 4096), (0, 4096)]) for name in names]


def compiled_for(out, inputs, target):
    skip_unless_it_runs(target)
    out.set_estimates([(0, 4096), (0, 4096)]).autoschedule(target)
    return out.compile_to_callable(inputs, target)


@pytest.mark.parametrize(("first", "second"), [("e4m3", "e4m3"), ("e5m2", "e4m3")])
def test_a_matmul_with_a_scale_for_each_row(first, second):
    (a,), (b,) = matrices(FORMATS[first][0], "a"), matrices(FORMATS[second][0], "b")
    of_a, of_b = (sv.ImageParam(sv.Float(32), 1, name) for name in ("of_a", "of_b"))
    k = sv.RDom([(0, a.width())])
    out = sv.Func("out")
    out[x, y] = sv.sum(sv.f32(a[k, y]) * sv.f32(b[k, x])) * of_a[y] * of_b[x]
    compiled = compiled_for(out, [a, b, of_a, of_b], SM_90)
    assert matrix_instructions(compiled.ptx()) == {f"wgmma {first}"}
    for rows, columns, depth in [(130, 72, 272), (5, 131, 77)]:
        left, right = (
            random(1, rows, depth, dtype=FORMATS[first][1]),
            random(2, columns, depth, dtype=FORMATS[second][1]),
        )
        row_scales, column_scales, found = random(3, rows), random(4, columns), random(5, rows, columns)
        compiled(left, right, row_scales, column_scales, found)
        # Within one step, the tensor cores keep only about 14 bits of a float8 sum.
        assert_close(found, exact(left) @ exact(right).T * row_scales[:, None] * column_scales, 2**-9)


def tiles_by_hand(out, product, k, operands):
    (xi, yi, group), step, inner = sv.vars("xi yi group"), sv.RVar("step"), sv.RVar("inner")
    out.tile(x, y, xi, yi, 64, 64).gpu_blocks(x, y)
    product.compute_at(out, x).store_in(sv.MemoryType.Register)
    product.update().split(k, step, inner, 128).split(y, group, yi, 64).reorder(x, yi, inner, group, step)
    product.update().gpu_warpgroups(group).tile_matmul(inner, x, yi)
    for operand in operands:
        operand.in_().compute_at(product, step).store_in(sv.MemoryType.GPUShared).gpu_copy()


@pytest.mark.parametrize("how", ["by hand", "scaled products", "scaled operands"])
def test_a_matmul_with_a_scale_for_each_block(how):
    a, b = matrices(sv.Float8E4M3(), "a", "b")
    of_a, of_b = (sv.ImageParam(sv.Float(32), 2, name) for name in ("of_a", "of_b"))
    k = sv.RDom([(0, a.width())])
    factors, scales = (sv.f32(a[k, y]), sv.f32(b[k, x])), (of_a[k // 128, y], of_b[k // 128, x // 128])
    product, out = sv.funcs("product out")
    if how == "scaled operands":
        product[x, y] += (factors[0] * scales[0]) * (factors[1] * scales[1])
    else:
        product[x, y] += factors[0] * factors[1] * scales[0] * scales[1]
    out[x, y] = product[x, y]
    if how == "by hand":
        tiles_by_hand(out, product, k, [a, b])
    compiled = compiled_for(out, [a, b, of_a, of_b], SM_90)
    assert matrix_instructions(compiled.ptx()) == {"wgmma e4m3"}

    left, right = (random(rows, rows, 304, dtype=ml_dtypes.float8_e4m3fn) for rows in (70, 136))
    row_scales, block_scales, found = random(3, 70, 3), random(4, 2, 3), random(5, 70, 136)
    compiled(left, right, row_scales, block_scales, found)
    scaled_left = exact(left) * row_scales.repeat(128, 1)[:, :304]
    scaled_right = exact(right) * block_scales.repeat(128, 0).repeat(128, 1)[:136, :304]
    assert_close(found, scaled_left @ scaled_right.T, 2**-9)


@pytest.mark.parametrize("target", [SM_80, SM_90])
def test_split_float32_is_as_accurate_as_float32(target):
    skip_unless_it_runs(target)
    left, right = random(1, 70, 516), random(2, 72, 516)
    wanted = exact(left) @ exact(right).T

    def error_of(precision):
        algorithm, found = float32_matmul(), np.empty(wanted.shape, np.float32)
        choices = sv.AutoschedulerParams("Sylvite", {"matmul_precision": str(precision.value)})
        algorithm.out.pipeline().apply_autoscheduler(target, choices)
        compiled = algorithm.out.compile_to_callable(algorithm.inputs, target)
        assert matrix_instructions(compiled.ptx()) == {"wgmma tf32" if target == SM_90 else "mma tf32"}
        compiled(left, right, found)
        return np.linalg.norm(found - wanted)

    in_float32 = sum(np.outer(*columns) for columns in zip(left.T, right.T, strict=True))
    plain_error = np.linalg.norm(in_float32 - wanted)
    assert error_of(sv.MatmulPrecision.SplitFloat32) < 2 * plain_error
    assert error_of(sv.MatmulPrecision.TF32) > 100 * plain_error


HALVES = {"bf16": (sv.BFloat(16), ml_dtypes.bfloat16), "f16": (sv.Float(16), np.float16)}


@each_target
@pytest.mark.parametrize("name", HALVES)
@pytest.mark.parametrize("mask, offset", [(15, -8), (127, -128), (255, -128), (1023, 0), (1023, 1), (65535, -7)])
def test_integers_of_a_known_range_round_once(name, mask, offset, target):
    type, dtype = HALVES[name]
    values = every_value(np.uint16)[::13].copy()
    found = mapped(lambda value: sv.cast(type, sv.i32(value & mask) + offset), values, target)
    with np.errstate(over="ignore"):
        assert_same(found, ((values & mask).astype(np.float32) + offset).astype(dtype))


@each_target
@pytest.mark.parametrize("name", HALVES)
def test_each_step_on_16_bit_floats_is_rounded(name, target):
    type, dtype = HALVES[name]
    values = every_value(dtype)[::7].copy()
    factor, term = np.array([1.3, 0.7], dtype)
    found = mapped(lambda value: (value * sv.cast(type, 1.3) + sv.cast(type, 0.7)) - value, values, target)
    with np.errstate(all="ignore"):
        assert_same(found, (values * factor + term) - values)
