"""GPU tests run on the real GPU where there is one, and otherwise on the simulator."""

import ctypes
import os
import sys
from pathlib import Path

import pytest


def has_gpu():
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


if not has_gpu():
    os.environ["SYLVITE_DEVICE"] = "sim"
os.environ["SYLVITE_CACHE"] = "0"
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
sys.path.append(str(Path(__file__).parent.parent / "examples"))


@pytest.fixture
def real_gpu():
    if os.environ.get("SYLVITE_DEVICE") == "sim":
        pytest.skip("This test needs a real GPU.")
