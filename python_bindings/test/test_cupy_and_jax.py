import numpy as np
import pytest
from pipelines import doubling, scaling

import sylvite as sv

F32 = sv.Float(32)


@pytest.fixture
def cupy(real_gpu):
    return pytest.importorskip("cupy")


@pytest.fixture
def jnp():
    return pytest.importorskip("jax.numpy")


def test_cupy_views_go_in_and_out_with_no_copy(cupy):
    source = cupy.arange(24, dtype="float32").reshape(4, 6)[::-1, ::-2]
    out = cupy.zeros((4, 6), "float32")
    doubling(F32, 2, "host-cuda")(source, out[:, ::-2])
    assert (out[:, ::-2] == 2 * source).all()
    assert not out[:, ::2].any()
    back = cupy.from_dlpack(sv.Buffer(out))
    assert back.data.ptr == out.data.ptr


def test_work_follows_cupys_current_stream(cupy):
    spin = 'extern "C" __global__ void spin(long long n) { for (auto t = clock64(); clock64() - t < n;) {} }'
    sleep = cupy.RawKernel(spin, "spin")
    source, out = cupy.zeros((4, 6), "float32"), cupy.zeros((4, 6), "float32")
    for delay in (1, 400_000_000):
        cupy.cuda.Device().synchronize()
        with cupy.cuda.Stream(non_blocking=True) as stream:
            sleep((1,), (1,), (np.int64(delay),))
            source.fill(delay % 7)
            scaling("host-cuda")(source, 2, 0, out)
            is_still_running = not stream.done
            assert (out == 2 * (delay % 7)).all()
    assert is_still_running


@pytest.mark.parametrize("type", [F32, sv.BFloat(16)], ids=str)
def test_jax_arrays_go_in_and_out_with_no_copy(jnp, type):
    source = jnp.arange(24, dtype=str(type)).reshape(4, 6) + 1
    is_on_gpu = source.device.platform == "gpu"
    if is_on_gpu and sv.get_device_info().is_simulated:
        pytest.skip("The simulator cannot read a real GPU's memory.")
    out = sv.Buffer.make_on_device(type, [6, 4]) if is_on_gpu else sv.Buffer(type, [6, 4])
    double = doubling(type, 2, "host-cuda" if is_on_gpu else "host")
    double(source, out)
    result = jnp.from_dlpack(out)
    assert (result == 2 * source).all()
    assert result.unsafe_buffer_pointer() == jnp.from_dlpack(out).unsafe_buffer_pointer()
    with pytest.raises(sv.RuntimeError, match="out is an output, but its array is read-only"):
        double(source, result)
