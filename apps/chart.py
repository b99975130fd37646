"""Draws a benchmark's results, each as its speed over the vendor's. It needs matplotlib.

matmul_bench --type bf16 --size 4096 --benchmark_out=results.json; chart.py schedules results.json chart.svg
matmul_bench --survey 1 > results.txt; chart.py survey results.txt chart.svg
versus.py LIBRARY --steps > results.txt; chart.py attention results.txt chart.svg
"""

import argparse
import json
import re
from pathlib import Path

from matplotlib import rcParams
from matplotlib.figure import Figure

BLUE, ORANGE, GREY = "#3b7dd8", "#e08a1e", "#555555"


def bars(ratios: dict[str, float], rival: str) -> Figure:
    if not ratios:
        raise ValueError(f"no run has a ratio, which needs {rival}")
    figure = Figure(figsize=(7.5, 1 + 0.4 * len(ratios)), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(list(ratios), list(ratios.values()), color=BLUE), fmt="%.2f", padding=4)
    axes.axvline(1, color=GREY, linewidth=1, linestyle="--", zorder=0)
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.set_xlabel(f"Speed over {rival}'s")
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def schedules(text: str) -> Figure:
    runs = [run for run in json.loads(text)["benchmarks"] if "ratio" in run and not run.get("error_occurred")]
    return bars({run["name"].split("/iterations:")[0]: run["ratio"] for run in runs}, "cuBLAS")


def attention(text: str) -> Figure:
    lines = re.findall(r"^(\S.*?) +[\d.]+ us, ([\d.]+) of cudnn", text, re.MULTILINE)
    return bars({name: float(ratio) for name, ratio in lines}, "cuDNN")


def survey(text: str) -> Figure:
    shapes = re.findall(r"x +(\d+) x +(\d+) +([\d.]+) us +ratio=([\d.]+)", text)
    if not shapes:
        raise ValueError("no line has a shape and a ratio")
    figure = Figure(figsize=(7.5, 3.8), layout="constrained")
    axes = figure.subplots()
    for is_aligned, colour, label in ((True, BLUE, "Rows are multiples of 32 bytes"), (False, ORANGE, "Other rows")):
        own = [(us, ratio) for n, k, us, ratio in shapes if (int(n) % 16 == int(k) % 16 == 0) == is_aligned]
        axes.scatter([float(us) for us, _ in own], [float(ratio) for _, ratio in own], s=18, c=colour, label=label)
    axes.axhline(1, color=GREY, linewidth=1, linestyle="--", zorder=0)
    axes.set(xscale="log", xlabel="Sylvite's time for the shape, in microseconds", ylabel="Speed over cuBLAS's")
    axes.legend(frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def main() -> None:
    kinds = {draw.__name__: draw for draw in (schedules, survey, attention)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=kinds)
    parser.add_argument("results", type=Path, help="what the benchmark wrote")
    parser.add_argument("chart", type=Path, help="an .svg or .png file to write")
    arguments = parser.parse_args()
    try:
        figure = kinds[arguments.kind](arguments.results.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"{arguments.results} does not hold such results: {error!r}")
    rcParams["svg.fonttype"] = "none"
    figure.savefig(arguments.chart)


if __name__ == "__main__":
    main()
