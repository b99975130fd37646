"""Checks and times the kernels of a Llama-like layer beside eager PyTorch and torch.compile."""

import argparse
import functools
import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

import kernels
import layers
import timing
import torch
from torch import Tensor
from torch.nn import functional


class Sizes(NamedTuple):
    tokens: int = 8192
    width: int = 4096
    vocabulary: int = 128256
    device: str = "cuda"

    def random(self, *shape: int, dtype: Any = torch.bfloat16) -> Tensor:
        return torch.randn(shape, dtype=dtype, device=self.device)

    def rows(self) -> Tensor:
        return self.random(self.tokens, self.width)

    def ids(self) -> Tensor:
        return torch.randint(self.vocabulary, (self.tokens,), device=self.device)


class Case(NamedTuple):
    ours: Callable[..., Any]
    plain: Callable[..., Any]
    arguments: tuple[Any, ...]


def rms_norm(sizes: Sizes) -> Case:
    def plain(a: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        both = a + residual
        return functional.rms_norm(both, weight.shape, weight, 1e-6), both

    return Case(kernels.add_and_rms_norm, plain, (sizes.rows(), sizes.rows(), sizes.random(sizes.width)))


def layer_norm(sizes: Sizes) -> Case:
    def plain(a: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, ...]:
        out, mean, scale = torch.native_layer_norm(a, weight.shape, weight, bias, 1e-5)
        return out, mean.flatten(), scale.flatten()

    return Case(kernels.layer_norm, plain, (sizes.rows(), sizes.random(sizes.width), sizes.random(sizes.width)))


def layer_norm_backward(sizes: Sizes) -> Case:
    def plain(gradient: Tensor, a: Tensor, weight: Tensor, mean: Tensor, scale: Tensor) -> Any:
        backward = torch.ops.aten.native_layer_norm_backward
        return backward(gradient, a, weight.shape, mean[:, None], scale[:, None], weight, weight, [True] * 3)

    a = sizes.rows() if sizes.device == "cuda" else sizes.rows().float()
    mean, scale = a.float().mean(1), a.float().var(1, correction=0).rsqrt()
    return Case(kernels.layer_norm_backward, plain, (torch.randn_like(a), a, torch.randn_like(a[0]), mean, scale))


def rope(sizes: Sizes) -> Case:
    def plain(a: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        first, second, cos, sin = a[:, :, 0], a[:, :, 1], cos[:, None], sin[:, None]
        return torch.stack((first * cos - second * sin, second * cos + first * sin), 2).to(a.dtype)

    angles = sizes.random(sizes.tokens, 64, dtype=torch.float32)
    a = sizes.random(sizes.tokens, sizes.width // 128, 2, 64)
    return Case(kernels.rotate_halves, plain, (a, angles.cos(), angles.sin()))


def swiglu(sizes: Sizes) -> Case:
    halves = (sizes.random(sizes.tokens, sizes.width * 7 // 2) for _ in range(2))
    return Case(layers.swiglu, lambda gate, up: functional.silu(gate) * up, tuple(halves))


def cross_entropy(sizes: Sizes) -> Case:
    def plain(logits: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(logits.float(), labels, reduction="none")

    return Case(layers.cross_entropy, plain, (sizes.random(sizes.tokens, sizes.vocabulary), sizes.ids()))


def adamw(sizes: Sizes) -> Case:
    step = torch.tensor(3.0, device=sizes.device)

    def ours(*state: Tensor) -> tuple[Tensor, ...]:
        kernels.adamw(*state, 3, 0.1)
        return state[:3]

    def plain(weights: Tensor, mean: Tensor, square: Tensor, gradient: Tensor) -> tuple[Tensor, ...]:
        if torch.compiler.is_compiling():
            mean.lerp_(gradient, 0.1)
            square.lerp_(gradient * gradient, 0.001)
            weights.mul_(0.999).addcdiv_(mean, (square / (1 - 0.999**3)).sqrt() + 1e-8, value=-0.1 / (1 - 0.9**3))
        else:
            options = {"lr": 0.1, "beta1": 0.9, "beta2": 0.999, "weight_decay": 0.01, "eps": 1e-8}
            state: Any = ([weights], [gradient], [mean], [square], [], [step])
            torch.ops.aten._fused_adamw_(*state, **options, amsgrad=False, maximize=False)
        return weights, mean, square

    return Case(
        ours, plain, tuple(sizes.random(sizes.tokens * sizes.width, dtype=torch.float32).abs() for _ in range(4))
    )


def embedding(sizes: Sizes) -> Case:
    table = sizes.random(sizes.vocabulary, sizes.width)
    return Case(kernels.embedding, lambda table, ids: functional.embedding(ids, table), (table, sizes.ids()))


def embedding_backward(sizes: Sizes) -> Case:
    def plain(gradient: Tensor, ids: Tensor, count: int) -> Any:
        return torch.ops.aten.embedding_dense_backward(gradient, ids, count, -1, False)

    return Case(kernels.embedding_backward, plain, (sizes.rows(), sizes.ids(), sizes.vocabulary))


def cumulative_sum(sizes: Sizes) -> Case:
    return Case(kernels.cumulative_sum, lambda a: a.cumsum(1), (sizes.rows().float(),))


def argmax(sizes: Sizes) -> Case:
    return Case(kernels.argmax, lambda a: a.argmax(1), (sizes.random(sizes.tokens, sizes.vocabulary),))


def transpose(sizes: Sizes) -> Case:
    return Case(kernels.transpose, lambda a: a.T.contiguous(), (sizes.rows(),))


CASES = {
    case.__name__: case
    for case in (
        *(rms_norm, layer_norm, layer_norm_backward, rope, swiglu, cross_entropy),
        *(adamw, embedding, embedding_backward, cumulative_sum, argmax, transpose),
    )
}


def error_of(case: Case) -> float:
    """The largest among the results, relative to their norms."""
    results = []
    for function in (case.ours, case.plain):
        result = function(*(each.clone() if isinstance(each, Tensor) else each for each in case.arguments))
        results.append(result if isinstance(result, tuple) else (result,))
    return max(timing.relative_error(found, expected) for found, expected in zip(*results, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", nargs="+", choices=CASES, default=CASES)
    ratios = []
    print(f"{'microseconds':20} {'Sylvite':>8} {'eager':>8} {'compiled':>8}  speed over the better")
    for name in parser.parse_args().case:
        case = CASES[name](Sizes())
        if not (error := error_of(case)) < 0.01:
            raise SystemExit(f"{name} is off by {error:.3f} of its norm.")
        functions = case.ours, case.plain, torch.compile(case.plain)
        ours, eager, compiled = timing.microseconds([functools.partial(each, *case.arguments) for each in functions])
        ratios.append(min(eager, compiled) / ours)
        print(f"{name:20} {ours:8.1f} {eager:8.1f} {compiled:8.1f}  {ratios[-1]:.2f}", flush=True)
    print(f"Geometric mean: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
