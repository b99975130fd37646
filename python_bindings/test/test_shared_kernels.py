"""Outputs of different shapes from one kernel, and kernels that read a row before they overwrite it."""

import numpy as np
import pytest
from checks import GPU, assert_close, exact, kernel_count, random, softmax

import sylvite as sv

x, y = sv.vars("x y")


@sv.jit(target=GPU)
def standardize(a):
    r = sv.RDom([(0, a.width())])
    mean, scale, out = sv.funcs("mean scale out")
    mean[y] = sv.sum(a[r, y]) / a.width()
    scale[y] = sv.rsqrt(sv.sum((a[r, y] - mean[y]) ** 2) / a.width() + 0.25)
    out[x, y] = (a[x, y] - mean[y]) * scale[y]
    return out.bound(x, 0, a.width()).bound(y, 0, a.height()), *(f.bound(y, 0, a.height()) for f in (mean, scale))


@pytest.mark.parametrize("shape", [(300, 515), (7, 33), (1, 1), (2, 3001)])
def test_a_norm_saves_its_statistics(shape):
    rows = random(1, *shape) + 2
    out, mean, scale = standardize(rows)
    assert_close(mean, exact(rows).mean(1))
    assert_close(scale, (exact(rows).var(1) + 0.25) ** -0.5)
    assert_close(out, (exact(rows) - exact(rows).mean(1)[:, None]) / np.sqrt(exact(rows).var(1) + 0.25)[:, None])
    assert kernel_count(standardize.compiled(rows).ptx()) == 1


def test_outputs_share_a_block_by_hand():
    a = sv.ImageParam(sv.Int(32), 2, "a")
    r = sv.RDom([(0, a.width())])
    top, below, tops = sv.funcs("top below tops")
    top[y] = sv.Int(32).min()
    top[y] = sv.max(top[y], a[r, y])
    below[x, y] = top[y] - a[x, y]
    tops[y] = top[y]
    below.split(x, x, sv.Var("thread"), 64).gpu_threads(sv.Var("thread")).gpu_blocks(y)
    tops.gpu_blocks(y).compute_with(below, y)
    top.compute_at(below, y).update().gpu_reduce(r, 64)
    compiled = sv.Pipeline([below, tops]).compile_to_callable([a], GPU)
    assert kernel_count(compiled.ptx()) == 1

    values = (random(1, 7, 131) * 1000).astype(np.int32)
    for count, other_count in [(7, 7), (3, 7), (7, 2)]:
        found, found_tops = np.full((count, 131), -1, np.int32), np.full(other_count, -1, np.int32)
        compiled(values, found, found_tops)
        np.testing.assert_array_equal(found, (values.max(1, keepdims=True) - values)[:count])
        np.testing.assert_array_equal(found_tops, values.max(1)[:other_count])


@sv.jit(target=GPU)
def softmax_in_place(a):
    r = sv.RDom([(0, a.width())])
    top, total, log_total = sv.funcs("top total log_total")
    top[y] = sv.maximum(a[r, y])
    total[y] = sv.sum(sv.exp(a[r, y] - top[y]))
    log_total[y] = top[y] + sv.log(total[y])
    a[x, y] = sv.exp(a[x, y] - top[y]) / total[y]
    return log_total.bound(y, 0, a.height())


@pytest.mark.parametrize("shape", [(300, 515), (5, 31), (2, 3001)])
def test_a_softmax_in_place_with_a_second_output(shape):
    rows = random(1, *shape)
    logits = exact(rows)
    assert_close(softmax_in_place(rows), np.log(np.exp(logits).sum(1)))
    assert_close(rows, softmax(logits))
    assert kernel_count(softmax_in_place.compiled(rows).ptx()) == 1


def test_a_row_that_several_blocks_write_cannot_be_in_place():
    a = sv.ImageParam(sv.Float(32), 2, "a")
    out = sv.Func("out")
    out[x, y] = a[x, y] / sv.sum(a[sv.RDom([(0, a.width())]), y])
    out.gpu_tile(x, sv.Var("thread"), 32).gpu_blocks(y)
    rows = random(1, 2, 100)
    with pytest.raises(sv.RuntimeError, match="overlap"):
        out.compile_to_callable([a], GPU)(rows, rows)
    np.testing.assert_array_equal(rows, random(1, 2, 100))
