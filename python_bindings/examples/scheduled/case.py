"""An algorithm at one size, with its schedules not yet applied."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import sylvite as sv

GUARD = sv.TailStrategy.GuardWithIf
REGISTER = sv.MemoryType.Register


@dataclass
class Input:
    """Its values are drawn evenly from `low` to `high`."""

    image: sv.ImageParam
    extents: Sequence[int]
    low: float = -1
    high: float = 1


@dataclass
class Case:
    inputs: Sequence[Input]
    output: sv.Func
    extents: Sequence[int]
    on_gpu: Callable[[], None]
    on_cpu: Callable[[], None] | None = None
    # Whether the sizes are compiled in. Otherwise they are only estimates.
    has_fixed_shapes: bool = True

    def declare_shapes(self) -> None:
        buffers = [(each.image, each.extents) for each in self.inputs]
        for buffer, extents in [*buffers, (self.output.output_buffer(), self.extents)]:
            buffer.set_estimates([(0, extent) for extent in extents])
            stride = 1
            for d, extent in enumerate(extents if self.has_fixed_shapes else ()):
                buffer.set_host_alignment(16).dim(d).set_bounds(0, extent).set_stride(stride)
                stride *= extent

    def compile(self, target: sv.Target) -> sv.Callable:
        return self.output.compile_to_callable([each.image for each in self.inputs], target)


def float_lanes() -> int:
    return sv.get_host_target().natural_vector_size(sv.Float(32))


def in_registers(func: sv.Func, consumer: sv.Func, loop: sv.Var | sv.RVar) -> sv.Func:
    func.compute_at(consumer, loop).store_in(REGISTER)
    for variable in func.args():
        func.unroll(variable)
    return func
