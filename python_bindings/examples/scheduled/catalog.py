"""Every case, with its sizes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from . import convolutions, filters, images, norms, projections, scans
from .case import Case

Sizes = Sequence[int]


class Entry(NamedTuple):
    define: Callable[..., Case]
    on_gpu: Sizes
    # None if it has no schedule for the CPU.
    on_cpu: Sizes | None
    # Small enough for the simulator.
    small: Sizes


CATALOG = {
    "depthwise": Entry(convolutions.depthwise, (256, 56, 64), (128, 56, 8), (16, 8, 2)),
    "float_convolution": Entry(convolutions.float_convolution, (128, 56, 16), (128, 28, 2), (128, 8, 1)),
    "batch_norm": Entry(norms.batch_norm, (784, 256, 128), (784, 128, 32), (36, 3, 5)),
    "group_norm": Entry(norms.group_norm, (512, 4096, 16), (512, 1024, 8), (32, 70, 2)),
    "masked_softmax": Entry(norms.masked_softmax, (577, 65536), (577, 8192), (67, 9)),
    "quantized_linear": Entry(projections.quantized_linear, (8192, 4096, 4096), None, (128, 256, 128)),
    "gated_recurrence": Entry(scans.gated_recurrence, (2048, 2048, 16), (1024, 512, 8), (32, 40, 2)),
    "summed_areas": Entry(scans.summed_areas, (4096, 2048, 8), (2048, 1024, 4), (70, 40, 2)),
    "harris": Entry(images.harris, (8192, 4096), (4096, 2048), (70, 20)),
    "pyramid_blend": Entry(images.pyramid_blend, (4096, 4096, 6), (2048, 2048, 6), (64, 32, 3)),
    "flow_warp": Entry(images.flow_warp, (4096, 4096), (2048, 1024), (40, 20)),
    "local_equalize": Entry(images.local_equalize, (8192, 8192), (2048, 2048), (256, 128)),
    "gated_norm": Entry(norms.gated_norm, (5120, 8192), (5120, 1024), (5120, 3)),
    "class_shares": Entry(norms.class_shares, (262144, 8), (65536, 4), (320, 2)),
    "advantages": Entry(scans.advantages, (32768, 1024), (8192, 512), (96, 40)),
    "positions": Entry(scans.positions, (32768, 1024), (32768, 256), (1500, 3)),
    "dilated_gate": Entry(convolutions.dilated_gate, (2048, 4096, 8), (1024, 1024, 4), (32, 40, 2)),
    "median": Entry(filters.median, (8192, 8192), (4096, 4096), (70, 20)),
    "thin_edges": Entry(filters.thin_edges, (8192, 8192), (4096, 2048), (70, 20)),
    "color_cube": Entry(filters.color_cube, (4096, 4096), (2048, 1024), (40, 20)),
    "palette_counts": Entry(filters.palette_counts, (8192, 8192), (4096, 4096), (70, 20)),
    "gated_residual": Entry(projections.gated_residual, (16384, 3072, 3072), None, (128, 256, 128)),
}
