"""Every case, with its sizes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from . import convolutions, images, norms, quantized, scans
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
    "quantized_linear": Entry(quantized.quantized_linear, (8192, 4096, 4096), None, (128, 256, 128)),
    "gated_recurrence": Entry(scans.gated_recurrence, (2048, 2048, 16), (1024, 512, 8), (32, 40, 2)),
    "summed_areas": Entry(scans.summed_areas, (4096, 2048, 8), (2048, 1024, 4), (70, 40, 2)),
    "harris": Entry(images.harris, (8192, 4096), (4096, 2048), (70, 20)),
    "pyramid_blend": Entry(images.pyramid_blend, (4096, 4096, 6), (2048, 2048, 6), (64, 32, 3)),
    "flow_warp": Entry(images.flow_warp, (4096, 4096), (2048, 1024), (40, 20)),
    "local_equalize": Entry(images.local_equalize, (8192, 8192), (2048, 2048), (256, 128)),
}
