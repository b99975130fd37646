"""Trains a small transformer twice, with the layers of layers.py and with PyTorch's, and compares the losses.

python transformer.py
torchrun --nproc-per-node 2 transformer.py
"""

import argparse
import os
import sys
from types import SimpleNamespace
from typing import Any

import layers
import torch

# If first imported later, it would keep the process group alive, whose threads can then abort the exit.
import torch.distributed.nn
from torch import distributed, nn
from torch.nn import functional

VOCABULARY = 16
HEADS = 2


def plain_rope(a: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    first, second = a.chunk(2, -1)
    return a * cos + torch.cat([-second, first], -1) * sin


PLAIN = SimpleNamespace(
    rms_norm=lambda a, weight: functional.rms_norm(a, weight.shape, weight, 1e-6),
    swiglu=lambda gate, up: functional.silu(gate) * up,
    rope=plain_rope,
    causal_attention=lambda *qkv, scale: functional.scaled_dot_product_attention(*qkv, is_causal=True, scale=scale),
    cross_entropy=lambda logits, labels: functional.cross_entropy(logits.mT, labels, reduction="none"),
)


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, functions: Any) -> None:
        super().__init__()
        self.functions = functions
        self.gains = nn.Parameter(torch.ones(2, width))
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.expand, self.contract = nn.Linear(width, 4 * width), nn.Linear(2 * width, width)

    def forward(self, a: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
        f = self.functions
        q, k, v = self.qkv(f.rms_norm(a, self.gains[0])).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = f.causal_attention(f.rope(q, cos, sin), f.rope(k, cos, sin), v, scale=q.shape[-1] ** -0.5)
        a = a + self.mix(attended.transpose(1, 2).flatten(2))
        return a + self.contract(f.swiglu(*self.expand(f.rms_norm(a, self.gains[1])).chunk(2, -1)))


class Transformer(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, tokens: int, functions: Any) -> None:
        super().__init__()
        self.functions = functions
        self.embed, self.unembed = nn.Embedding(VOCABULARY, width), nn.Linear(width, VOCABULARY)
        self.blocks = nn.ModuleList(Block(width, functions) for _ in range(2))
        pairs = width // HEADS // 2
        angles = torch.outer(torch.arange(tokens), 10000 ** (-torch.arange(pairs) / pairs)).repeat(1, 2)
        self.register_buffer("cos", angles.cos())
        self.register_buffer("sin", angles.sin())

    def forward(self, text: torch.Tensor) -> torch.Tensor:
        a = self.embed(text[:, :-1])
        for block in self.blocks:
            a = block(a, self.cos, self.sin)
        return self.functions.cross_entropy(self.unembed(a), text[:, 1:]).mean()


def train(functions: Any, options: argparse.Namespace, device: torch.device, rank: int) -> torch.Tensor:
    """The loss at each step, in learning to continue sequences that go up by a fixed amount."""
    torch.manual_seed(0)
    model = Transformer(options.width, options.tokens, functions).to(device)
    if distributed.is_initialized():
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    generator = torch.Generator().manual_seed(rank)
    losses = []
    for _ in range(options.steps):
        start, stride = (torch.randint(limit, (8, 1), generator=generator) for limit in (VOCABULARY, 3))
        loss = model(((start + stride * torch.arange(options.tokens + 1)) % VOCABULARY).to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--width", type=int, default=64, help="a multiple of 4")
    parser.add_argument("--tokens", type=int, default=16)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()
    rank = int(os.environ.get("RANK", "0"))
    device = torch.device("cuda", rank % torch.cuda.device_count()) if options.device == "cuda" else torch.device("cpu")
    if "RANK" in os.environ:
        # Unlike NCCL, it lets ranks share a GPU.
        distributed.init_process_group("gloo")

    ours, theirs = (train(functions, options, device, rank) for functions in (layers, PLAIN))
    if distributed.is_initialized():
        distributed.destroy_process_group()
    difference = (ours - theirs).abs().max().item()
    if not difference < 1e-2:
        sys.exit(f"The loss differs from PyTorch's by {difference:.1e}.")
    if rank == 0:
        print(f"The loss went from {ours[0]:.3f} to {ours[-1]:.3f}, and follows PyTorch's to within {difference:.1e}.")


if __name__ == "__main__":
    main()
