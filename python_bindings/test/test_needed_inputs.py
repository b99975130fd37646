"""An autoscheduled pipeline takes every input that the plain one does, however closely that fits the algorithm."""

import numpy as np
import pytest
from checks import CPU, GPU

import sylvite as sv

x, y = sv.vars("x y")
WIDTH, HEIGHT = 21, 13


def costly(value):
    """So that storing it would pay."""
    return sv.exp(sv.sin(value)) + sv.cos(value)


def around(read):
    return read(0) + read(1) + read(2) + read(3)


def element_that_is_never_read(a, f):
    f[x, y] = (costly(a[x, y]), a[x - 5, y])
    return around(lambda i: f[x + i, y][0])


def elements_read_apart(a, f):
    f[x, y] = (costly(a[x, y]), costly(a[x + 4, y]))
    return around(lambda i: f[x + i, y][0]) + f[x - 4, y][1]


def element_behind_another_tuple(a, f):
    inner = sv.Func("inner")
    inner[x, y] = (costly(a[x, y]), a[x, y + 7])
    f[x, y] = (inner[x, y][0] + inner[x + 1, y][0], inner[x, y][1] + inner[x + 1, y][1])
    return around(lambda i: f[x + i, y][0])


def index_that_is_ignored(a, f):
    f[x, y] = costly(a[x, y - y])
    return around(lambda i: f[x + i, sv.clamp(sv.i32(a[x, y + 9]), 0, 2)])


def corner_that_is_never_read(a, f):
    f[x, y] = costly(a[x + y, 0])
    return around(lambda i: f[x + i, y] + f[x, y + i])


def diagonal(a, f):
    f[x, y] = costly(a[x - y, 0])
    return around(lambda i: f[y + i, y])


def points_that_are_stepped_over(a, f):
    f[x, y] = costly(a[x % 4, 0])
    return around(lambda i: f[4 * y + 4 * i, 0])


def where_that_ties_an_rvar_to_a_var(a, f):
    r = sv.RDom([(0, 4)])
    r.where(r == x + 1)
    f[x, y] = 0.0
    f[x, y] += a[x - 3, y] * a[x + r, y]
    return f[x, y]


def where_that_rules_out_every_point(a, f):
    r = sv.RDom([(0, 6)])
    r.where(r > a.width() + 99)
    f[x, y] = costly(a[x + 3, y])
    return a[x, y] + sv.sum(f[x, y + r])


def where_that_trims_a_long_reduction(a, f):
    r = sv.RDom([(0, 3001)])
    r.where((r >= 3) & (r < 2990))
    f[y] = sv.sum(a[r, y])
    return a[x + 3, y] + f[y]


def arm_that_is_never_taken(a, f):
    f[x, y] = costly(a[x + 9, y])
    return sv.select(x > x + 1, around(lambda i: f[x + i, y]), a[x, y])


def reduction_that_a_size_turns_off(a, f):
    f[x, y] += a[x + sv.RDom([(0, 9)]), y]
    return sv.select(a.width() > 999, f[x, y], a[x, y])


@pytest.mark.parametrize("target", [CPU, GPU])
@pytest.mark.parametrize(
    "define",
    [
        element_that_is_never_read,
        elements_read_apart,
        element_behind_another_tuple,
        index_that_is_ignored,
        corner_that_is_never_read,
        diagonal,
        points_that_are_stepped_over,
        where_that_ties_an_rvar_to_a_var,
        where_that_rules_out_every_point,
        where_that_trims_a_long_reduction,
        arm_that_is_never_taken,
        reduction_that_a_size_turns_off,
    ],
)
def test_the_least_input_is_enough(define, target):
    a, out = sv.ImageParam(sv.Float(32), 2, "a"), sv.Func("out")
    out[x, y] = define(a, sv.Func("f"))
    out.infer_input_bounds([WIDTH, HEIGHT], CPU)
    values = np.asarray(a.get())
    values[...] = np.random.default_rng(0).random(values.shape)
    a.get().set_host_dirty()
    wanted = np.asarray(out.realize([WIDTH, HEIGHT], CPU))
    out.set_estimates([(0, 4096), (0, 4096)]).autoschedule(target)
    np.testing.assert_allclose(out.realize([WIDTH, HEIGHT], target), wanted, rtol=1e-5)


@pytest.mark.parametrize("target", [CPU, GPU])
def test_a_tuple_behind_a_boundary_condition_is_still_stored(target):
    a, f, out = sv.ImageParam(sv.Float(32), 2, "a"), sv.Func("f"), sv.Func("out")
    out[x, y] = elements_read_apart(sv.BoundaryConditions.repeat_edge(a), f)
    assert "f.compute_at(out" in out.set_estimates([(0, 4096), (0, 4096)]).autoschedule(target).to_source("python")
