"""What the tests of kernels share: random arrays, comparisons, and looks at the code."""

import ctypes
import os
import re
from pathlib import Path

import numpy as np
import pytest

import sylvite as sv

CPU, GPU = "host", "host-cuda"
SM_80, SM_90 = f"{GPU}-cuda_capability_80", f"{GPU}-cuda_capability_90"


def random(seed, *shape, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def exact(array):
    return np.asarray(array).astype(np.float64)


def assert_close(found, wanted, tolerance=1e-5):
    """Within that part of the largest value, since a sum's error does not shrink with its result."""
    assert np.isfinite(wanted).all()
    assert np.shape(found) == np.shape(wanted)
    np.testing.assert_allclose(exact(found), wanted, rtol=0, atol=tolerance * np.abs(wanted).max())


def softmax(logits):
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def skip_unless_it_runs(target):
    """Code for sm_90 runs there alone, and code for sm_80 on every later GPU too."""
    capability = sv.get_device_info().compute_capability
    if (target == SM_90 and capability != 90) or (target == SM_80 and capability < 80):
        pytest.skip(f"This GPU does not run {target}.")


def link_arguments(*names):
    """For a C++ program, these libraries as the package has loaded them, whether it is installed or only built."""
    folder = Path(re.search(r"/.*/libsylvite\.so", Path("/proc/self/maps").read_text())[0]).parent
    return [f"-Wl,-rpath,{folder}", *(min(folder.glob(f"{name}.so*")) for name in names)]


def kernel_count(ptx):
    """A kernel's versions count as one, and the copies that only a misaligned call launches as none."""
    names = set(re.findall(r"^\.visible \.entry kernel\d+_(\w+)", ptx, re.M))
    return sum(not name.endswith("_aligned") for name in names)


def matrix_instructions(ptx):
    """Such as {"wgmma bf16"}: the family of each, and the type of its first operand."""
    wgmma = re.findall(r"\bwgmma\.mma_async\.sync\.aligned\.m\w+\.\w+\.(\w+)", ptx)
    mma = re.findall(r"\bmma\.sync\.aligned\.m\w+\.row\.col\.\w+\.(\w+)", ptx)
    return {f"wgmma {each}" for each in wgmma} | {f"mma {each}" for each in mma}


def tensor_instructions_run_by(call):
    """On a real GPU, which counts nothing, the call is made and the result is None."""
    if os.environ.get("SYLVITE_DEVICE") != "sim":
        call()
        return None
    sv.get_device_info()  # This loads the simulator.
    simulator, counter = ctypes.CDLL("libsylvite_sim.so"), 3
    simulator.sylvite_sim_count.restype = ctypes.c_uint64
    simulator.sylvite_sim_reset_counts()
    call()
    return simulator.sylvite_sim_count(None, None, counter)
