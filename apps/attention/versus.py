"""Checks and times the attention app beside PyTorch's back ends, under CUDA graphs and in alternating rounds."""

import argparse
import ctypes
import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import attention, functional
from torch.nn.attention import flex_attention as flex

sys.path.append(str(Path(__file__).parents[2] / "python_bindings" / "examples"))
import timing

TOKENS, HEADS, WINDOW, CAP, DOCUMENT, PAGE = 16384, 16, 1024, 50, 700, 128


class Case(NamedTuple):
    rival: str
    length: int = 4096
    head_size: int = 128
    variant: str = "plain"
    kind: str = "forward"
    flags: str = ""
    batch: int = 0


CASES = {
    **{
        f"{n}{name}": Case("cudnn", n, variant=v)
        for n in (1024, 4096, 16384)
        for name, v in (("", "plain"), ("c", "causal"))
    },
    "64": Case("cudnn", head_size=64),
    "64c": Case("cudnn", head_size=64, variant="causal"),
    "256": Case("cudnn", head_size=256),
    "softcap": Case("flex", variant="softcap"),
    "documents": Case("flex", variant="documents"),
    "mma": Case("flash", flags="--target host-cuda-cuda_capability_80"),
    "backward": Case("cudnn", kind="backward"),
    "decode1": Case("any", 131072, kind="decoding", batch=1),
    "decode64": Case("any", 4096, kind="decoding", batch=64),
}

# From the first schedule to the last, at a length of 4,096.
STEPS = {
    "mma.sync": "--target host-cuda-cuda_capability_80",
    "wgmma, fed by TMA": "--knob warpgroups=1,persistent=0,staged=0",
    "two warpgroups": "--knob warpgroups=2,persistent=0,staged=0",
    "persistent, stored by TMA": "--knob query_slots=1",
    "next queries loaded ahead": "",
}


def compile_ours(library: ctypes.CDLL, case: Case) -> Callable[..., None]:
    problem = f"--pass {case.kind} --variant {case.variant} --head-size {case.head_size} --keys {case.length}"
    flags = f"versus {problem} {case.flags}".encode().split()
    library.attention_compile.restype = ctypes.c_void_p
    handle = library.attention_compile(len(flags), (ctypes.c_char_p * (len(flags) + 1))(*flags))
    if not handle:
        raise SystemExit(1)

    def run(*arrays: Tensor) -> None:
        numbers = []
        for array in arrays:
            numbers.append(array.data_ptr())
            numbers += [n for pair in reversed(list(zip(array.shape, array.stride(), strict=True))) for n in pair]
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        if library.attention_run(ctypes.c_void_p(handle), stream, (ctypes.c_int64 * len(numbers))(*numbers)):
            raise SystemExit(1)

    return run


def is_seen(variant: str, i: Tensor, j: Tensor) -> Tensor:
    first = {"softcap": i - WINDOW + 1, "documents": i // DOCUMENT * DOCUMENT}.get(variant, 0)
    return (j >= first) & ((j <= i) | (variant == "plain"))


def capped(score: Tensor, *_: Tensor) -> Tensor:
    return CAP * torch.tanh(score / CAP)


def exact(case: Case, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    scores = q.double() @ k.double().mT / case.head_size**0.5
    i, j = (torch.arange(n, device="cuda") for n in scores.shape[-2:])
    scores = capped(scores) if case.variant == "softcap" else scores
    return scores.masked_fill(~is_seen(case.variant, i[:, None], j), -torch.inf).softmax(-1) @ v.double()


def rival_of(name: str, case: Case) -> Callable[..., Any]:
    if name == "flex":
        mask = flex.create_block_mask(
            lambda b, h, i, j: is_seen(case.variant, i, j), None, None, case.length, case.length
        )
        change = capped if case.variant == "softcap" else None
        return functools.partial(torch.compile(flex.flex_attention), score_mod=change, block_mask=mask)
    flash, cudnn = attention.SDPBackend.FLASH_ATTENTION, attention.SDPBackend.CUDNN_ATTENTION

    def run(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        with attention.sdpa_kernel({"cudnn": [cudnn], "flash": [flash], "any": [flash, cudnn]}[name]):
            return functional.scaled_dot_product_attention(
                q, k, v, is_causal=case.variant == "causal", enable_gqa=q.shape[1] != k.shape[1]
            )

    return run


def random(*shape: int) -> Tensor:
    return torch.randn(shape, dtype=torch.bfloat16, device="cuda")


class Race(NamedTuple):
    """Each side's step, and its error in the last head against float64. The flash back end's is the measure of ours."""

    ours: Callable[[], Any]
    rival: Callable[[], Any]
    error: float
    flash_error: float


def forward(library: ctypes.CDLL, case: Case) -> Race:
    q, k, v, out = (random(TOKENS // case.length, HEADS, case.length, case.head_size) for _ in range(4))
    marks = (torch.arange(case.length, device="cuda").int() // DOCUMENT * DOCUMENT).repeat(len(q), 1)
    ours = functools.partial(compile_ours(library, case), q, k, v, marks, out, out[..., 0].float())
    ours()
    expected = exact(case, q[-1, -1], k[-1, -1], v[-1, -1])
    measure = rival_of("flex" if case.rival == "flex" else "flash", case)
    errors = (timing.relative_error(found[-1, -1], expected) for found in (out, measure(q, k, v)))
    return Race(
        ours, functools.partial(measure if case.rival == "flex" else rival_of(case.rival, case), q, k, v), *errors
    )


def backward(library: ctypes.CDLL, case: Case) -> Race:
    q, k, v, d_out, out, *found = (random(TOKENS // case.length, HEADS, case.length, case.head_size) for _ in range(8))
    marks, log_total = out[:, 0, :, 0].int(), out[..., 0].float()
    compile_ours(library, case._replace(kind="forward", flags=""))(q, k, v, marks, out, log_total)
    ours = functools.partial(compile_ours(library, case), q, k, v, marks, out, log_total, d_out, *found)
    ours()
    last = [each[-1, -1].double().requires_grad_() for each in (q, k, v)]
    expected = torch.stack(torch.autograd.grad(exact(case, *last), last, d_out[-1, -1].double()))
    leaves = [each.clone().requires_grad_() for each in (q, k, v)]
    flash = torch.autograd.grad(rival_of("flash", case)(*leaves), leaves, d_out)
    errors = (timing.relative_error(torch.stack([g[-1, -1] for g in each]), expected) for each in (found, flash))
    saved = torch.ops.aten._scaled_dot_product_cudnn_attention(q, k, v, None, True)
    rival = torch.ops.aten._scaled_dot_product_cudnn_attention_backward
    return Race(ours, lambda: rival(d_out, q, k, v, *saved[:2], *saved[6:8], None, *saved[2:6], 0.0, False), *errors)


def decoding(library: ctypes.CDLL, case: Case) -> Race:
    q, out = (random(case.batch, 8, 4, case.head_size) for _ in range(2))
    k, v = (random(case.batch, 8, case.length, case.head_size) for _ in range(2))
    pages = torch.randperm(case.batch * case.length // PAGE, device="cuda")
    paged = [
        each.unflatten(2, (-1, PAGE)).transpose(1, 2).flatten(0, 1)[pages.argsort()].contiguous() for each in (k, v)
    ]
    marks = torch.full((case.batch, 1), case.length, dtype=torch.int32, device="cuda")
    ours = functools.partial(compile_ours(library, case), q, *paged, marks, pages.int().view(case.batch, -1), out)
    ours()
    rival = functools.partial(rival_of(case.rival, case), q.view(case.batch, 32, 1, -1), k, v)
    expected = exact(case, q[-1, -1], k[-1, -1], v[-1, -1])
    return Race(ours, rival, *(timing.relative_error(found[-1, -1], expected) for found in (out, rival().view_as(q))))


def measure(library: ctypes.CDLL, case: Case) -> str:
    race = {"forward": forward, "backward": backward, "decoding": decoding}[case.kind](library, case)
    ours, rival = timing.microseconds([race.ours, race.rival], calls=2)
    return f"{ours:8.1f} us, {rival / ours:.2f} of {case.rival}; error {race.error / race.flash_error:.2f} of PyTorch's"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="the path of libsylvite_attention.so")
    parser.add_argument("--case", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--knob", help="as for attention_bench")
    parser.add_argument("--steps", action="store_true", help="time each step to the forward schedule instead")
    flags = parser.parse_args()
    library = ctypes.CDLL(flags.library)
    steps = {name: Case("cudnn", flags=own) for name, own in STEPS.items()}
    for name, case in (steps if flags.steps else {name: CASES[name] for name in flags.case}).items():
        tuned = case._replace(flags=f"{case.flags} --knob {flags.knob}") if flags.knob else case
        print(f"{name:26}", measure(library, tuned), flush=True)


if __name__ == "__main__":
    main()
