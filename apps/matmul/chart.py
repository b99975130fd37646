"""Draws matmul_bench's results as a bar chart. It needs matplotlib.

matmul_bench --type bf16 --size 4096 --benchmark_out=results.json
python3 chart.py results.json chart.svg
"""

import argparse
import json
from pathlib import Path
from typing import Any

from matplotlib import rcParams
from matplotlib.figure import Figure


def read_runs(path: Path) -> tuple[str, list[dict[str, Any]]]:
    """The GPU's name, and the runs that have a ratio."""
    results = json.loads(path.read_text(encoding="utf-8-sig"))
    runs = [run for run in results["benchmarks"] if "ratio" in run and not run.get("error_occurred")]
    return results["context"].get("gpu", "GPU"), runs


def label_of(run: dict[str, Any]) -> str:
    return str(run["name"]).split("/iterations:")[0]


def draw(gpu: str, runs: list[dict[str, Any]]) -> Figure:
    figure = Figure(figsize=(7.5, 1 + 0.4 * len(runs)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh([label_of(run) for run in runs], [run["ratio"] for run in runs], color="#3b7dd8")
    axes.bar_label(bars, fmt="%.2f", padding=4)
    axes.axvline(1, color="#555555", linewidth=1, linestyle="--", zorder=0)
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.set_xlabel(f"Speed over cuBLAS's, on {gpu}")
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path, help="what --benchmark_out wrote")
    parser.add_argument("chart", type=Path, help="an .svg or .png file to write")
    arguments = parser.parse_args()
    try:
        gpu, runs = read_runs(arguments.results)
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"{arguments.results} is not the JSON output of matmul_bench: {error!r}")
    if not runs:
        parser.error(f"{arguments.results} has no run with a ratio, which needs cuBLAS")
    rcParams["svg.fonttype"] = "none"
    draw(gpu, runs).savefig(arguments.chart)


if __name__ == "__main__":
    main()
