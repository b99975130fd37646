"""Autoscheduled stencils whose points a block shares. Each is scheduled large, and run at odd sizes."""

import numpy as np
import pytest
from checks import GPU, assert_close, exact, kernel_count, random
from numpy.lib.stride_tricks import sliding_window_view
from test_recipes import c, image, result_of, scheduled, x, y

import sylvite as sv


@pytest.mark.parametrize("tile", range(1, 6))
def test_a_chain_in_each_shape_of_tile(tile):
    source = out = image("source", sv.Float(32), 8208, 8208)
    values = random(1, 75, 153)
    wanted = exact(values)
    for i in range(4):
        before, out = out, sv.Func(f"stage{i}")
        out[x, y] = before[x + 1, y] + before[x, y + 1] + before[x + 2, y + 1] + before[x + 1, y + 2]
        wanted = wanted[:-2, 1:-1] + wanted[1:-1, :-2] + wanted[1:-1, 2:] + wanted[2:, 1:-1]
    compiled, schedule = scheduled(out, [source], GPU, 8192, 8192, tile=tile)
    assert "in shared memory" in schedule
    assert_close(result_of(compiled, wanted.shape, values), wanted)


@pytest.mark.parametrize("shape", [(1, 1), (35, 131)])
def test_a_wide_separable_filter_is_one_kernel_with_no_table(shape):
    source, r = image("source", sv.Float(32), 8192, 4096), sv.RDom([(-12, 25)])
    edged = sv.BoundaryConditions.repeat_edge(source)
    taps, down, out = sv.funcs("taps down out")
    taps[x] = sv.exp(-sv.f32(x * x) / 32)
    down[x, y] = sv.sum(taps[r] * edged[x, y + r])
    out[x, y] = sv.sum(taps[r] * down[x + r, y])
    compiled, schedule = scheduled(out, [source], GPU, 8192, 4096)
    assert kernel_count(compiled.ptx()) == 1
    assert "taps." not in schedule
    values, weights = random(1, *shape), np.exp(-(np.arange(-12, 13) ** 2) / 32)
    windows = sliding_window_view(np.pad(exact(values), 12, "edge"), (25, 25))
    assert_close(result_of(compiled, shape, values), windows @ weights @ weights)


def test_a_large_window_on_a_boundary_condition_is_staged():
    source, weights = image("source", sv.Float(32), 192, 512, 512), image("weights", sv.Float(32), 192, 7, 7)
    padded, r, out = sv.BoundaryConditions.constant_exterior(source, 0), sv.RDom([(0, 7), (0, 7)]), sv.Func("out")
    out[c, x, y] = sv.sum(padded[c, x + r.x - 3, y + r.y - 3] * weights[c, r.x, r.y])
    compiled, schedule = scheduled(out, [source, weights], GPU, 192, 512, 512)
    assert "with its margin" in schedule
    values, taps = random(1, 11, 9, 37), random(2, 7, 7, 37)
    windows = sliding_window_view(np.pad(exact(values), [(3, 3), (3, 3), (0, 0)]), (7, 7), (0, 1))
    assert_close(result_of(compiled, values.shape, values, taps), np.einsum("yxcji,jic->yxc", windows, exact(taps)))
