"""Checks the bfloat16 matmul and times it beside torch.mm, and then times a warm call on the host. It needs a GPU."""

import argparse
import statistics
import time
from collections.abc import Callable

import torch
from matmul import compile_matmul

import sylvite as sv
import sylvite.torch

Work = Callable[[], object]


def seconds_on_gpu(work: Work, calls: int) -> float:
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    for _ in range(calls):
        work()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / calls


def seconds_on_host(work: Work) -> float:
    """Each round is short enough that the driver's queue never fills, and so the GPU is never waited for."""
    rounds, calls = [], 200
    for _ in range(51):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            work()
        rounds.append((time.perf_counter() - start) / calls)
    return statistics.median(rounds)


def matrices(size: int) -> list[torch.Tensor]:
    return [torch.randn(size, size, device="cuda", dtype=torch.bfloat16) for _ in range(3)]


def compare_speed(matmul: sv.Callable, size: int, rounds: int) -> None:
    a, b, c = matrices(size)
    matmul(a, b, c.fill_(float("nan")))
    torch.testing.assert_close(c.double(), a.double() @ b.double(), rtol=2**-7, atol=size * 1e-5)

    ours, theirs = (lambda: matmul(a, b, c)), (lambda: torch.mm(a, b, out=c))
    seconds_on_gpu(theirs, 10)
    calls = max(1, int(0.015 / seconds_on_gpu(theirs, 10)))
    # A card's clock drifts as it heats, so the two take turns, and swap places each round.
    times = []
    for index in range(rounds):
        order = 1 if index % 2 else -1
        times.append([seconds_on_gpu(work, calls) for work in (ours, theirs)[::order]][::order])
    our_rate, their_rate = (2 * size**3 / statistics.median(side) / 1e12 for side in zip(*times, strict=True))
    ratio = statistics.median(their_time / our_time for our_time, their_time in times)
    print(
        f"{size}: right; {our_rate:.0f} TFLOP/s, torch.mm {their_rate:.0f} TFLOP/s, speed over torch.mm's {ratio:.3f}"
    )


def compare_calls(matmul: sv.Callable) -> None:
    a, b, c = matrices(128)
    operator = sylvite.torch.custom_op("benchmark::matmul", matmul, lambda a, b: (a.shape[0], b.shape[1]))
    works: dict[str, Work] = {
        "Callable": lambda: matmul(a, b, c),
        "torch.mm with out=": lambda: torch.mm(a, b, out=c),
        "custom operator, which allocates": lambda: operator(a, b),
    }
    for name, work in works.items():
        print(f"A warm call of the {name}: {seconds_on_host(work) * 1e6:.1f} µs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, nargs="+", default=[4096], help="sides of the matrices, multiples of 8")
    parser.add_argument("--rounds", type=int, default=15, help="how many turns of 15 ms each side has")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU.")

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    matmul = compile_matmul()
    for size in options.size:
        compare_speed(matmul, size, options.rounds)
    compare_calls(matmul)


if __name__ == "__main__":
    main()
