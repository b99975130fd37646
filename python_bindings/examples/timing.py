"""Times GPU work under CUDA graphs, so that the host's part of a call does not count."""

import statistics
from collections.abc import Callable, Sequence
from typing import Any

import torch


def graph_of(step: Callable[[], Any], calls: int) -> torch.cuda.CUDAGraph:
    step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(calls):
            step()
    return graph


def microseconds(steps: Sequence[Callable[[], Any]], calls: int = 4, rounds: int = 7) -> list[float]:
    """The median time of each step, over rounds in which they take turns."""
    graphs = [graph_of(step, calls) for step in steps]
    times: list[list[float]] = [[] for _ in steps]
    for _ in range(rounds):
        for graph, own in zip(graphs, times, strict=True):
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            # The GPU is still busy with this replay when the timed one is queued.
            graph.replay()
            start.record()
            graph.replay()
            end.record()
            end.synchronize()
            own.append(start.elapsed_time(end) * 1000 / calls)
    return [statistics.median(own) for own in times]


def relative_error(found: torch.Tensor, expected: torch.Tensor) -> float:
    return float((found.float() - expected.float()).norm() / expected.float().norm().clamp(min=1e-30))
