"""The kernels between a transformer's matmuls. `kernels_benchmark.py` times them, and those of layers.py."""

from typing import Any

from layers import Array, wide, x, y

import sylvite as sv


def like(func: sv.Func, array: Array) -> sv.Func:
    return func.bound(x, 0, array.width()).bound(y, 0, array.height())


@sv.jit
def add_and_rms_norm(a: Array, residual: Array, weight: Array, eps: Any = 1e-6) -> tuple[sv.Func, sv.Func]:
    """Returns the normalized sum, and the sum itself for the next layer."""
    sv.same_shape(a, residual)
    r = sv.RDom([(0, a.width())])
    both, scale, out, kept = sv.funcs("both scale out kept")
    both[x, y] = wide(a[x, y]) + wide(residual[x, y])
    scale[y] = sv.rsqrt(sv.sum(both[r, y] ** 2) / a.width() + eps)
    out[x, y] = sv.cast(a.type(), both[x, y] * scale[y] * weight[x])
    kept[x, y] = sv.cast(a.type(), both[x, y])
    return like(out, a), like(kept, a)


@sv.jit
def layer_norm(a: Array, weight: Array, bias: Array, eps: Any = 1e-5) -> tuple[sv.Func, ...]:
    """Also returns each row's mean and inverse deviation, for the backward pass."""
    r = sv.RDom([(0, a.width())])
    mean, scale, out = sv.funcs("mean scale out")
    mean[y] = sv.sum(wide(a[r, y])) / a.width()
    scale[y] = sv.rsqrt(sv.sum((a[r, y] - mean[y]) ** 2) / a.width() + eps)
    out[x, y] = sv.cast(a.type(), (a[x, y] - mean[y]) * scale[y] * weight[x] + bias[x])
    return like(out, a), mean.bound(y, 0, a.height()), scale.bound(y, 0, a.height())


@sv.jit
def layer_norm_backward(gradient: Array, a: Array, weight: Array, mean: Array, scale: Array) -> tuple[sv.Func, sv.Func]:
    """Returns the gradients of the input, the weight and the bias."""
    sv.same_shape(gradient, a)
    r, token = sv.RDom([(0, a.width())]), sv.RDom([(0, a.height())])
    normal, scaled, of_row, d_a, of_column, d_parameters = sv.funcs("normal scaled of_row d_a of_column d_parameters")
    normal[x, y] = (a[x, y] - mean[y]) * scale[y]
    scaled[x, y] = wide(gradient[x, y]) * weight[x]
    zeros = (sv.cast(normal.type(), 0),) * 2
    of_row[y] = zeros
    of_row[y] = (of_row[y][0] + scaled[r, y] * normal[r, y], of_row[y][1] + scaled[r, y])
    shift = (normal[x, y] * of_row[y][0] + of_row[y][1]) * (1 / sv.cast(normal.type(), a.width()))
    d_a[x, y] = sv.cast(a.type(), (scaled[x, y] - shift) * scale[y])
    of_column[x] = zeros
    of_column[x] = (of_column[x][0] + gradient[x, token] * normal[x, token], of_column[x][1] + gradient[x, token])
    d_parameters[x] = tuple(sv.cast(weight.type(), of_column[x][i]) for i in (0, 1))
    return like(d_a, a), d_parameters.bound(x, 0, a.width())


@sv.jit
def rotate_halves(a: Array, cos: Array, sin: Array) -> sv.Func:
    """RoPE. The axes of `a` are token, head, half and feature; those of the angles are token and feature."""
    half, head = sv.vars("half head")
    first, second = wide(a[x, 0, head, y]), wide(a[x, 1, head, y])
    out = sv.Func("out")
    turned = sv.select(half == 0, first * cos[x, y] - second * sin[x, y], second * cos[x, y] + first * sin[x, y])
    out[x, half, head, y] = sv.cast(a.type(), turned)
    return out.bound(x, 0, a.width()).bound(half, 0, 2).bound(head, 0, a.dim(2).extent()).bound(y, 0, a.dim(3).extent())


@sv.jit
def adamw(weights: Array, mean: Array, square: Array, gradient: Array, step: Any, rate: Any, decay: Any = 0.01) -> None:
    """Changes its first three arrays in place."""
    sv.same_shape(weights, mean, square, gradient)
    beta1, beta2 = 0.9, 0.999
    mean[x] = beta1 * mean[x] + (1 - beta1) * gradient[x]
    square[x] = beta2 * square[x] + (1 - beta2) * gradient[x] ** 2
    deviation = sv.sqrt(square[x] * (1 / (1 - sv.pow(beta2, sv.f32(step))))) + 1e-8
    weights[x] = weights[x] * (1 - rate * decay) - rate / (1 - sv.pow(beta1, sv.f32(step))) * mean[x] / deviation


@sv.jit
def embedding(table: Array, ids: Array) -> sv.Func:
    out = sv.Func("out")
    out[x, y] = table[x, sv.clamp(ids[y], 0, table.height() - 1)]
    return out.bound(x, 0, table.width()).bound(y, 0, ids.width())


@sv.jit
def embedding_backward(gradient: Array, ids: Array, count: Any) -> sv.Func:
    """The gradient of a table of `count` rows."""
    token = sv.RDom([(0, ids.width())])
    out = sv.Func("out")
    out[x, y] = sv.cast(gradient.type(), 0)
    out[x, sv.clamp(ids[token], 0, count - 1)] += gradient[x, token]
    return out.bound(x, 0, gradient.width()).bound(y, 0, count)


@sv.jit
def cumulative_sum(a: Array) -> sv.Func:
    r = sv.RDom([(0, a.width())])
    total, out = sv.funcs("total out")
    total[x, y] = wide(sv.cast(a.type(), 0))
    total[r, y] = total[r - 1, y] + a[r, y]
    out[x, y] = sv.cast(a.type(), total[x, y])
    return like(out, a)


@sv.jit
def argmax(a: Array) -> sv.Func:
    r = sv.RDom([(0, a.width())])
    out = sv.Func("out")
    out[y] = sv.i64(sv.argmax(wide(a[r, y]))[0])
    return out.bound(y, 0, a.height())


@sv.jit
def transpose(a: Array) -> sv.Func:
    out = sv.Func("out")
    out[x, y] = a[y, x]
    return out.bound(x, 0, a.height()).bound(y, 0, a.width())
