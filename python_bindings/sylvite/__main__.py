"""`python -m sylvite` says what Sylvite finds on this machine, and runs a small pipeline to check it."""

import argparse
import ctypes
import os
import platform
import sys

import numpy as np

import sylvite as sv

_COMPUTE_CAPABILITY_ATTRIBUTES = (75, 76)


def _survey_driver() -> tuple[str, list[str]]:
    """A description of the NVIDIA driver, and one of each GPU."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        return f"none ({error})", []

    def ask(function: str, *arguments: int) -> int:
        answer = ctypes.c_int()
        getattr(cuda, function)(ctypes.byref(answer), *arguments)
        return answer.value

    version = ask("cuDriverGetVersion")
    driver = f"for CUDA {version // 1000}.{version % 1000 // 10}"
    if status := cuda.cuInit(0):
        status_name = ctypes.c_char_p()
        cuda.cuGetErrorName(status, ctypes.byref(status_name))
        return f"{driver}, which did not start: {(status_name.value or b'error').decode()} ({status})", []
    gpus = []
    for index in range(ask("cuDeviceGetCount")):
        device, name = ask("cuDeviceGet", index), ctypes.create_string_buffer(256)
        cuda.cuDeviceGetName(name, len(name), device)
        major, minor = (ask("cuDeviceGetAttribute", attribute, device) for attribute in _COMPUTE_CAPABILITY_ATTRIBUTES)
        gpus.append(f"{name.value.decode(errors='replace')} (sm_{major}{minor})")
    return driver, gpus


def _blur_is_right(target: str) -> bool:
    """Sums each three neighbours. On a GPU they pass through shared memory."""
    source, total = sv.ImageParam(sv.Float(32), 2, "source"), sv.Func("total")
    x, y, xi, yi = sv.vars("x y xi yi")
    total[x, y] = source[x, y] + source[x + 1, y] + source[x + 2, y]
    if sv.Target(target).has_gpu_feature():
        total.gpu_tile(x, y, xi, yi, 32, 8)
        source.in_().compute_at(total, x).store_in(sv.MemoryType.GPUShared).gpu_copy()
    else:
        total.vectorize(x, 8).parallel(y)

    values = np.random.default_rng(0).integers(0, 100, (50, 104)).astype(np.float32)
    result = np.full((50, 102), np.nan, np.float32)
    total.compile_to_callable([source], target)(values, result)
    return np.array_equal(result, values[:, :-2] + values[:, 1:-1] + values[:, 2:])


def _say(topic: str, text: str) -> None:
    print(f"{topic + ':':<11}{text}", flush=True)


def _check(place: str, target: str) -> bool:
    try:
        problem = "" if _blur_is_right(target) else "its result is wrong"
    except sv.Error as error:
        problem = str(error)
    _say("Check", f"a blur on {place} FAILED: {problem}" if problem else f"a blur on {place} is right")
    return not problem


def main() -> int:
    argparse.ArgumentParser("python -m sylvite", description=__doc__).parse_args()
    driver, gpus = _survey_driver()
    _say("Sylvite", f"{sv.__version__} in {sv.install_dir()}")
    _say("Python", f"{platform.python_version()}, with NumPy {np.__version__}")
    _say("Host", sv.get_host_target().to_string())
    _say("Driver", driver)
    for gpu in gpus or ["none"]:
        _say("GPU", gpu)
    _say("Cache", (sv.cache_directory() or "no folder") if sv.cache_enabled() else "off")

    if not gpus and not os.environ.get("SYLVITE_DEVICE"):
        os.environ["SYLVITE_DEVICE"] = "sim"
    device = "the simulator (SYLVITE_DEVICE=sim)" if os.environ.get("SYLVITE_DEVICE") == "sim" else "the GPU"
    results = [_check("the CPU", "host"), _check(device, "host-cuda")]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
