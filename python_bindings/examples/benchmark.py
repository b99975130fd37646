"""Checks the examples and times each beside PyTorch, and then times a warm call on the host. It needs a GPU."""

import argparse
import statistics
import time
from collections.abc import Callable

import torch
from convolution import compile_convolution
from matmul import compile_matmul
from swiglu import compile_swiglu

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


def random(*sizes: int) -> torch.Tensor:
    return torch.randn(*sizes, device="cuda", dtype=torch.bfloat16)


def matrices(size: int) -> list[torch.Tensor]:
    return [random(size, size) for _ in range(3)]


def replayed(work: Work, calls: int) -> Work:
    """As a graph of that many calls, for a kernel so short that Python could not keep the GPU busy."""
    work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(calls):
            work()
    replay: Work = graph.replay
    return replay


def race(name: str, ours: Work, theirs: Work, operations: float, rounds: int) -> None:
    seconds_on_gpu(theirs, 10)
    calls = max(1, int(0.015 / seconds_on_gpu(theirs, 10)))
    # A card's clock drifts as it heats, so the two take turns, and swap places each round.
    times = []
    for index in range(rounds):
        order = 1 if index % 2 else -1
        times.append([seconds_on_gpu(work, calls) for work in (ours, theirs)[::order]][::order])
    our_rate, their_rate = (operations / statistics.median(side) / 1e12 for side in zip(*times, strict=True))
    ratio = statistics.median(their_time / our_time for our_time, their_time in times)
    print(f"{name}: right; {our_rate:.0f} TFLOP/s, PyTorch {their_rate:.0f} TFLOP/s, speed over PyTorch's {ratio:.3f}")


def compare_matmul(matmul: sv.Callable, size: int, rounds: int) -> None:
    a, b, c = matrices(size)
    matmul(a, b, c.fill_(float("nan")))
    torch.testing.assert_close(c.double(), a.double() @ b.double(), rtol=2**-7, atol=size * 1e-5)
    race(f"matmul {size}", lambda: matmul(a, b, c), lambda: torch.mm(a, b, out=c), 2 * size**3, rounds)


def compare_swiglu(count: int, width: int, depth: int, rounds: int) -> None:
    def layer(tokens: torch.Tensor, gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.silu(tokens @ gate.T) * (tokens @ up.T)

    swiglu = compile_swiglu()
    inputs = random(count, depth), random(width, depth) / depth**0.5, random(width, depth) / depth**0.5
    out = random(count, width).fill_(float("nan"))
    swiglu(*inputs, out)
    torch.testing.assert_close(out.double(), layer(*(each.double() for each in inputs)), rtol=2**-7, atol=2**-7)
    name = f"SwiGLU {count}x{width}x{depth}"
    race(name, lambda: swiglu(*inputs, out), lambda: layer(*inputs), 4 * count * width * depth, rounds)


def compare_convolution(images: int, side: int, channels: int, rounds: int) -> None:
    def convolve(source: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        planar = torch.nn.functional.conv2d(source.permute(0, 3, 1, 2), weights.permute(0, 3, 1, 2), padding=1)
        return planar.permute(0, 2, 3, 1)

    convolution = compile_convolution(128, 2) if channels >= 128 else compile_convolution()
    inputs = random(images, side, side, channels), random(channels, 3, 3, channels) / channels**0.5
    out = torch.full_like(inputs[0], float("nan"))
    convolution(*inputs, out)
    torch.testing.assert_close(out.double(), convolve(*(each.double() for each in inputs)), rtol=2**-7, atol=2**-9)
    calls = 20
    ours, theirs = replayed(lambda: convolution(*inputs, out), calls), replayed(lambda: convolve(*inputs), calls)
    race(f"convolution {images}x{side}x{side}x{channels}", ours, theirs, calls * 18 * channels * out.numel(), rounds)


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
        compare_matmul(matmul, size, options.rounds)
    if torch.cuda.get_device_capability() == (9, 0):
        torch.backends.cudnn.benchmark = True
        compare_swiglu(4096, 14336, 4096, options.rounds)
        for side, channels in ((56, 64), (14, 256)):
            compare_convolution(32, side, channels, options.rounds)
    compare_calls(matmul)


if __name__ == "__main__":
    main()
