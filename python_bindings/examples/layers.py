"""A transformer's layers as Sylvite functions. None has a schedule or a backward pass: both are derived."""

from typing import Any

import sylvite as sv

Array = sv.ArrayArgument
x, y = sv.vars("x y")


def wide(value: Any) -> sv.Expr:
    """Sums of 16-bit floats are kept in float32."""
    return sv.cast(sv.Float(max(32, value.type().bits())), value)


@sv.jit
def rms_norm(a: Array, weight: Array, eps: Any = 1e-6) -> sv.Func:
    r = sv.RDom([(0, a.width())])
    scale, out = sv.funcs("scale out")
    scale[y] = sv.rsqrt(sv.sum(wide(a[r, y]) ** 2) / a.width() + eps)
    out[x, y] = sv.cast(a.type(), a[x, y] * scale[y] * weight[x])
    return out.bound(x, 0, a.width()).bound(y, 0, a.height())


@sv.jit
def swiglu(gate: Array, up: Array) -> sv.Func:
    sv.same_shape(gate, up)
    out = sv.Func("out")
    out[x] = sv.cast(gate.type(), gate[x] / (1 + sv.exp(-wide(gate[x]))) * up[x])
    return out.bound(x, 0, gate.width())


@sv.jit
def rope(a: Array, cos: Array, sin: Array) -> sv.Func:
    """Turns each pair of features, half a row apart, by an angle that depends on the token."""
    half = a.width() // 2
    partner = a[(x + half) % a.width(), y]
    out = sv.Func("out")
    out[x, y] = sv.cast(a.type(), wide(a[x, y]) * cos[x, y] + sv.select(x < half, -partner, partner) * wide(sin[x, y]))
    return out.bound(x, 0, a.width()).bound(y, 0, a.height())


@sv.jit
def causal_attention(q: Array, k: Array, v: Array, scale: Any) -> sv.Func:
    sv.same_shape(q, k, v)
    feature, key = sv.RDom([(0, q.width())]), sv.RDom([(0, k.height())])
    dot, logit, top, weight, total, mixed, out = sv.funcs("dot logit top weight total mixed out")
    dot[x, y] += wide(q[feature, y]) * wide(k[feature, x])
    logit[x, y] = sv.select(x <= y, dot[x, y] * scale, -float("inf"))
    top[y] = sv.maximum(logit[key, y])
    # The result does not depend on the shift, so the backward pass need not follow it.
    weight[x, y] = sv.exp(logit[x, y] - sv.stop_gradient(top[y]))
    total[y] += weight[key, y]
    mixed[x, y] += wide(sv.cast(v.type(), weight[key, y])) * wide(v[x, key])
    out[x, y] = sv.cast(q.type(), mixed[x, y] / total[y])
    return out.bound(x, 0, v.width()).bound(y, 0, q.height())


@sv.jit
def cross_entropy(logits: Array, labels: Array) -> sv.Func:
    """The loss of each row."""
    r = sv.RDom([(0, logits.width())])
    top, total, loss = sv.funcs("top total loss")
    top[y] = sv.maximum(wide(logits[r, y]))
    shift = sv.stop_gradient(top[y])
    total[y] += sv.exp(logits[r, y] - shift)
    loss[y] = sv.log(total[y]) + shift - logits[sv.clamp(sv.i32(labels[y]), 0, logits.width() - 1), y]
    return loss.bound(y, 0, logits.height())


@sv.jit
def bilinear_warp(image: Array, grid: Array) -> sv.Func:
    """As `grid_sample` with `align_corners=True`: the grid's last axis holds an x and a y, each from -1 to 1."""
    channel = sv.Var("channel")
    padded = sv.BoundaryConditions.constant_exterior(image, 0, [(0, image.width()), (0, image.height())])
    u, v = ((grid[d, x, y] + 1) * 0.5 * (image.dim(d).extent() - 1) for d in (0, 1))
    i, j = sv.i32(sv.floor(u)), sv.i32(sv.floor(v))
    above, below = (
        sv.lerp(padded[i, row, channel], padded[i + 1, row, channel], u - sv.floor(u)) for row in (j, j + 1)
    )
    out = sv.Func("out")
    out[x, y, channel] = sv.lerp(above, below, v - sv.floor(v))
    return out.bound(x, 0, grid.height()).bound(y, 0, grid.channels()).bound(channel, 0, image.channels())
