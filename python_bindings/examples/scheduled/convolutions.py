"""Convolutions of channels-last images."""

import sylvite as sv

from .case import GUARD, REGISTER, Case, Input, float_lanes, in_registers

c, x, y, n, ci, xi, yi, cv, cp, block, thread = sv.vars("c x y n ci xi yi cv cp block thread")


def depthwise(channels: int, side: int, images: int) -> Case:
    """Each channel has a 3 x 3 filter of its own, and then a bias and a ReLU."""
    source, taps = sv.ImageParam(sv.BFloat(16), 4, "source"), sv.ImageParam(sv.BFloat(16), 3, "taps")
    bias = sv.ImageParam(sv.Float(32), 1, "bias")
    r = sv.RDom([(0, 3), (0, 3)], "r")
    sums, out = sv.funcs("sums out")
    edges = [(None, None), (0, source.dim(1).extent()), (0, source.dim(2).extent())]
    padded = sv.BoundaryConditions.constant_exterior(source, sv.bf16(0), edges)
    sums[c, x, y, n] = bias[c]
    sums[c, x, y, n] += sv.f32(padded[c, x + r.x - 1, y + r.y - 1, n]) * sv.f32(taps[c, r.x, r.y])
    out[c, x, y, n] = sv.bf16(sv.max(sums[c, x, y, n], 0))

    def on_gpu(lanes: int = 4, columns: int = 2, rows: int = 7, threads: int = 128) -> None:
        # A thread loads its patch once, with the border.
        out.split(c, c, ci, lanes).tile(x, y, xi, yi, columns, rows).reorder(ci, xi, yi, c, x, y, n)
        out.unroll(ci).unroll(xi).unroll(yi).fuse(c, x, block).gpu_tile(block, thread, threads).gpu_blocks(y, n)
        in_registers(padded, out, thread)
        in_registers(sums, out, thread).update().reorder(c, x, r.x, r.y, y)
        sums.update().unroll(c).unroll(x).unroll(y).unroll(r.x).unroll(r.y)

    def on_cpu() -> None:
        out.split(c, c, ci, float_lanes()).split(x, x, xi, 4).reorder(ci, xi, c, x).vectorize(ci).unroll(xi)
        out.fuse(y, n, block).parallel(block, 8)
        sums.compute_at(out, c).vectorize(c).unroll(x).update().reorder(c, x, r.x, r.y)
        sums.update().vectorize(c).unroll(x).unroll(r.x).unroll(r.y)

    extents = channels, side, side, images
    inputs = Input(source, extents), Input(taps, (channels, 3, 3)), Input(bias, (channels,))
    return Case(inputs, out, extents, on_gpu, on_cpu)


def float_convolution(channels: int, side: int, images: int) -> Case:
    """A 3 x 3 layer in float32, which the tensor cores would round, with a bias and a ReLU."""
    source, taps = sv.ImageParam(sv.Float(32), 4, "source"), sv.ImageParam(sv.Float(32), 4, "taps")
    bias = sv.ImageParam(sv.Float(32), 1, "bias")
    r, ko, ki = sv.RDom([(0, source.dim(0).extent()), (0, 3), (0, 3)], "r"), sv.RVar("ko"), sv.RVar("ki")
    sums, out = sv.funcs("sums out")
    sums[c, x, y, n] = bias[c]
    sums[c, x, y, n] += taps[c, r.y, r.z, r.x] * source[r.x, x + r.y, y + r.z, n]
    out[c, x, y, n] = sv.max(sums[c, x, y, n], 0)

    def on_gpu(width: int = 128, depth: int = 4, slots: int = 2, blocks: int = 3) -> None:
        # A block takes 8 x 8 pixels, and a thread eight channels of one row of those.
        out.split(c, c, ci, width).tile(x, y, xi, yi, 8, 8).reorder(ci, xi, yi, c, x, y, n)
        out.fuse(c, x, x).gpu_blocks(x, y, n).gpu_blocks_per_sm(blocks)
        out.split(ci, ci, cv, 4).split(ci, cp, ci, width // 8).reorder(cv, cp, xi, ci, yi)
        out.unroll(cv).unroll(cp).unroll(xi).gpu_threads(ci, yi)
        sums.compute_at(out, x).store_in(REGISTER)
        sums.split(c, c, cv, 4).split(c, cp, c, width // 8).reorder(cv, cp, x, c, y)
        sums.unroll(cv).unroll(cp).unroll(x).gpu_threads(c, y)
        update = sums.update().split(r.x, ko, ki, depth).split(c, c, cv, 4).split(c, cp, c, width // 8)
        update.reorder(cv, cp, x, r.y, ki, r.z, c, y, ko).gpu_threads(c, y)
        update.unroll(cv).unroll(cp).unroll(x).unroll(r.y).unroll(ki)
        for tile in (source.in_(), taps.in_()):
            tile.compute_at(sums, ko).store_in(sv.MemoryType.GPUSharedAsync).gpu_copy().ring_buffer(slots)

    def on_cpu() -> None:
        # The sums of a patch fill the registers.
        lanes = float_lanes()
        out.split(c, c, ci, lanes * (4 if lanes >= 16 else 2)).split(x, x, xi, 4).reorder(ci, xi, x, y, n, c)
        out.vectorize(ci, lanes).unroll(ci).unroll(xi).fuse(y, n, block).fuse(block, c, block).parallel(block)
        sums.compute_at(out, x).vectorize(c, lanes).unroll(c).unroll(x)
        sums.update().reorder(c, x, r.x, r.y, r.z).vectorize(c, lanes).unroll(c).unroll(x).unroll(r.x, 2, GUARD)

    inputs = (
        Input(source, (channels, side + 2, side + 2, images)),
        Input(taps, (channels, 3, 3, channels)),
        Input(bias, (channels,)),
    )
    return Case(inputs, out, (channels, side, side, images), on_gpu, on_cpu)


def dilated_gate(channels: int, length: int, sequences: int) -> Case:
    """A causal filter for each channel, with five taps that lie two steps apart. Its result gates the input."""
    source, taps = sv.ImageParam(sv.BFloat(16), 3, "source"), sv.ImageParam(sv.Float(32), 2, "taps")
    r, (sums, out) = sv.RDom([(0, 5)], "r"), sv.funcs("sums out")
    padded = sv.BoundaryConditions.constant_exterior(source, sv.bf16(0), [(None, None), (0, source.height())])
    sums[c, x, n] += sv.f32(padded[c, x - 2 * r, n]) * taps[c, r]
    out[c, x, n] = sv.bf16(sv.f32(source[c, x, n]) * sv.fast_tanh(sums[c, x, n]))

    def on_gpu(lanes: int = 4, steps: int = 16, threads: int = 128) -> None:
        out.tile(c, x, ci, xi, lanes, steps).unroll(ci).unroll(xi).gpu_tile(c, thread, threads).gpu_blocks(x, n)
        in_registers(padded, out, thread)
        in_registers(sums, out, thread).update().reorder(c, r, x).unroll(c).unroll(r).unroll(x)

    def on_cpu() -> None:
        out.vectorize(c, float_lanes()).split(x, block, x, 64, GUARD).fuse(block, n, block).parallel(block)
        sums.compute_at(out, c).vectorize(c).update().reorder(c, r).vectorize(c).unroll(r)

    extents = channels, length, sequences
    return Case((Input(source, extents), Input(taps, (channels, 5))), out, extents, on_gpu, on_cpu)
