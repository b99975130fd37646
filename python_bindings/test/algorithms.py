"""Algorithms with no schedule, one for each kind of kernel. algorithms.h has them in C++, under the same names."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from checks import exact, random, softmax
from ml_dtypes import bfloat16

import sylvite as sv

x, y = sv.vars("x y")
HEAD_SIZE = 64


class Algorithm(NamedTuple):
    out: sv.Func
    inputs: list[sv.ImageParam]
    # From a width and a height to the inputs, and the output in float64.
    example: Callable[[int, int], tuple[list[np.ndarray], np.ndarray]]
    tolerance: float = 1e-5


def image(type, name, width=4096):
    return sv.ImageParam(type, 2, name).set_estimates([(0, width), (0, 4096)])


def sized(out, width=4096):
    return out.set_estimates([(0, width), (0, 4096)])


def matmul(type=None, dtype=bfloat16):
    a, b = (image(type or sv.BFloat(16), name) for name in "ab")
    k = sv.RDom([(0, a.width())], "k")
    out = sv.Func("out")
    out[x, y] += sv.f32(a[k, y]) * sv.f32(b[k, x])

    def example(width, height):
        left, right = random(1, height, width + 8, dtype=dtype), random(2, width, width + 8, dtype=dtype)
        return [left, right], exact(left) @ exact(right).T

    return Algorithm(sized(out), [a, b], example)


def float32_matmul():
    return matmul(sv.Float(32), np.float32)


def attention():
    q, k, v = (image(sv.BFloat(16), name, HEAD_SIZE) for name in "qkv")
    feature, key = sv.RDom([(0, HEAD_SIZE)], "feature"), sv.RDom([(0, k.height())], "key")
    dot, logit, top, weight, total, mixed, out = sv.funcs("dot logit top weight total mixed out")
    dot[x, y] += sv.f32(q[feature, y]) * sv.f32(k[feature, x])
    logit[x, y] = sv.select(x <= y, dot[x, y] * 0.125, sv.Float(32).min())
    top[y] = sv.maximum(logit[key, y])
    weight[x, y] = sv.exp(logit[x, y] - top[y])
    total[y] += weight[key, y]
    mixed[x, y] += sv.f32(sv.bf16(weight[key, y])) * sv.f32(v[x, key])
    out[x, y] = sv.bf16(mixed[x, y] / total[y])
    out.bound(x, 0, HEAD_SIZE)

    def example(keys, queries):
        arrays = [random(seed, rows, HEAD_SIZE, dtype=bfloat16) for seed, rows in enumerate((queries, keys, keys))]
        logits = np.where(np.tri(queries, keys), exact(arrays[0]) @ exact(arrays[1]).T / 8, -np.inf)
        return arrays, softmax(logits) @ exact(arrays[2])

    return Algorithm(sized(out, HEAD_SIZE), [q, k, v], example, 2**-7)


def norm():
    a = image(sv.Float(32), "a")
    r = sv.RDom([(0, a.width())], "r")
    mean, variance, out = sv.funcs("mean variance out")
    mean[y] = sv.sum(a[r, y]) / a.width()
    variance[y] = sv.sum((a[r, y] - mean[y]) * (a[r, y] - mean[y])) / a.width()
    out[x, y] = (a[x, y] - mean[y]) * sv.rsqrt(variance[y] + 0.5)

    def example(width, height):
        rows = random(1, height, width) + 3
        return [rows], (exact(rows) - exact(rows).mean(1, keepdims=True)) / np.sqrt(exact(rows).var(1)[:, None] + 0.5)

    return Algorithm(sized(out), [a], example)


def scan():
    a = image(sv.Int(32), "a")
    r = sv.RDom([(0, a.width())], "r")
    total, out = sv.funcs("total out")
    total[x, y] = 0
    total[r, y] = total[r - 1, y] + a[r, y]
    out[x, y] = total[x, y]

    def example(width, height):
        rows = (random(1, height, width) * 100).astype(np.int32)
        return [rows], exact(rows).cumsum(1)

    return Algorithm(sized(out), [a], example, 0)


def histogram():
    a = image(sv.UInt(8), "a")
    r = sv.RDom([(0, a.width()), (0, a.height())], "r")
    out = sv.Func("out")
    out[x] = 0
    out[sv.i32(a[r.x, r.y])] += 1

    def example(width, height):
        pixels = np.random.default_rng(1).integers(256, size=(height, width), dtype=np.uint8)
        return [pixels], exact(np.bincount(pixels.ravel(), minlength=256))

    return Algorithm(out.set_estimates([(0, 256)]), [a], example, 0)


def stencil():
    a = image(sv.Float(32), "a")
    across, out = sv.funcs("across out")
    across[x, y] = a[x, y] + a[x + 1, y] * 2 + a[x + 2, y]
    out[x, y] = across[x, y] - across[x, y + 2]

    def example(width, height):
        pixels = random(1, height + 2, width + 2)
        rows = exact(pixels[:, :-2]) + exact(pixels[:, 1:-1]) * 2 + exact(pixels[:, 2:])
        return [pixels], rows[:-2] - rows[2:]

    return Algorithm(sized(out), [a], example)


ALGORITHMS = [matmul, float32_matmul, attention, norm, scan, histogram, stencil]


def misaligned(array):
    """A copy that starts one element past an aligned address, and whose rows have one spare element each."""
    shape = (*array.shape[:-1], array.shape[-1] + 1)
    view = np.zeros(shape, array.dtype)[..., 1:]
    view[...] = array
    return view


def dtype_of(func):
    return bfloat16 if func.type().is_bfloat() else np.dtype(str(func.type()))
