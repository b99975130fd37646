"""Layers whose every output waits on a reduction."""

import sylvite as sv

from .case import GUARD, REGISTER, Case, Input, float_lanes, in_registers

c, x, y, n, g, lane, thread, turn, piece, row = sv.vars("c x y n g lane thread turn piece row")
r_lane, r_thread, r_turn, r_piece = (sv.RVar(name) for name in ("r_lane", "r_thread", "r_turn", "r_piece"))


def fold_by_lanes(reduction: sv.Func, r: sv.RVar, consumer: sv.Func, loop: sv.Var) -> None:
    update = reduction.compute_at(consumer, loop).update().split(r, r, r_lane, 2 * float_lanes())
    update.rfactor(r_lane, lane).compute_at(consumer, loop).vectorize(lane).update().vectorize(lane)


def batch_norm(pixels: int, channels: int, images: int) -> Case:
    """As in training, over planar images."""
    source = sv.ImageParam(sv.Float(32), 3, "source")
    gain, bias = sv.ImageParam(sv.Float(32), 1, "gain"), sv.ImageParam(sv.Float(32), 1, "bias")
    r = sv.RDom([(0, source.dim(0).extent()), (0, source.dim(2).extent())], "r")
    count = sv.f32(r.x.extent() * r.y.extent())
    total, mean, spread, scale, out = sv.funcs("total mean spread scale out")
    total[c] += source[r.x, c, r.y]
    mean[c] = total[c] / count
    spread[c] += (source[r.x, c, r.y] - mean[c]) ** 2
    scale[c] = gain[c] * sv.rsqrt(spread[c] / count + 1e-5)
    out[x, c, n] = (source[x, c, n] - mean[c]) * scale[c] + bias[c]

    def on_gpu(threads: int = 512, turns: int = 4) -> None:
        # A block takes a channel, and finds both moments in one pass.
        out.split(x, x, lane, 4).reorder(lane, x, n, c).unroll(lane).fuse(x, n, turn).split(turn, turn, thread, threads)
        out.reorder(turn, thread).unroll(turn, turns).gpu_threads(thread).gpu_blocks(c)
        update = spread.compute_at(out, c).store_in(REGISTER).update()
        update.split(r.x, r_turn, r_lane, 4).unroll(r_lane).fuse(r_turn, r.y, r_turn)
        update.split(r_turn, r_turn, r_thread, threads).split(r_turn, r_turn, r_piece, turns).unroll(r_piece)
        update.online(r_turn, [total]).gpu_reduce(r_thread)

    def on_cpu() -> None:
        out.reorder(x, n, c).vectorize(x, float_lanes()).parallel(c)
        scale.compute_at(out, c)
        for reduction in (total, spread):
            fold_by_lanes(reduction, r.x, out, c)

    extents = pixels, channels, images
    inputs = Input(source, extents), Input(gain, (channels,)), Input(bias, (channels,))
    return Case(inputs, out, extents, on_gpu, on_cpu)


def group_norm(channels: int, pixels: int, images: int) -> Case:
    """Over groups of 16 channels of channels-last images, and then a SiLU."""
    group = 16
    source = sv.ImageParam(sv.BFloat(16), 3, "source")
    gain, bias = sv.ImageParam(sv.Float(32), 1, "gain"), sv.ImageParam(sv.Float(32), 1, "bias")
    r = sv.RDom([(0, group), (0, source.dim(1).extent())], "r")
    count = sv.f32(group * r.y.extent())
    sums, moments, out = sv.funcs("sums moments out")
    sample = sv.f32(source[g * group + r.x, r.y, n])
    sums[g, n] = (sv.f32(0), sv.f32(0))
    sums[g, n] = (sums[g, n][0] + sample, sums[g, n][1] + sample * sample)
    mean = sums[g, n][0] / count
    moments[g, n] = (mean, sv.rsqrt(sums[g, n][1] / count - mean * mean + 1e-5))
    centre, scale = moments[c // group, n][0], moments[c // group, n][1]
    half = ((sv.f32(source[c, x, n]) - centre) * scale * gain[c] + bias[c]) / 2
    out[c, x, n] = sv.bf16(half + half * sv.fast_tanh(half))

    def on_gpu(length: int = 16, rows: int = 4, turns: int = 4) -> None:
        # A warp reads whole rows of channels, and each thread sums its group over a run of pixels.
        partial = sums.update().split(r.y, r_piece, r_turn, length).rfactor(r_piece, piece)
        stored = partial.in_().compute_root().reorder_storage(g, piece, n).reorder(g, piece, n)
        stored.fuse(g, piece, turn).gpu_tile(turn, thread, 128).gpu_blocks(n)
        partial.compute_at(stored, thread).store_in(REGISTER).update().unroll(r.x).unroll(r_turn, turns)
        moments.compute_root().gpu_blocks(g, n)
        sums.compute_at(moments, g).store_in(REGISTER).update().gpu_reduce(r_piece, 64)
        out.tile(c, x, lane, row, 8, rows).unroll(lane).unroll(row)
        out.fuse(c, x, turn).gpu_tile(turn, thread, 256).gpu_blocks(n)

    def on_cpu() -> None:
        out.vectorize(c, group).parallel(n)
        moments.compute_at(out, n)
        partial = sums.compute_at(out, n).update().rfactor(r.x, lane).compute_at(out, n)
        partial.reorder_storage(lane, g, n).vectorize(lane).update().reorder(lane, g, r.y).vectorize(lane)

    extents = channels, pixels, images
    inputs = Input(source, extents), Input(gain, (channels,)), Input(bias, (channels,))
    return Case(inputs, out, extents, on_gpu, on_cpu)


def masked_softmax(width: int, height: int) -> Case:
    """Of rows of an odd width, each of which has a length past which it is masked."""
    source, lengths = sv.ImageParam(sv.BFloat(16), 2, "source"), sv.ImageParam(sv.Int(32), 1, "lengths")
    r = sv.RDom([(0, source.width())], "r")
    logit, top, weight, total, out = sv.funcs("logit top weight total out")
    logit[x, y] = sv.f32(source[x, y]) + sv.select(x < lengths[y], 0.0, -1e4)
    top[y] = sv.Float(32).min()
    top[y] = sv.max(top[y], logit[r, y])
    weight[x, y] = sv.exp(logit[x, y] - top[y])
    total[y] += weight[r, y]
    out[x, y] = sv.bf16(weight[x, y] * (1 / total[y]))

    def on_gpu(threads: int = 32, rows: int = 4) -> None:
        # A warp holds a row in its registers.
        out.split(y, y, row, rows).gpu_blocks(y)
        for func in (out, logit, weight):
            func.split(x, turn, thread, threads).reorder(turn, thread).unroll(turn).gpu_threads(thread)
        out.gpu_threads(row)
        for func in (logit, weight, top, total):
            func.compute_at(out, row).store_in(REGISTER)
        for reduction in (top, total):
            reduction.update().split(r, r_turn, r_thread, threads).unroll(r_turn).gpu_reduce(r_thread)

    def on_cpu() -> None:
        out.split(y, piece, y, 16, GUARD).parallel(piece).vectorize(x, float_lanes())
        for func in (logit, weight):
            func.compute_at(out, y).vectorize(x, float_lanes())
        for reduction in (top, total):
            fold_by_lanes(reduction, r.x, out, y)

    inputs = Input(source, (width, height), -4, 4), Input(lengths, (height,), width // 2, width)
    return Case(inputs, out, (width, height), on_gpu, on_cpu)


def gated_norm(width: int, height: int) -> Case:
    """An RMSNorm of values that a SiLU has gated."""
    source, gates = sv.ImageParam(sv.BFloat(16), 2, "source"), sv.ImageParam(sv.BFloat(16), 2, "gates")
    gain, r = sv.ImageParam(sv.BFloat(16), 1, "gain"), sv.RDom([(0, source.width())], "r")
    gated, squares, out = sv.funcs("gated squares out")
    gated[x, y] = sv.f32(source[x, y]) * sv.f32(gates[x, y]) / (1 + sv.exp(-sv.f32(gates[x, y])))
    squares[y] += gated[r, y] * gated[r, y]
    out[x, y] = sv.bf16(gated[x, y] * sv.rsqrt(squares[y] / source.width() + 1e-5) * sv.f32(gain[x]))

    def on_gpu(threads: int = 320) -> None:
        # A block holds a row in its registers.
        for func in (out, gated):
            func.split(x, x, lane, 8).split(x, turn, thread, threads).reorder(lane, turn, thread)
            func.unroll(lane).unroll(turn).gpu_threads(thread)
        out.gpu_blocks(y)
        gated.compute_at(out, y).store_in(REGISTER)
        update = squares.compute_at(out, y).store_in(REGISTER).update().split(r, r_turn, r_lane, 8).unroll(r_lane)
        update.split(r_turn, r_turn, r_thread, threads).unroll(r_turn).gpu_reduce(r_thread)

    def on_cpu() -> None:
        out.split(y, piece, y, 16, GUARD).parallel(piece).vectorize(x, float_lanes())
        gated.compute_at(out, y).vectorize(x, float_lanes())
        fold_by_lanes(squares, r.x, out, y)

    extents = width, height
    return Case(
        (Input(source, extents), Input(gates, extents, -4, 4), Input(gain, (width,))), out, extents, on_gpu, on_cpu
    )


def class_shares(pixels: int, images: int) -> Case:
    """Each pixel's softmax over the planes of 19 classes."""
    source, r = sv.ImageParam(sv.Float(32), 3, "source"), sv.RDom([(0, 19)], "r")
    top, weight, total, out = sv.funcs("top weight total out")
    top[x, n] = sv.Float(32).min()
    top[x, n] = sv.max(top[x, n], source[x, r, n])
    weight[x, c, n] = sv.exp(source[x, c, n] - top[x, n])
    total[x, n] += weight[x, r, n]
    out[x, c, n] = weight[x, c, n] * (1 / total[x, n])

    def on_gpu(lanes: int = 2, threads: int = 128) -> None:
        # A thread holds all the classes of its pixels.
        out.split(x, x, lane, lanes).reorder(lane, c, x).unroll(lane).unroll(c).gpu_tile(x, thread, threads).gpu_blocks(
            n
        )
        in_registers(weight, out, thread)
        for reduction in (top, total):
            in_registers(reduction, out, thread).update().reorder(x, r).unroll(x).unroll(r)

    def on_cpu() -> None:
        out.split(x, piece, x, 256, GUARD).reorder(x, c, piece).vectorize(x, float_lanes()).fuse(piece, n, piece)
        out.split(piece, row, piece, 16, GUARD).parallel(row)
        for func in (top, weight, total):
            func.compute_at(out, piece).vectorize(x, float_lanes())
        for reduction in (top, total):
            reduction.update().vectorize(x, float_lanes()).unroll(r)

    extents = pixels, 19, images
    return Case((Input(source, extents, -4, 4),), out, extents, on_gpu, on_cpu)
