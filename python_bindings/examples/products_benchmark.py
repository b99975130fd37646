"""Checks and times the matmuls of products.py beside PyTorch's, rotating over operands so that none stays in L2."""

import argparse
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import products
import timing
import torch
from torch import Tensor

ROTATED_BYTES = 200e6


class Case(NamedTuple):
    ours: Callable[[], Any]
    theirs: Callable[[], Any]
    # In float32.
    exact: Callable[[], Tensor]
    operand_bytes: int


def random(*shape: int) -> Tensor:
    return torch.randn(shape, device="cuda")


def float8(size: int) -> Case:
    a, b = (random(size, size).to(torch.float8_e4m3fn) for _ in range(2))
    rows, columns = random(size), random(size)
    return Case(
        lambda: products.scaled_linear(a, b, rows, columns),
        lambda: torch._scaled_mm(a, b.T, rows[:, None], columns[None], out_dtype=torch.bfloat16),
        lambda: a.float() @ b.float().T * rows[:, None] * columns,
        2 * size * size,
    )


def int4(rows: int) -> Case:
    n, k = 14336, 4096
    a, scales = random(rows, k).bfloat16(), random(n, k // products.GROUP).bfloat16()
    low, high = torch.randint(16, (2, n, k // 2), dtype=torch.uint8, device="cuda")
    packed, shuffled = low | high << 4, torch._convert_weight_to_int4pack(low << 4 | high, 8)
    scales_and_zeros = torch.stack((scales.T, torch.zeros_like(scales.T)), 2).contiguous()
    return Case(
        lambda: products.int4_linear(a, packed, scales),
        lambda: torch._weight_int4pack_mm(a, shuffled, products.GROUP, scales_and_zeros),
        lambda: (
            a.float() @ ((torch.stack((low, high), 2).flatten(1) - 8.0) * scales.repeat_interleave(products.GROUP, 1)).T
        ),
        n * k // 2,
    )


def grouped() -> Case:
    """Sylvite computes the rows that pad each expert's to whole tiles, and cuBLAS does not."""
    counts, size = [2301, 307, 1450, 811, 95, 1733, 520, 975], 4096
    tiles = [-(-count // products.TILE) for count in counts]
    a, weights = random(sum(tiles) * products.TILE, size).bfloat16(), random(len(counts), size, size).bfloat16()
    experts = torch.arange(len(counts)).repeat_interleave(torch.tensor(tiles)).int().cuda()
    parts, out = a.split([count * products.TILE for count in tiles]), torch.empty_like(a)
    return Case(
        lambda: products.grouped_linear(a, weights, experts),
        lambda: [torch.mm(part[:n], w.T, out=out[:n]) for part, w, n in zip(parts, weights, counts, strict=True)],
        lambda: torch.cat([part.float() @ w.float().T for part, w in zip(parts, weights, strict=True)]),
        weights.nbytes,
    )


CASES: dict[str, Callable[[], Case]] = {
    **{f"float8_{size}": functools.partial(float8, size) for size in (4096, 8192)},
    **{f"int4_{rows}": functools.partial(int4, rows) for rows in (1, 16)},
    "grouped": grouped,
}


def measure(name: str) -> str:
    cases = [CASES[name]()]
    cases += [CASES[name]() for _ in range(int(ROTATED_BYTES // cases[0].operand_bytes))]
    error = timing.relative_error(cases[0].ours(), cases[0].exact())
    if not error < 0.005:
        raise SystemExit(f"{name} is off by {error:.4f} of its norm.")
    ours, theirs = timing.microseconds(
        [lambda: [c.ours() for c in cases], lambda: [c.theirs() for c in cases]], calls=1
    )
    return f"{name:12} {ours / len(cases):7.1f} us, {theirs / ours:.2f} of PyTorch's speed; error {error:.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", nargs="+", choices=CASES, default=CASES)
    for name in parser.parse_args().case:
        print(measure(name), flush=True)


if __name__ == "__main__":
    main()
