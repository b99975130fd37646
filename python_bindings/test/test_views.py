"""Arrays that share a Buffer's host memory, while GPU calls use the Buffer."""

import numpy as np
import pytest
from pipelines import doubling, scheduled

import sylvite as sv

I32 = sv.Int(32)


def double(source, out):
    doubling(I32, 1, "host-cuda")(source, out)


def filled(value):
    return sv.Buffer(I32, [8]).fill(value)


@pytest.mark.parametrize(
    "view_of", [np.asarray, np.from_dlpack, lambda buffer: np.asarray(buffer.cropped(0, 0, 4))[::2]]
)
def test_a_live_view_is_current_and_a_dead_one_costs_nothing(view_of):
    out = filled(0)
    view = view_of(out)
    double(filled(1), out)
    assert view[0] == 2
    view[0] = 10
    double(out, out)
    assert view[:2].tolist() == [20, 4]
    view[0] = 50
    del view
    double(out, out)
    assert out.device_dirty()
    assert (out[0], out[7]) == (100, 8)


def test_each_element_of_a_tuple_reaches_its_view():
    x, pair = sv.Var("x"), sv.Func("pair")
    pair[x] = (x, -x)
    outs = [filled(0), filled(0)]
    views = [np.asarray(out) for out in outs]
    scheduled(pair, "host-cuda").realize(outs, "host-cuda")
    assert [view[7] for view in views] == [7, -7]


@pytest.mark.parametrize("action", [sv.Buffer.copy_to_device, sv.Buffer.set_host_dirty, sv.Buffer.device_malloc])
def test_only_keep_on_device_ends_the_transfers(action):
    array = np.ones(8, np.int32)
    buffer = sv.Buffer(array)
    action(buffer)
    for value in (3, 4):
        array[:] = value
        double(buffer, buffer)
        assert array[0] == 2 * value

    assert buffer.keep_on_device() is buffer
    double(buffer, buffer)
    double(buffer, buffer)
    assert (array[0], buffer.device_dirty()) == (8, True)
    with pytest.raises(sv.RuntimeError, match="only the GPU has"):
        buffer.set_host_dirty()
    buffer.copy_to_host()
    assert array[0] == 32
    array[:] = 1
    buffer.set_host_dirty()
    double(buffer, buffer)
    buffer.keep_on_device(False)
    assert array[0] == 2


@pytest.mark.parametrize("action", [sv.Buffer.device_free, sv.Buffer.set_host_dirty])
def test_a_result_survives(action):
    out = filled(0)
    double(filled(1), out)
    action(out.cropped(0, 0, 1))
    assert out.all_equal(2)
