"""How a report shows in a notebook."""

from collections.abc import Sequence
from html import escape

from sylvite._core import Report


def _table(caption: str, headings: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        texts = ("unknown" if cell is None else escape(str(cell)) for cell in cells)
        return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    return f"<table><caption>{caption}</caption>{line('th', headings)}{body}</table>" if rows else ""


def report_as_html(report: Report) -> str:
    kernels = [
        (
            kernel.stage,
            " x ".join(kernel.grid),
            " x ".join(kernel.block),
            kernel.registers,
            kernel.spill_bytes,
            kernel.shared_bytes,
            kernel.barriers,
            None if kernel.occupancy is None else f"{kernel.occupancy:.0%}",
        )
        for kernel in report.kernels
    ]
    tables = [(table.name, table.memory.name, table.bytes, table.reason) for table in report.tables]
    slowest = sorted(report.passes, key=lambda step: step.seconds, reverse=True)[:5]
    kernel_headings = (
        "Stage",
        "Blocks",
        "Threads",
        "Registers",
        "Spilled bytes",
        "Shared bytes",
        "Barriers",
        "Occupancy",
    )
    return "".join(
        [
            f"<p><b>{escape(report.name)}</b> for {escape(report.target)}</p>",
            _table("Kernels", kernel_headings, kernels),
            _table("Tables", ("Name", "Memory", "Bytes", "Why"), tables),
            _table("Slowest passes", ("Pass", "ms"), [(step.name, f"{step.seconds * 1e3:.1f}") for step in slowest]),
            *(f"<p>Warning: {escape(warning)}</p>" for warning in report.warnings),
        ]
    )
