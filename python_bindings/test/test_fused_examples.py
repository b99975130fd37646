"""The SwiGLU and convolution examples, against NumPy, at sizes that fill no tile."""

import ml_dtypes
import numpy as np
import pytest
from convolution import compile_convolution
from swiglu import compile_swiglu

import sylvite as sv


@pytest.fixture(autouse=True)
def on_hopper():
    if sv.get_device_info().compute_capability != 90:
        pytest.skip("This GPU is not sm_90.")


def random(seed, *sizes):
    return (np.random.default_rng(seed).standard_normal(sizes) / 4).astype(ml_dtypes.bfloat16)


def test_swiglu():
    inputs = random(1, 130, 72), random(2, 136, 72), random(3, 136, 72)
    out = random(4, 130, 136)
    compile_swiglu()(*inputs, out)
    tokens, gate, up = (each.astype(np.float64) for each in inputs)
    gated = tokens @ gate.T
    wanted = gated / (1 + np.exp(-gated)) * (tokens @ up.T)
    np.testing.assert_allclose(out.astype(np.float64), wanted, rtol=2**-7, atol=2**-9)


def test_convolution():
    source, weights, out = random(1, 2, 5, 9, 72), random(2, 24, 3, 3, 72), random(3, 2, 5, 9, 24)
    compile_convolution(64, 2)(source, weights, out)
    padded = np.pad(source.astype(np.float64), [(0, 0), (1, 1), (1, 1), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(1, 2))
    wanted = np.einsum("nyxkij,cijk->nyxc", windows, weights.astype(np.float64))
    np.testing.assert_allclose(out.astype(np.float64), wanted, rtol=2**-7, atol=2**-9)
