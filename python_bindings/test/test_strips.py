"""Rows and the sums of their columns in one kernel, as the autoscheduler finds it."""

import numpy as np
import pytest
from checks import GPU, assert_close, exact, kernel_count, random

import sylvite as sv

x, y, b = sv.vars("x y b")


def compile_for(outputs, a, estimate):
    """Each output has the last of the dimensions of `a`, or else only its first."""
    a.set_estimates([(0, extent) for extent in estimate])
    for d in range(a.dimensions()):
        a.dim(d).set_min(0)
    for out in outputs:
        out.set_estimates([(0, extent) for extent in estimate[: out.dimensions()]])
        for buffer in out.output_buffers():
            for d in range(out.dimensions()):
                buffer.dim(d).set_bounds(0, a.dim(d).extent())
    pipeline = sv.Pipeline(outputs)
    schedule = pipeline.autoschedule(GPU)
    return pipeline.compile_to_callable([a], GPU), "a strip of rows" in schedule.to_text()


def run(compiled, values, *shapes):
    results = [np.full(shape, 77, values.dtype) for shape in shapes]
    compiled(values, *results)
    return results


@pytest.mark.parametrize("batch", [(), (3,)])
def test_a_sum_of_columns_that_reads_the_rows_reduction(batch):
    a = sv.ImageParam(sv.Float(32), 2 + len(batch), "a")
    outer = [y, b][: 1 + len(batch)]
    r, rows = sv.RDom([(0, a.width())]), sv.RDom([(0, a.dim(d).extent()) for d in range(1, a.dimensions())])
    row = [rows[i] for i in range(len(outer))]
    scale, out, total, mean = sv.funcs("scale out total mean")
    scale[outer] = sv.rsqrt(sv.sum(a[[r, *outer]] ** 2) + 1)
    out[[x, *outer]] = a[[x, *outer]] * scale[outer]
    total[x] += a[[x, *row]] * scale[row]
    mean[x] = total[x] / 2
    compiled, has_strips = compile_for([out, mean], a, (256, 32768, *batch))
    assert has_strips
    assert kernel_count(compiled.ptx()) == 2
    # The last is wider than a block's tile, and the one before has several rows to a strip.
    for shape in [(1, 1), (7, 256), (4001 // (batch or (1,))[0], 12), (5, 601)]:
        values = random(1, *batch, *shape)
        wanted = exact(values) / np.sqrt((exact(values) ** 2).sum(-1, keepdims=True) + 1)
        found, means = run(compiled, values, values.shape, shape[1])
        assert_close(found, wanted)
        assert_close(means, wanted.reshape(-1, shape[1]).sum(0) / 2)


@pytest.mark.parametrize("shape", [(0, 9), (3001, 5), (4, 1100)])
def test_several_folds_beside_two_pointwise_outputs(shape):
    a = sv.ImageParam(sv.Int(32), 2, "a")
    row = sv.RDom([(0, a.height())])
    twice, square, total, top = sv.funcs("twice square total top")
    twice[x, y] = a[x, y] * 2
    square[x, y] = a[x, y] * a[x, y]
    total[x] = 5
    total[x] += a[x, row]
    top[x] = -1000
    top[x] = sv.max(top[x], a[x, row] - row)
    compiled, has_strips = compile_for([twice, square, total, top], a, (4096, 8192))
    assert has_strips
    values = np.random.default_rng(1).integers(-99, 99, shape, dtype=np.int32)
    tops = (values - np.arange(shape[0])[:, None]).max(0, initial=-1000)
    found = run(compiled, values, shape, shape, shape[1], shape[1])
    for result, wanted in zip(found, (values * 2, values**2, values.sum(0) + 5, tops), strict=True):
        np.testing.assert_array_equal(result, wanted)


def test_rows_that_need_the_sums_wait_for_them():
    a = sv.ImageParam(sv.Float(32), 2, "a")
    row = sv.RDom([(0, a.height())])
    total, out = sv.funcs("total out")
    total[x] += a[x, row]
    out[x, y] = a[x, y] - total[x]
    compiled, has_strips = compile_for([out], a, (4096, 8192))
    assert not has_strips
    values = random(1, 300, 21)
    assert_close(run(compiled, values, values.shape)[0], values - exact(values).sum(0))
