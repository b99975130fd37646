"""Times the functions of layers.py, forward and backward, against PyTorch's, and what a call costs the host."""

import argparse
import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import layers
import torch
import triton
import triton.language as tl
from torch.nn import functional


def random(*shape: int, dtype: Any = torch.bfloat16) -> torch.Tensor:
    return torch.randn(shape, dtype=dtype, device="cuda", requires_grad=True)


def rms_norm() -> tuple[Any, ...]:
    def plain(a: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        return functional.rms_norm(a, weight.shape, weight, 1e-6)

    return layers.rms_norm, torch.compile(plain), (random(16384, 4096), random(4096))


def swiglu() -> tuple[Any, ...]:
    return layers.swiglu, torch.compile(lambda a, b: functional.silu(a) * b), (random(8192, 8192), random(8192, 8192))


def cross_entropy() -> tuple[Any, ...]:
    plain = torch.compile(lambda logits, labels: functional.cross_entropy(logits.float(), labels, reduction="none"))
    return layers.cross_entropy, plain, (random(8192, 32000), torch.randint(32000, (8192,), device="cuda"))


def bilinear_warp() -> tuple[Any, ...]:
    turn = torch.tensor([[0.9, 0.2, 0], [-0.2, 0.9, 0]], device="cuda").expand(16, 2, 3)
    grid = functional.affine_grid(turn, [16, 3, 1024, 1024], align_corners=True).requires_grad_()

    def plain(image: torch.Tensor, grid: torch.Tensor) -> torch.Tensor:
        return functional.grid_sample(image, grid, align_corners=True)

    return layers.bilinear_warp, plain, (random(16, 3, 1024, 1024, dtype=torch.float32), grid)


def median_seconds(step: Callable[[], Any], repeats: int, waits: bool) -> float:
    rounds = []
    for _ in range(7):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(repeats):
            step()
        if waits:
            torch.cuda.synchronize()
        rounds.append((time.perf_counter() - start) / repeats)
    return statistics.median(rounds)


def compare(case: Callable[[], tuple[Any, ...]]) -> None:
    ours, theirs, arguments = case()
    start = time.perf_counter()
    weights = torch.randn_like(ours(*arguments))
    first_call = time.perf_counter() - start
    leaves = [tensor for tensor in arguments if tensor.requires_grad]

    def both_ways(function: Any) -> Any:
        return torch.autograd.grad(function(*arguments), leaves, weights)

    steps = [functools.partial(both_ways, function) for function in (ours, theirs)]
    for found, expected in zip(*(step() for step in steps), strict=True):
        error = (found.float() - expected.float()).norm() / expected.float().norm()
        if not error < 0.02:
            raise SystemExit(f"A gradient of {case.__name__} is off by {error:.3f} of its norm.")
    mine, other = (median_seconds(step, 10, waits=True) for step in steps)
    print(f"{case.__name__}: {mine * 1e6:.0f} us, {other / mine:.2f} of PyTorch's speed; first call {first_call:.2f} s")


def host_time() -> None:
    @triton.jit
    def product(a, b, out, count):  # type: ignore[no-untyped-def]
        i = tl.arange(0, 1024)
        tl.store(out + i, tl.load(a + i, i < count) * tl.load(b + i, i < count), i < count)

    a, b = torch.randn(2, 1024, device="cuda")
    steps: dict[str, Callable[[], Any]] = {
        "Sylvite": lambda: layers.swiglu(a, b),
        "Triton": lambda: product[(1,)](a, b, torch.empty(a.shape, dtype=a.dtype, device=a.device), 1024),
    }
    for name, step in steps.items():
        step()
        print(f"A warm call of {name}, with its allocation: {median_seconds(step, 300, waits=False) * 1e6:.1f} us")


def main() -> None:
    cases = {case.__name__: case for case in (rms_norm, swiglu, cross_entropy, bilinear_warp)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", nargs="+", choices=[*cases, "host"], default=[*cases, "host"])
    for name in parser.parse_args().case:
        host_time() if name == "host" else compare(cases[name])


if __name__ == "__main__":
    main()
