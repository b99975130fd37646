"""Small pipelines that several test files call."""

import functools
from pathlib import Path

import sylvite as sv

ROOT = Path(__file__).parents[2]


def scheduled(func, target):
    """With one GPU thread for each point, if the target has a GPU."""
    if "cuda" in target:
        loops = func.args()
        if loops:
            func.gpu_tile(loops[0], sv.Var("thread"), 32)
        else:
            func.gpu_single_thread()
        if len(loops) > 1:
            func.gpu_blocks(loops[1])
    return func


@functools.cache
def doubling(type, dimensions=2, target="host"):
    """out = source + source, or the opposite of a bool, for any strides."""
    source, out = sv.ImageParam(type, dimensions, "source"), sv.Func("out")
    point = sv.vars("x y z")[:dimensions]
    out[point] = ~source[point] if type.is_bool() else source[point] + source[point]
    if dimensions > 0:
        source.dim(0).set_stride(None)
        out.output_buffer().dim(0).set_stride(None)
    return scheduled(out, target).compile_to_callable([source], target)


@functools.cache
def scaling(target="host"):
    """out = source * gain + offset, for dense float32 rows."""
    source, out = sv.ImageParam(sv.Float(32), 2, "source"), sv.Func("out")
    gain, offset = sv.Param(sv.Float(32), "gain"), sv.Param(sv.UInt(8), "offset")
    x, y = sv.vars("x y")
    out[x, y] = source[x, y] * gain + offset
    return scheduled(out, target).compile_to_callable([source, gain, offset], target)
