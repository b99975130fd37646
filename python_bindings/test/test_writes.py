"""Kernels that add to their output atomically, or that overwrite their input."""

import re

import numpy as np
import pytest
from checks import CPU, GPU, SM_80, SM_90, assert_close, exact, random, skip_unless_it_runs, softmax
from ml_dtypes import bfloat16

import sylvite as sv

x, y, lane, thread = sv.vars("x y lane thread")


def atomics_of(compiled):
    return set(re.findall(r"^\s*red\.\S*add\.(?:noftz\.)?(\S+)", compiled.ptx(), re.M))


@pytest.mark.parametrize(
    ("type", "dtype", "target", "wanted"),
    [
        (sv.Float(32), np.float32, SM_90, {"v4.f32"}),
        (sv.Float(16), np.float16, SM_90, {"v4.f16x2"}),
        (sv.BFloat(16), bfloat16, SM_90, {"v4.bf16x2"}),
        (sv.Float(32), np.float32, SM_80, set()),
        (sv.Float(16), np.float16, SM_80, {"f16x2"}),
    ],
)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_vectorized_scatter_adds_several_elements_at_once(type, dtype, target, wanted, sign):
    skip_unless_it_runs(target)
    rows, ids = sv.ImageParam(type, 2, "rows"), sv.ImageParam(sv.Int(32), 1, "ids")
    r, out = sv.RDom([(0, ids.width())]), sv.Func("out")
    out[x, y] = sv.cast(type, 0)
    place = x, sv.clamp(ids[r], 0, 4)
    out[place] = out[place] + rows[x, r] if sign > 0 else out[place] - rows[x, r]
    update = out.update().atomic().split(x, x, lane, 8).vectorize(lane).split(x, x, thread, 32)
    update.reorder(lane, thread, x, r).gpu_threads(thread).gpu_blocks(x, r)
    compiled = out.compile_to_callable([rows, ids], target)
    assert atomics_of(compiled) == wanted
    generator = np.random.default_rng(1)
    for width in (296, 37):
        values, places = generator.integers(-4, 5, (23, width)), generator.integers(5, size=23, dtype=np.int32)
        found, sums = np.ones((5, width), dtype), np.zeros((5, width))
        compiled(values.astype(dtype), places, found)
        np.add.at(sums, places, sign * values)
        np.testing.assert_array_equal(exact(found), sums)


def row_softmax():
    a = sv.ImageParam(sv.Float(32), 2, "a")
    r = sv.RDom([(0, a.width())])
    top, total, out = sv.funcs("top total out")
    top[y] = sv.maximum(a[r, y])
    total[y] += sv.exp(a[r, y] - top[y])
    out[x, y] = sv.exp(a[x, y] - top[y]) / total[y]
    return a, r, top, total, out


@pytest.mark.parametrize("target", [CPU, GPU])
@pytest.mark.parametrize("width", [64, 4096, 50000])
def test_an_autoscheduled_row_kernel_runs_in_place(target, width):
    a, *_, out = row_softmax()
    for each in (a, out):
        each.set_estimates([(0, width), (0, 8192)])
    out.autoschedule(target)
    compiled = out.compile_to_callable([a], target)
    for shape in [(9, 1031), (3, 64)]:
        values = random(1, *shape)
        wanted = softmax(exact(values))
        compiled(values, values)
        assert_close(values, wanted)


def test_threads_that_each_read_the_whole_row_wait_before_they_store():
    a, _, top, total, out = row_softmax()
    out.split(x, x, thread, 64).gpu_threads(thread).gpu_blocks(y)
    for each in (top, total):
        each.compute_at(out, y).store_in(sv.MemoryType.Register)
    values = random(1, 3, 100)
    wanted = softmax(exact(values))
    out.compile_to_callable([a], GPU)(values, values)
    assert_close(values, wanted)


@pytest.mark.parametrize("fault", ["a row takes several blocks", "it reads the next row", "it reads a neighbour"])
def test_rows_that_may_be_overwritten_too_soon_are_refused(fault):
    a = sv.ImageParam(sv.Float(32), 2, "a")
    r = sv.RDom([(0, a.width())])
    total, out = sv.funcs("total out")
    total[y] += a[r, sv.min(y + 1, a.height() - 1) if fault == "it reads the next row" else y]
    out[x, y] = a[sv.max(x - 1, 0) if fault == "it reads a neighbour" else x, y] / total[y]
    out.split(x, x, thread, 64).gpu_threads(thread)
    blocks = (x, y) if fault == "a row takes several blocks" else (y,)
    total.compute_at(out.gpu_blocks(*blocks), blocks[0])
    values = random(1, 3, 100)
    with pytest.raises(sv.RuntimeError, match="cannot run in place"):
        out.compile_to_callable([a], GPU)(values, values)


def test_jit_makes_no_copy_of_rows_that_it_assigns_to():
    @sv.jit(target=GPU)
    def center(a):
        r, mean = sv.RDom([(0, a.width())]), sv.Func("mean")
        mean[y] = sv.sum(a[r, y]) / a.width()
        a[x, y] = a[x, y] - mean[y]

    values = random(1, 2, 150, 512)
    wanted = exact(values) - exact(values).mean(-1, keepdims=True)
    center.compiled(values)(values, values)
    assert_close(values, wanted)
