"""Matmuls as models have them: in float8, with 4-bit weights, and grouped over experts."""

import sylvite as sv

Array = sv.ArrayArgument
x, y = sv.vars("x y")
# How many weights along k share a scale, and how many rows an expert.
GROUP, TILE = 128, 128


@sv.jit
def scaled_linear(a: Array, weights: Array, a_scales: Array, weight_scales: Array) -> sv.Func:
    """`a @ weights.T` in float8, with a scale for each row of both."""
    k = sv.RDom([(0, a.width())])
    out = sv.Func("out")
    out[x, y] = sv.bf16(sv.sum(sv.f32(a[k, y]) * sv.f32(weights[k, x])) * a_scales[y] * weight_scales[x])
    return out.bound(x, 0, weights.height()).bound(y, 0, a.height())


@sv.jit
def int4_linear(a: Array, packed: Array, scales: Array) -> sv.Func:
    """Each byte holds two weights from -8 to 7, offset by 8, and the first in its low half."""
    k = sv.RDom([(0, a.width())])
    weight, out = sv.funcs("weight out")
    nibble = (packed[x // 2, y] >> sv.u8(x % 2 * 4)) & 15
    weight[x, y] = sv.cast(a.type(), sv.i32(nibble) - 8) * scales[x // GROUP, y]
    out[x, y] = sv.cast(a.type(), sv.sum(sv.f32(a[k, y]) * sv.f32(weight[k, x])))
    return out.bound(x, 0, packed.height()).bound(y, 0, a.height())


@sv.jit
def grouped_linear(a: Array, weights: Array, experts: Array) -> sv.Func:
    """The rows are sorted by expert, and each expert's are padded to whole tiles. `experts` has each tile's."""
    k = sv.RDom([(0, a.width())])
    expert = sv.clamp(experts[y // TILE], 0, weights.channels() - 1)
    out = sv.Func("out")
    out[x, y] = sv.cast(a.type(), sv.sum(sv.f32(a[k, y]) * sv.f32(weights[k, x, expert])))
    return out.bound(x, 0, weights.height()).bound(y, 0, a.height())
