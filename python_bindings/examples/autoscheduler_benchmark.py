"""Times the autoscheduler's schedule over the hand schedule, for each app and example that has one.

Each result is first checked against the hand schedule's.
"""

import argparse
import json
import re
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from convolution import define_convolution
from matmul import define_matmul
from scheduled.case import Case, Input
from scheduled.catalog import CATALOG
from swiglu import define_swiglu
from timing import microseconds, relative_error

import sylvite as sv

# Makes a case, with its hand schedule or plain.
Maker = Callable[[bool], Case]
APPS = "blur", "softmax", "unsharp", "equalize", "bilateral"
MATMULS = {"matmul_f32": ("f32", "ring"), "matmul_i8": ("i8", "persistent")}


class Times(NamedTuple):
    """In microseconds."""

    automatic: float
    by_hand: float


def from_catalog(name: str, sizes: Sequence[int], on_cpu: bool, is_plain: bool) -> Case:
    case = CATALOG[name].define(*sizes)
    case.declare_shapes()
    schedule = case.on_cpu if on_cpu else case.on_gpu
    if schedule and not is_plain:
        schedule()
    return case


def from_example(define: Callable[..., Any], shapes: Sequence[Sequence[int]], is_plain: bool) -> Case:
    """`shapes` has the inputs', and then the output's."""
    output, images = define(is_plain=is_plain)
    inputs = [Input(image, extents) for image, extents in zip(images, shapes, strict=False)]
    case = Case(inputs, output, shapes[-1], on_gpu=lambda: None, has_fixed_shapes=False)
    case.declare_shapes()
    return case


def python_cases(target: sv.Target) -> dict[str, Maker]:
    on_cpu = not target.has_gpu_feature()
    makers: dict[str, Maker] = {}
    for name, entry in CATALOG.items():
        if sizes := entry.on_cpu if on_cpu else entry.on_gpu:
            makers[name] = partial(from_catalog, name, sizes, on_cpu)
    makers["matmul"] = partial(from_example, partial(define_matmul, target), [(512 if on_cpu else 4096,) * 2] * 3)
    if not on_cpu:
        makers["swiglu"] = partial(from_example, define_swiglu, [(4096, 4096), *[(4096, 14336)] * 2, (14336, 4096)])
        for side, channels in ((56, 64), (28, 128), (14, 256)):
            define = partial(define_convolution, *((128, 2) if channels >= 128 else (64, 4)))
            image, taps = (channels, side, side, 32), (channels, 3, 3, channels)
            makers[f"convolution_{side}"] = partial(from_example, define, [image, taps, image])
    return makers


def random_tensor(kind: sv.Type, extents: Sequence[int], low: float, high: float, device: str) -> torch.Tensor:
    values = torch.empty(*reversed(extents), device=device).uniform_(low, high)
    return values.to(getattr(torch, str(kind)))


def arguments_of(case: Case, device: str) -> list[torch.Tensor]:
    inputs = [random_tensor(each.image.type(), each.extents, each.low, each.high, device) for each in case.inputs]
    return [*inputs, random_tensor(case.output.type(), case.extents, 0, 1, device)]


def check(name: str, steps: Sequence[Callable[[], Any]], output: torch.Tensor) -> None:
    """The steps must leave the same values, but for the rounding of floats."""
    results = []
    for filling, step in enumerate(steps):
        output.view(torch.uint8).fill_(filling * 85)
        step()
        results.append(output.clone())
    tolerance = {torch.float32: 1e-5, torch.uint32: 0}.get(output.dtype, 1e-3)
    if not (error := relative_error(*results)) <= tolerance:
        raise SystemExit(f"{name}: the two schedules' results differ by {error:.2g} of their size.")


def microseconds_on_cpu(steps: Sequence[Callable[[], Any]], rounds: int = 15) -> list[float]:
    """The least time of each step, since whatever else the machine runs can only add to it."""
    times: list[list[float]] = [[] for _ in steps]
    for _ in range(rounds):
        for step, own in zip(steps, times, strict=True):
            start = time.perf_counter()
            step()
            own.append((time.perf_counter() - start) * 1e6)
    return [min(own) for own in times]


def time_case(name: str, make: Maker, target: sv.Target, seconds: float) -> Times:
    on_gpu = target.has_gpu_feature()
    plain, by_hand = make(True), make(False)
    arguments = arguments_of(plain, "cuda" if on_gpu else "cpu")
    if seconds > 0:
        for each, tensor in zip(plain.inputs, arguments, strict=False):
            each.image.set(tensor)
        plain.output.tune(arguments[-1], seconds, target)
    else:
        plain.output.autoschedule(target)
    steps = [partial(case.compile(target), *arguments) for case in (plain, by_hand)]
    check(name, steps, arguments[-1])
    return Times(*(microseconds(steps) if on_gpu else microseconds_on_cpu(steps)))


def time_programs(names: Sequence[str], folder: Path, on_cpu: bool, seconds: int) -> Iterator[tuple[str, Times]]:
    """The C++ apps check and time their own. Only those of pipeline_bench can be tuned."""

    def run(program: str, *flags: str) -> str:
        return subprocess.run([folder / program, *flags], stdout=subprocess.PIPE, text=True, check=True).stdout

    text = ""
    if apps := [name for name in names if name in APPS]:
        flags = [f"--tune={seconds}" if seconds else "--auto", *(["--cpu"] if on_cpu else [])]
        text += run("pipeline_bench", "--app", ",".join(apps), *flags)
    for name, program in {"linear_layer": "linear_layer_bench", "filter": "convolution_bench"}.items():
        if name in names and not on_cpu and not seconds:
            text += run(program, "--auto")
    if "matmul_f32" in names and on_cpu and not seconds:
        text += run("cpu_matmul_bench", "--auto")
    for name, own, ratio in re.findall(r"(\w+), autoscheduled: ok +([\d.]+) us, ([\d.]+) times", text):
        yield name, Times(float(own), float(own) / float(ratio))
    for name, (kind, schedule) in MATMULS.items():
        if name in names and not on_cpu and not seconds:
            problem = "--type", kind, "--size", "4096", "--transpose", "nt" if kind == "i8" else "nn"
            found = run("matmul_bench", *problem, "--schedule", f"auto,{schedule}", "--benchmark_format=json")
            own, other = sorted(json.loads(found)["benchmarks"], key=lambda each: "auto" not in each["name"])
            # Each took turns with cuBLAS, if that is there, which cancels the drift of the clock.
            ratio = other["ratio"] / own["ratio"] if "ratio" in own else own["real_time"] / other["real_time"]
            yield name, Times(own["real_time"], own["real_time"] / ratio)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", nargs="+", help="the cases to run; all by default")
    parser.add_argument("--cpu", action="store_true", help="compare the schedules for the CPU")
    parser.add_argument("--tune", type=int, default=0, metavar="SECONDS", help="tune each for this long")
    parser.add_argument("--programs", type=Path, metavar="FOLDER", help="also run the C++ apps, from build/bin")
    options = parser.parse_args()
    if not options.cpu and not (torch.cuda.is_available() and torch.cuda.get_device_capability() == (9, 0)):
        parser.error("The hand schedules need an sm_90 GPU that PyTorch can use. Or add --cpu.")
    target = sv.Target("host" if options.cpu else "host-cuda-cuda_capability_90")
    makers = python_cases(target)
    known = [*makers, *([*APPS, *MATMULS, "linear_layer", "filter"] if options.programs else [])]
    names = options.case or known
    if unknown := set(names) - set(known):
        parser.error(f"There is no case {', '.join(sorted(unknown))}. The cases are {', '.join(known)}.")

    ratios = []

    def report(name: str, times: Times) -> None:
        ratios.append(times.automatic / times.by_hand)
        print(f"{name:20}{times.automatic:12.1f}{times.by_hand:12.1f}{ratios[-1]:8.2f}", flush=True)

    print(f"{'':20}{'automatic, µs':>12}{'by hand':>11}{'ratio':>8}")
    for name in names:
        if name in makers:
            report(name, time_case(name, makers[name], target, options.tune))
    for name, times in time_programs(names, options.programs, options.cpu, options.tune):
        report(name, times)
    if ratios:
        print(f"Geometric mean {statistics.geometric_mean(ratios):.2f}, worst {max(ratios):.2f}")


if __name__ == "__main__":
    main()
