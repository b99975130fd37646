"""The version of a kernel that a call picks by itself, for buffers that are dense and aligned."""

import re

import numpy as np
import pytest
from checks import SM_80, assert_close, exact, random

import sylvite as sv

x, y, xi, yi, lane = sv.vars("x y xi yi lane")


def filter_with(taps):
    image, r = sv.ImageParam(sv.Float(32), 2, "image"), sv.RDom([(0, 3), (0, 5)])
    total, out = sv.funcs("total out")
    total[x, y] += taps[r.x, r.y] * image[x + r.x, y + r.y]
    out[x, y] = total[x, y]
    out.split(x, x, lane, 4).unroll(lane).gpu_tile(x, y, xi, yi, 8, 4)
    total.compute_at(out, xi).unroll(x).update().reorder(x, r.x, r.y).unroll(x).unroll(r.x).unroll(r.y)
    return out, [image, taps]


@pytest.mark.parametrize("layout", ["packed", "padded", "flipped"])
def test_a_constant_table_sized_at_the_call_is_read_at_fixed_addresses_if_it_can_be(layout):
    func, inputs = filter_with(sv.ImageParam(sv.Float(32), 2, "taps").store_in(sv.MemoryType.Constant))
    run = func.compile_to_callable(inputs, SM_80)
    assert re.search(r"ld\.const\S*\s[^;]*\[[a-z_]\w*\+48\]", run.ptx())
    weights = {"packed": random(1, 5, 3), "padded": random(1, 5, 7)[:, :3], "flipped": random(1, 5, 3)[::-1]}[layout]
    image, out = random(2, 20, 44), np.empty((16, 40), np.float32)
    run(image, weights, out)
    windows = np.lib.stride_tricks.sliding_window_view(exact(image), (5, 3))[:, :40]
    assert_close(out, (windows * exact(weights)).sum((2, 3)))


def test_the_odd_rows_of_a_table_that_all_threads_share_do_not_rule_it_out():
    lowered = filter_with(sv.ImageParam(sv.Float(32), 2, "taps"))[0].lowered_stmt(SM_80)
    assert "image.stride.1 % 4 == 0" in lowered
    assert "taps.stride.1 %" not in lowered


def test_a_guard_at_another_arrays_width_does_not_keep_column_sums_narrow():
    a, like = sv.ImageParam(sv.Float(32), 2, "a"), sv.ImageParam(sv.Float(32), 1, "like")
    r, out = sv.RDom([(0, a.height())]), sv.Func("out")
    out[x] = sv.sum(a[x, r])
    out.output_buffer().dim(0).set_bounds(0, like.width())
    a.set_estimates([(0, 4096), (0, 8192)])
    out.set_estimates([(0, 4096)]).autoschedule(SM_80)
    assert re.search(r"like\.extent\.0 % 4 == 0[^\n]*\n[^\n]*\n(.*\n)*?.*= a\[ramp", out.lowered_stmt(SM_80))
