"""Threads, limits and exit, each in a process of its own."""

import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import resource, threading, time
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import sylvite as sv
x, xi = sv.vars("x xi")
"""


def succeeds(script):
    ended = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(script)],
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert ended.returncode == 0, ended.stderr[-2000:]


def test_threads_may_all_bring_the_first_array():
    succeeds("""
        import sys
        class SlowImports:
            def find_spec(self, *arguments):
                time.sleep(0.05)
        sys.meta_path.insert(0, SlowImports())
        with ThreadPoolExecutor(4) as pool:
            assert [buffer.width() for buffer in pool.map(sv.Buffer, [np.zeros(3)] * 4)] == [3] * 4
    """)


def test_inputs_can_be_set_while_another_thread_realizes():
    succeeds("""
        image, offset = sv.ImageParam(sv.Int(32), 1), sv.Param(sv.Int(32), "offset", 0)
        f = sv.lambda_func(x, image[x] + offset)
        def work(i):
            for _ in range(100):
                image.set(np.full(1 << 20, i, np.int32))
                offset.set(10 * i)
                result = np.asarray(f.realize([1 << 20], "host"))
                assert result.min() == result.max() in [a + 10 * b for a in range(4) for b in range(4)]
        list(ThreadPoolExecutor(4).map(work, range(4)))
    """)


@pytest.mark.parametrize("limit", ["RLIMIT_DATA, (3 << 30,) * 2", "RLIMIT_AS, (6 << 30,) * 2"])
def test_eight_compiles_at_once_fit_under_a_limit(limit):
    succeeds(f"""
        resource.setrlimit(resource.{limit})
        inside = threading.Barrier(8, timeout=60)
        def choose(candidates, free_bytes):
            inside.wait()
            return []
        def work(i):
            f = sv.lambda_func(x, sv.Buffer(np.full(4, i, np.int32))[0] + x).gpu_tile(x, xi, 32)
            f.set_compile_options(sv.CompileOptions(placement=sv.Placement(sv.PlacementStrategy.Custom, choose=choose)))
            assert ".entry" in f.compile_to_ptx("host-cuda")
        list(ThreadPoolExecutor(8).map(work, range(8)))
    """)


def test_the_deepest_expression_needs_no_room_under_a_data_limit():
    succeeds("""
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 29,) * 2)
        e = x
        for _ in range(240_000):
            e = sv.count_leading_zeros(e)
        assert len(str(e)) > 240_000
    """)


@pytest.mark.parametrize(
    "work",
    [
        'on("host")(out)',
        'on("host-cuda")(out[:64])',
        'sv.lambda_func(x, x + next(numbers)).compile_jit("host")',
        "np.asarray(buffer)",
        "printing(out[:2])",
    ],
)
def test_a_daemon_thread_may_be_at_work_when_python_exits(work):
    succeeds(f"""
        import functools, itertools
        out, buffer, numbers = np.zeros(100_000, np.int32), sv.Buffer(sv.Int(32), [4]), itertools.count()
        printing = sv.lambda_func(x, sv.print(x)).parallel(x).compile_to_callable([], "host")
        @functools.cache
        def on(target):
            f = sv.lambda_func(x, x)
            return (f.gpu_tile(x, xi, 32) if "cuda" in target else f).compile_to_callable([], target)
        started = threading.Semaphore(0)
        def serve():
            {work}
            started.release()
            while True:
                {work}
        import io, sys
        sys.stdout = io.StringIO()  # Python itself may abort if a daemon thread holds the lock of the real one.
        for _ in range(3):
            threading.Thread(target=serve, daemon=True).start()
            assert started.acquire(timeout=60)
    """)
