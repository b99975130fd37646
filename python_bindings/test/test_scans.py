"""`gpu_scan` within a warp, within a block and across blocks."""

import numpy as np
import pytest
from checks import GPU, assert_close, exact, kernel_count, random

import sylvite as sv

x, y, point, thread = sv.vars("x y point thread")
# Threads, the points of each, and whether the tiles are blocks.
TILINGS = {"warp": (32, 1, False), "block": (96, 3, False), "blocks": (64, 2, True)}
each_tiling = pytest.mark.parametrize("tiling", TILINGS)


def scanner(total, inputs, tiling, runs_backwards=False):
    threads, points, are_blocks = TILINGS[tiling]
    out = sv.Func("out")
    out[x, y] = total[x, y]
    out.output_buffers()[0].dim(0).set_min(0)
    if runs_backwards:
        out.reverse(x)
    out.split(x, x, point, points).split(x, x, thread, threads).unroll(point).gpu_threads(thread)
    out.gpu_blocks(*([x, y] if are_blocks else [y]))
    origin = out.output_buffers()[0].dim(0).max() if runs_backwards else 0
    total.gpu_scan(sv.LoopLevel(out, x), threads, points, None if are_blocks else sv.LoopLevel(out, y), origin)
    compiled = out.compile_to_callable(inputs, GPU)
    assert "shfl" in compiled.ptx()
    assert kernel_count(compiled.ptx()) == (3 if are_blocks else 1)

    def run(*arrays):
        found = [np.full_like(arrays[0], 77) for _ in range(total.outputs())]
        compiled(*arrays, *found)
        return found if len(found) > 1 else found[0]

    return run


def lengths(tiling):
    tile = TILINGS[tiling][0] * TILINGS[tiling][1]
    return 1, tile - 1, tile, tile + 1, 3 * tile + 17


def integers(seed, length, dtype=np.uint32):
    return np.random.default_rng(seed).integers(2**31, size=(2, length)).astype(dtype)


def image(type, name="a"):
    a = sv.ImageParam(type, 2, name)
    return a, sv.RDom([(0, a.width())], "r")


def recurrence(step, start, *arrays):
    """Along each row, one point after another."""
    results = [start]
    for column in zip(*(array.T for array in arrays), strict=True):
        results.append(step(results[-1], *column))
    return np.stack(results[1:], 1)


@each_tiling
def test_a_sum_that_starts_from_a_value(tiling):
    a, r = image(sv.UInt(32))
    total = sv.Func("total")
    total[x, y] = sv.u32(y + 5)
    total[r, y] = total[r - 1, y] + a[r, y]
    run = scanner(total, [a], tiling)
    for length in lengths(tiling):
        values = integers(1, length)
        np.testing.assert_array_equal(run(values), values.cumsum(1, np.uint32) + np.uint32([[5], [6]]))


@each_tiling
def test_a_linear_recurrence_keeps_its_order(tiling):
    (a, r), (b, _) = image(sv.UInt(32)), image(sv.UInt(32), "b")
    state = sv.Func("state")
    state[x, y] = sv.u32(3)
    state[r, y] = a[r, y] * state[r - 1, y] + b[r, y]
    run = scanner(state, [a, b], tiling)
    for length in lengths(tiling):
        # An odd factor forgets nothing as it wraps, so any two steps that were swapped would show.
        factors, terms = integers(1, length) | 1, integers(2, length)
        wanted = recurrence(lambda old, a, b: a * old + b, np.uint32([3, 3]), factors, terms)
        np.testing.assert_array_equal(run(factors, terms), wanted)


@each_tiling
def test_a_running_maximum_from_a_first_point(tiling):
    a = sv.ImageParam(sv.Float(32), 2, "a")
    r = sv.RDom([(1, a.width() - 1)])
    top = sv.Func("top")
    top[x, y] = 0.0
    top[0, y] = a[0, y]
    top[r, y] = sv.max(top[r - 1, y], a[r, y])
    run = scanner(top, [a], tiling)
    for length in lengths(tiling):
        values = random(1, 2, length) + np.linspace(-20, -10, length, dtype=np.float32)
        values[1, length // 2] = np.nan
        np.testing.assert_array_equal(run(values), np.maximum.accumulate(values, 1))


@each_tiling
def test_a_sum_of_the_points_after_each(tiling):
    a, r = image(sv.UInt(32))
    total, at = sv.Func("total"), a.width() - 1 - r
    total[x, y] = sv.u32(0)
    total[at - 1, y] = total[at, y] + a[at, y]
    run = scanner(total, [a], tiling, runs_backwards=True)
    for length in lengths(tiling):
        values = integers(1, length)
        np.testing.assert_array_equal(run(values), values[:, ::-1].cumsum(1, np.uint32)[:, ::-1] - values)


@pytest.mark.parametrize("tiling", ["block", "blocks"])
@pytest.mark.parametrize(
    "step",
    [
        lambda choose, old, new: choose(new % 50 == 0, new, old + new),
        lambda choose, old, new: choose(new % 50 != 0, old, new * 0) ^ new,
        lambda choose, old, new: choose(new % 50 == 0, new, old),
    ],
    ids=["sum", "xor", "fill"],
)
def test_a_scan_that_starts_afresh(tiling, step):
    a, r = image(sv.UInt(32))
    total = sv.Func("total")
    total[x, y] = sv.u32(9)
    total[r, y] = step(sv.select, total[r - 1, y], a[r, y])
    values = integers(1, lengths(tiling)[-1])
    wanted = recurrence(lambda old, new: step(np.where, old, new), np.uint32([9, 9]), values)
    np.testing.assert_array_equal(scanner(total, [a], tiling)(values), wanted)


def test_a_decay_of_floats():
    a, r = image(sv.Float(32))
    state = sv.Func("state")
    state[x, y] = 0.0
    state[r, y] = state[r - 1, y] * 0.99 + a[r, y]
    values = random(1, 2, 1001)
    wanted = recurrence(lambda old, a: old * np.float32(0.99) + a, np.zeros(2), exact(values))
    assert_close(scanner(state, [a], "block")(values), wanted)


def test_more_tiles_than_one_tile_of_their_totals_holds():
    a, r = image(sv.UInt(8))
    total = sv.Func("total")
    total[x, y] = sv.u8(0)
    total[r, y] = total[r - 1, y] + a[r, y]
    values = integers(1, 2100 * 128 + 5, np.uint8)[:1]
    np.testing.assert_array_equal(scanner(total, [a], "blocks")(values), values.cumsum(1, np.uint8))


@pytest.mark.parametrize(
    ("step", "threads", "message"),
    [
        (lambda f, r, new: f[r - 1, y] * f[r - 1, y] + new, 32, "its step is not known to be associative"),
        (lambda f, r, new: new - f[r - 1, y] / 2, 32, "its step is not known to be associative"),
        (lambda f, r, new: f[r - 2, y] + new, 32, "each step may read only the point before it"),
        (lambda f, r, new: r.where(new > 0) or f[r - 1, y] + new, 32, r"its last update .* no where\(\)"),
        (lambda f, r, new: f[r - 1, y] + new, 48, "a tile has whole warps.* not 48 and 1"),
    ],
)
def test_what_cannot_be_scanned_is_refused(step, threads, message):
    a, r = image(sv.Int(32))
    total, out = sv.funcs("total out")
    total[x, y] = 0
    total[r, y] = step(total, r, a[r, y])
    out[x, y] = total[x, y]
    with pytest.raises(sv.CompileError, match=rf"total\.gpu_scan: {message}"):
        total.gpu_scan(sv.LoopLevel(out, x), threads, 1)
