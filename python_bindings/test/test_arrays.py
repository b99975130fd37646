import array
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from pipelines import doubling, scaling

import sylvite as sv

x, y, xi = sv.vars("x y xi")
F32 = sv.Float(32)
TYPES = [sv.Bool(), sv.BFloat(16), *map(sv.Float, (16, 32, 64))]
TYPES += [kind(bits) for kind in (sv.Int, sv.UInt) for bits in (8, 16, 32, 64)]
targets = pytest.mark.parametrize("target", ["host", "host-cuda"])


def grid(rows=4, columns=6):
    return np.arange(rows * columns, dtype=np.float32).reshape(rows, columns)


@pytest.mark.parametrize("type", TYPES, ids=str)
def test_every_type_goes_in_and_out_with_no_copy(type):
    source = grid().astype(ml_dtypes.bfloat16 if type.is_bfloat() else str(type))
    buffer = sv.Buffer(source)
    assert (buffer.type(), buffer[5, 1]) == (type, source[1, 5])
    assert np.asarray(buffer).dtype == source.dtype
    assert np.shares_memory(np.asarray(buffer), source)
    assert sv.Buffer(OnlyDLPack(buffer)).type() == type
    out = np.empty_like(source)
    doubling(type)(source, out)
    np.testing.assert_array_equal(out, ~source if type.is_bool() else source + source)


def test_dimension_0_is_the_last_axis():
    buffer = sv.lambda_func(x, y, x + 10 * y).realize([3, 2])
    assert np.from_dlpack(buffer).tolist() == [[0, 1, 2], [10, 11, 12]]
    assert (sv.Buffer(grid(4, 6)).width(), sv.Buffer(grid(4, 6)).height()) == (6, 4)


VIEWS = {
    "transposed": lambda a: a.T,
    "stepped": lambda a: a[1::2, ::3],
    "reversed": lambda a: a[::-1, ::-2],
    "empty": lambda a: a[:0],
}


@targets
@pytest.mark.parametrize("name", VIEWS)
def test_strided_views_are_read_and_written_in_place(name, target):
    view = VIEWS[name]
    out, expected = np.full((4, 6), -1, np.float32), np.full((4, 6), -1, np.float32)
    view(expected)[...] = 2 * view(grid())
    doubling(F32, 2, target)(view(grid()), view(out))
    np.testing.assert_array_equal(out, expected)
    np.testing.assert_array_equal(np.from_dlpack(sv.Buffer(view(out))), view(out))


@targets
def test_broadcast_scalar_and_in_place_arrays(target):
    out = np.empty((2, 3), np.float32)
    doubling(F32, 2, target)(np.broadcast_to(np.float32(4), (2, 3)), out)
    assert (out == 8).all()
    scalar = np.empty((), np.float32)
    doubling(F32, 0, target)(np.array(3, np.float32), scalar)
    assert scalar == 6
    scaling(target)(out, 2, 1, out)
    assert (out == 17).all()


def test_an_axis_of_one_element_may_have_any_stride():
    out = np.empty((3, 1), np.float32)
    scaling()(np.arange(3, dtype=np.float32)[:, None], 2, 0, out)
    assert out.ravel().tolist() == [0, 2, 4]


def test_other_objects_with_memory():
    out = array.array("f", [0, 0])
    doubling(F32, 1)(array.array("f", [1, 2]), out)
    assert out.tolist() == [2, 4]


def test_arguments_by_name():
    out = np.empty((4, 6), np.float32)
    scaling()(grid(), offset=np.uint8(1), out=out, gain=np.float32(0.5))
    np.testing.assert_array_equal(out, grid() / 2 + 1)
    assert [argument.name for argument in scaling().arguments()] == ["source", "gain", "offset", "out"]


def read_only(source):
    source.flags.writeable = False
    return source


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"source": [[1.0]]}, TypeError, "source must be an array or a Buffer, but is a list"),
        ({"source": None}, TypeError, "source must be an array"),
        ({"source": grid().astype(np.float64)}, sv.RuntimeError, "source.*float32.*float64|source.*float64.*float32"),
        ({"source": grid().astype(np.complex64)}, TypeError, "source has elements of a type that Sylvite lacks"),
        ({"source": grid().astype(">f4")}, TypeError, "source, an array of >f4, cannot be shared"),
        ({"source": np.zeros(97, np.uint8)[1:].view(np.float32).reshape(4, 6)}, sv.RuntimeError, "not aligned"),
        ({"source": grid()[0]}, sv.RuntimeError, "source.*dimension"),
        ({"source": grid(2, 6)}, sv.RuntimeError, "source"),
        ({"source": grid(6, 4).T}, sv.RuntimeError, "stride"),
        ({"source": np.broadcast_to(np.float32(0), (4, 2**31))}, sv.RuntimeError, "Axis 1 of source.*32 bits"),
        ({"out": read_only(grid())}, sv.RuntimeError, "out is an output, but its array is read-only"),
        ({"gain": grid()}, TypeError, "gain is a float32, but was given a ndarray"),
        ({"gain": 1e39}, OverflowError, "gain is a float32, which cannot hold 1e\\+39"),
        ({"offset": 0.5}, TypeError, "offset is a uint8, but was given a float"),
        ({"offset": -1}, OverflowError, "offset is a uint8, which cannot hold -1"),
        ({"bias": 0}, TypeError, "The call gives bias, but the pipeline takes 4: source, gain, offset, out"),
        ({"stream": "fast"}, TypeError, "A stream must be"),
    ],
)
def test_bad_arguments_are_named(changes, error, message):
    with pytest.raises(error, match=message):
        scaling()(**{"source": grid(), "gain": 1, "offset": 0, "out": grid(), **changes})


def test_wrong_numbers_of_arguments():
    with pytest.raises(TypeError, match="The call lacks out"):
        scaling()(grid(), 1, 0)
    with pytest.raises(TypeError, match="The call has 5 arguments"):
        scaling()(grid(), 1, 0, grid(), 0)
    with pytest.raises(TypeError, match="gives gain twice"):
        scaling()(grid(), 1, 0, grid(), gain=1)


def test_a_read_only_array_stays_so():
    buffer = sv.Buffer(read_only(grid())).cropped(0, 1, 2)
    assert not np.asarray(buffer).flags.writeable
    assert not np.from_dlpack(buffer).flags.writeable
    for write in (lambda: buffer.fill(0), lambda: sv.lambda_func(x, y, 0.0).realize(buffer)):
        with pytest.raises(sv.RuntimeError, match="read-only"):
            write()


@pytest.mark.parametrize(
    "keep",
    [
        lambda buffer: buffer.sliced(1, 0),
        lambda buffer: buffer[x, y],
        lambda buffer: sv.lambda_func(x, buffer[x, 0]).compile_to_callable([]),
        lambda buffer: buffer.__dlpack__(),
        np.asarray,
        np.from_dlpack,
    ],
)
def test_an_array_lives_as_long_as_what_uses_it(keep):
    source = grid().copy()
    reference = weakref.ref(source)
    user = keep(sv.Buffer(source))
    del source
    gc.collect()
    assert reference() is not None
    del user
    gc.collect()
    assert reference() is None


def test_a_buffers_elements_and_views():
    buffer = sv.Buffer(sv.Int(16), [3, 2], "b").fill(-1)
    buffer.set_min([10, 0])
    buffer[11, 1] = 7
    assert np.asarray(buffer.transposed(0, 1)).tolist() == [[-1, -1], [-1, 7], [-1, -1]]
    assert buffer.sliced(1, 0).all_equal(-1)
    assert not buffer.all_equal(-1)
    copy = buffer.copy()
    buffer.cropped([(11, 1)]).copy_from(sv.Buffer(np.zeros((2, 20), np.int16)))
    assert (buffer[11, 1], buffer[12, 1], copy[11, 1]) == (0, -1, 7)
    with pytest.raises(IndexError, match="runs from 10 to 12, so it has no 0"):
        buffer[0, 0]


def test_a_gpu_pipeline_sees_changes_to_a_wrapped_array():
    source, out = grid(), grid()
    buffers = sv.Buffer(source), sv.Buffer(out)
    for value in (1, 2):
        source[...] = value
        doubling(F32, 2, "host-cuda")(*buffers)
        assert (out == 2 * value).all()


@targets
def test_threads_share_a_callable(target):
    def scale(gain):
        out = grid()
        scaling(target)(grid(), gain, 0, out)
        return out[3, 5]

    scale(0)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(scale, range(40))) == [23 * gain for gain in range(40)]


class OnlyDLPack:
    """An array of a framework that Sylvite does not know."""

    def __init__(self, buffer):
        self.buffer = buffer
        self.streams = []

    def __dlpack_device__(self):
        return self.buffer.__dlpack_device__()

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        return self.buffer.__dlpack__(stream=stream)


def on_device(source):
    buffer = sv.Buffer.make_on_device(F32, source.shape[::-1])
    scaling("host-cuda")(sv.Buffer(source), 1, 0, buffer)
    return OnlyDLPack(buffer)


def test_arrays_on_the_gpu_are_used_where_they_are():
    source, out = on_device(grid()), on_device(grid())
    scaling("host-cuda")(source, 3, 1, out)
    assert source.streams == [1]
    assert out.__dlpack_device__() == (2, 0)
    np.testing.assert_array_equal(out.buffer, 3 * grid() + 1)
    np.testing.assert_array_equal(np.from_dlpack(out.buffer, device="cpu"), 3 * grid() + 1)
    assert out.buffer[2, 1] == 25
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(out.buffer, copy=False)


def test_realize_leaves_results_where_the_inputs_are():
    image, table = sv.ImageParam(F32, 2), sv.Buffer(on_device(grid()))
    image.set(on_device(grid()))
    for source in (image, table):
        out = sv.lambda_func(x, y, source[x, y] + 1).gpu_tile(x, xi, 2).realize([5, 4], "host-cuda")
        assert out.__dlpack_device__() == (2, 0)
        np.testing.assert_array_equal(out, grid()[:, :5] + 1)


def test_an_immutable_table_is_not_known_by_its_address():
    table = sv.ImageParam(F32, 2).set_immutable().store_in(sv.MemoryType.Constant)
    read = sv.lambda_func(x, y, table[0, 0]).gpu_tile(x, xi, 32).compile_to_callable([table], "host-cuda")
    memory, out = on_device(grid()), on_device(grid())
    for value in (1, 2):
        # As when a framework gives a freed array's memory to a new one.
        scaling("host-cuda")(sv.Buffer(grid()), 0, value, memory)
        read(memory, out)
        assert out.buffer.all_equal(value)


def test_devices_cannot_be_mixed():
    with pytest.raises(sv.RuntimeError, match="out is on the CPU, but source is on GPU 0"):
        scaling("host-cuda")(on_device(grid()), 1, 0, grid())
    with pytest.raises(sv.RuntimeError, match="The host needs source, but it has only device memory"):
        scaling("host")(on_device(grid()), 1, 0, on_device(grid()))
    with pytest.raises(sv.RuntimeError, match="GPU 99"):
        sv.Buffer.make_on_device(F32, [1], device=99)


def test_realize_needs_its_params_set_and_remembers_compile_jit():
    offset = sv.Param(sv.Int(32), "offset")
    f = sv.lambda_func(x, x + offset).gpu_tile(x, xi, 32)
    f.compile_jit("host-cuda")
    for use in (lambda: f.realize([4]), offset.get):
        with pytest.raises(sv.RuntimeError, match="The Param offset has no value"):
            use()
    offset.set(1)
    assert f.realize([4])[3] == 4
