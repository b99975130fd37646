"""sylvite.jit on NumPy arrays, and on the GPU's through Buffers. test_torch_jit.py has what needs PyTorch."""

import copy
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import sylvite as sv

x, y, xi = sv.vars("x y xi")


@sv.jit
def rms_norm(a, weight, eps=1e-6):
    r, scale, out = sv.RDom([(0, a.width())]), *sv.funcs("scale out")
    scale[y] = 1 / sv.sqrt(sv.sum(sv.f32(a[r, y]) ** 2) / a.width() + eps)
    out[x, y] = sv.cast(a.type(), a[x, y] * scale[y] * weight[x])
    return out.bound(x, 0, a.width()).bound(y, 0, a.height())


def expected_norm(a, weight, eps=1e-6):
    a = a.astype(np.float32)
    return a / np.sqrt((a * a).mean(-1, keepdims=True) + eps) * weight


def numbers(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


def line(value, extent, name="out"):
    out = sv.Func(name)
    out[x] = value
    return out.bound(x, 0, extent)


def counted(function, **options):
    """Also gives a list with an entry for each pipeline that was traced to its end."""
    traces = []

    def counting(*args):
        traces.append(function(*args))
        return traces[-1]

    return sv.jit(counting, **options), traces


@pytest.mark.parametrize("shape", [(3, 5), (2, 3, 5), (2, 1, 3, 5), (0, 5), (2, 0, 5), (0, 3, 5)])
def test_leading_axes_are_batches_and_may_be_empty(shape):
    a, weight = numbers(*shape), numbers(5)
    result = rms_norm(a, weight, eps=0.5)
    assert (type(result), result.shape, result.dtype) == (np.ndarray, shape, np.float32)
    assert np.allclose(result, expected_norm(a, weight, 0.5), atol=1e-6)


def test_an_array_with_fewer_batch_axes_has_the_last_ones():
    a, weight = numbers(2, 4, 3, 5), numbers(4, 5)
    assert np.allclose(rms_norm(a, weight), expected_norm(a, weight[:, None]), atol=1e-6)
    with pytest.raises(ValueError, match=r"weight has the shape \(2, 5\).* a has the shape \(2, 4, 3, 5\)"):
        rms_norm(a, weight[:2])


def test_batches_behind_a_boundary_condition_keep_a_gpu_schedule():
    @sv.jit(target="host-cuda")
    def shifted(a):
        edge, out = sv.BoundaryConditions.repeat_edge(a), sv.Func("out")
        out[x, y] = edge[x + 1, y] + edge[x, y]
        assert a.is_on_gpu()
        out.gpu_tile(x, xi, 32).gpu_blocks(y)
        a.in_().compute_at(out, x).gpu_threads(sv._0)
        return out.bound(x, 0, a.width()).bound(y, 0, a.height())

    a = numbers(2, 3, 4, 40)
    assert np.array_equal(shifted(a), a + np.concatenate([a[..., 1:], a[..., -1:]], -1))
    assert "a.extent.2" in shifted.compiled(a).compiled_module().report().kernels[0].grid[2]


def test_any_strides_and_types():
    a, weight = numbers(6, 8), numbers(16)
    for view in (a.T, a[::-1, ::2], np.broadcast_to(a[0, 0], (3, 4)), a.astype(ml_dtypes.bfloat16)):
        gains = weight[::2][: view.shape[1]]
        result = rms_norm(view, gains)
        assert result.dtype == view.dtype
        assert np.allclose(result.astype(np.float32), expected_norm(view, gains), rtol=1e-2)


def test_strides_that_the_function_refuses_are_copied():
    @sv.jit
    def doubled(a):
        a.dim(0).set_stride(1)
        a[x] = a[x] * 2

    a = np.arange(6.0)
    doubled(a[::2])
    assert a.tolist() == [0, 1, 4, 3, 8, 5]


def test_sizes_and_numbers_do_not_compile_again():
    repeated, traces = counted(lambda a, times, gain: line(a[x // times] * gain, a.width() * times))
    for size, times in [(3, 2), (5, 2), (3, 4), (1, 1), (3, 2)]:
        assert np.allclose(repeated(numbers(size), times, size / 2), np.repeat(numbers(size), times) * size / 2)
    assert len(traces) == 1
    repeated(numbers(6)[::2], 2, 1.0)
    repeated(numbers(3).astype(np.float64), 2, 1.0)
    assert len(traces) == 3


def test_static_arguments_none_and_keywords():
    @sv.jit(static=["power"])
    def general(a, *more, power=1, bias=None, negate=False, type=None):
        value = sum((other[x] for other in more), a[x] ** power) + (0 if bias is None else bias[x])
        return line(sv.cast(type or a.type(), -value if negate else value), a.width())

    a = np.float32([1, 2])
    assert general(a).tolist() == [1, 2]
    assert general(a, a, a, power=2, negate=True).tolist() == [-3, -8]
    assert general(a, power=3, bias=a, type=sv.Int(8)).tobytes() == bytes([2, 10])
    for call, message in [
        (lambda: general(), "lacks a"),
        (lambda: general(a, a=a), "a twice"),
        (lambda: general(a, gain=1), "takes no gain"),
        (lambda: general(a, power=a), "power is static"),
        (lambda: general(a, bias=[a]), "bias holds arrays"),
        (lambda: general(a, bias={}), "bias is a dict"),
        (lambda: general(a.astype(np.complex64)), "a has elements of complex64"),
        (lambda: sv.jit(lambda a: a, static=["b"]), "static names b"),
        (lambda: sv.jit(lambda a: a[x])(a), "must return a Func"),
    ]:
        with pytest.raises(TypeError, match=message):
            call()


def test_numbers_keep_their_precision():
    shifted = sv.jit(lambda a, offset: line(a[x] + offset, a.width()))
    assert shifted(np.zeros(1), 0.1)[0] == 0.1
    assert [shifted(np.zeros(1, np.int64), n)[0] for n in (1, 2**40)] == [1, 2**40]


def test_results_of_several_kinds():
    @sv.jit
    def several(a, scale):
        best, inner, r = sv.Func("best"), sv.Func("inner"), sv.RDom([(0, a.width())])
        best[()] = sv.argmax(a[r])
        inner[x] = a[x + 1] - a[x - 1]
        return best, inner.bound(x, 1, a.width() - 2), line(x, sv.i32(sv.ceil(a.width() * scale)))

    where, top, slopes, ramp = several(np.float32([1, 5, 2, 0]), 0.6)
    assert (where.shape, where, top, slopes.tolist(), ramp.tolist()) == ((), 1, 5, [1, -5], [0, 1, 2])
    with pytest.raises(ValueError, match=r"inner would have the shape \(-1,\)"):
        several(np.float32([1]), 1.0)
    with pytest.raises(sv.CompileError, match=r"needs a size in x\. Add .*\.bound\(x, 0, extent\)"):
        sv.jit(lambda a: sv.lambda_func(x, a[x]))(numbers(2))


def test_a_mismatch_of_shapes_names_both_arrays():
    @sv.jit
    def added(left, right):
        sv.same_shape(left, right)
        return line(left[x] + right[x], left.width())

    assert np.array_equal(added(numbers(2, 3), numbers(2, 3)), 2 * numbers(2, 3))
    with pytest.raises(ValueError, match=r"right has the shape \(2, 4\).* left has the shape \(2, 3\)"):
        added(numbers(2, 3), numbers(2, 4))
    with pytest.raises(ValueError, match="left has 2 axes and right has 1"):
        added(numbers(2, 3), numbers(3))


def test_assignment_changes_an_array_in_place():
    @sv.jit
    def step(weights, velocity, gradient, rate):
        velocity[x] = 0.5 * velocity[x] + gradient[x]
        weights[x] -= rate * velocity[x]

    weights, velocity = np.ones((2, 3), np.float32), np.full((2, 3), 2, np.float32)
    for expected in [(0.5, 2), (0, 2)]:
        assert step(weights, velocity, np.ones(3, np.float32), 0.25) is None
        assert (set(weights.flat), set(velocity.flat)) == tuple({value} for value in expected)


def test_an_assignment_reads_the_old_contents():
    @sv.jit
    def flipped(a):
        old = line(a[x], a.width(), "old")
        a[x] = a[a.width() - 1 - x]
        return old

    a = np.arange(100.0)
    assert np.array_equal(flipped(a), np.arange(100))
    assert np.array_equal(a, np.arange(100)[::-1])


@pytest.mark.parametrize("twice", [False, True])
def test_assigning_to_some_points_leaves_the_others(twice):
    @sv.jit
    def add_rows(table, rows, places, twice):
        r = sv.RDom([(0, places.width())])
        table[x, sv.clamp(places[r], 0, table.height() - 1)] += rows[x, r]
        if twice:
            table[0, y] = -1

    table = np.ones((4, 2), np.float32)
    add_rows(table, np.float32([[1, 2], [3, 4], [5, 6]]), np.int32([2, 0, 2]), twice)
    assert table.T.tolist() == [[-1] * 4 if twice else [4, 1, 7, 1], [5, 1, 9, 1]]


def test_random_numbers_differ_between_batches_and_not_between_compiles():
    noisy = sv.jit(lambda a, seed: line(a[x] + sv.random_float(seed), a.width()))
    zeros = np.zeros((3, 16), np.float32)
    first = noisy(zeros[:, :8].copy(), 1)
    assert len(set(first.flat)) == 24
    assert np.array_equal(first, noisy(zeros[:, ::2], 1))
    assert not np.array_equal(first, noisy(zeros[:, :8], 2))


def test_an_array_over_2_gb():
    ends = sv.jit(lambda a: line(sv.mux(x, [a[0], a[a.width() - 1]]), 2))
    # Only the pages that are touched take memory.
    a = np.zeros(2**29 + 8, np.float32)
    a[-1] = 7
    assert ends(a).tolist() == [0, 7]
    assert ends(a[:4]).tolist() == [0, 0]


class OnlyCudaInterface:
    def __init__(self, buffer, **changes):
        self.buffer = buffer
        self.__cuda_array_interface__ = buffer.__cuda_array_interface__ | changes


@sv.jit
def plus_one(a):
    out = line(a[x] + 1, a.width())
    return out.gpu_tile(x, xi, 32) if a.is_on_gpu() else out


def test_arrays_on_the_gpu_by_the_cuda_array_interface():
    source, ramp = sv.Buffer.make_on_device(sv.Float(32), [5, 2]), sv.lambda_func(x, y, sv.f32(x + 5 * y))
    ramp.gpu_blocks(y).gpu_threads(x).realize(source, "host-cuda")
    interface = source.__cuda_array_interface__
    assert (interface["shape"], interface["strides"], interface["typestr"]) == ((2, 5), (20, 4), "<f4")
    for array in (source, OnlyCudaInterface(source), OnlyCudaInterface(source, strides=None, stream=1)):
        result = plus_one(array)
        assert result.__dlpack_device__() == (2, 0)
        assert np.array_equal(result, np.arange(1, 11).reshape(2, 5))
    assert not hasattr(sv.Buffer(sv.Float(32), [2]), "__cuda_array_interface__")
    host = numbers(2, 5)
    with pytest.raises(sv.RuntimeError, match="on no GPU"):
        plus_one(OnlyCudaInterface(source, data=(host.ctypes.data, False)))
    with pytest.raises(ValueError, match="weight is on the CPU, but a is on GPU 0"):
        rms_norm(source, numbers(5))


def doubling(a):
    return line(a[x] * 2, a.width())


def test_pickling_and_copying():
    assert pickle.loads(pickle.dumps(rms_norm)) is copy.deepcopy(rms_norm) is rms_norm
    assert pickle.loads(pickle.dumps(sv.jit(doubling)))(np.ones(2)).tolist() == [2, 2]
    assert rms_norm.__name__ == "rms_norm"


def test_threads_share_one_compile():
    doubled, traces = counted(doubling)
    with ThreadPoolExecutor(4) as pool:
        assert [len(result) for result in pool.map(doubled, map(np.ones, range(1, 9)))] == list(range(1, 9))
    assert len(traces) == 1


def test_a_second_process_finds_it_in_the_cache(tmp_path):
    script = "from test_jit import *; rms_norm(numbers(2, 3), numbers(3))"
    environment = {key: value for key, value in os.environ.items() if key not in ("SYLVITE_CACHE", "SYLVITE_VERIFY")}
    environment |= {"PYTHONPATH": os.pathsep.join(sys.path), "XDG_CACHE_HOME": str(tmp_path)}
    entries = []
    for _ in range(2):
        subprocess.run([sys.executable, "-c", script], env=environment, check=True, capture_output=True, timeout=300)
        entries.append({path: path.stat().st_ino for path in tmp_path.rglob("*") if path.is_file()})
    assert entries[0] and entries[0] == entries[1]
