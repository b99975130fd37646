"""Matmuls with work before or after them. Their schedules need sm_90."""

from collections.abc import Sequence

import sylvite as sv

from .case import REGISTER, Case, Input

x, y, xi, yi, yw, panel, band, turn, lane, thread = sv.vars("x y xi yi yw panel band turn lane thread")
ko, ki, kt = sv.RVar("ko"), sv.RVar("ki"), sv.RVar("kt")


def on_tensor_cores(
    out: sv.Func,
    result: sv.Func,
    product: sv.Func,
    k: sv.RVar,
    tiles: Sequence[sv.Func],
    width: int,
    depth: int,
    slots: int,
) -> None:
    """Persistent blocks take tiles of 128 rows, which TMA loads and stores."""
    out.tile(x, y, xi, yi, width, 128).split(y, y, band, 8).reorder(xi, yi, band, x, y).fuse(band, x, x).fuse(x, y, x)
    out.split(x, turn, x, sv.gpu_sm_count()).reorder(turn, x).gpu_blocks(x)
    out.tile(xi, yi, panel, yw, xi, yi, 64, 64).gpu_warpgroups(yw).unroll(panel).gpu_copy(xi, yi, sv.CopyEngine.TMA)
    result.compute_at(out, panel).hoist_storage(out, yw).store_in(sv.MemoryType.GPUShared).ring_buffer(2)
    product.compute_at(out, turn).store_in(REGISTER)
    product.update().split(k, ko, ki, depth).split(y, yw, yi, 64).reorder(x, yi, ki, yw, ko)
    product.update().gpu_warpgroups(yw).tile_matmul(ki, x, yi)
    for tile in tiles:
        tile.compute_at(product, ko).store_in(sv.MemoryType.GPUSharedAsync)
        tile.gpu_copy(sv.CopyEngine.TMA).ring_buffer(slots).async_()


def quantized_linear(rows: int, columns: int, depth: int) -> Case:
    """Each row is scaled to int8 by its largest magnitude, and multiplied by int8 weights."""
    source, weights = sv.ImageParam(sv.BFloat(16), 2, "source"), sv.ImageParam(sv.Int(8), 2, "weights")
    scales = sv.ImageParam(sv.Float(32), 1, "scales")
    k = sv.RDom([(0, source.width())], "k")
    largest, step, quantized, product, result, out = sv.funcs("largest step quantized product result out")
    largest[y] = sv.f32(1e-6)
    largest[y] = sv.max(largest[y], sv.abs(sv.f32(source[k, y])))
    step[y] = largest[y] / 127
    quantized[x, y] = sv.i8(sv.round(sv.f32(source[x, y]) * (127 / largest[y])))
    product[x, y] += sv.i32(quantized[k, y]) * sv.i32(weights[k, x])
    result[x, y] = sv.bf16(sv.f32(product[x, y]) * step[y] * scales[x])
    out[x, y] = result[x, y]

    def on_gpu(threads: int = 256) -> None:
        # One kernel quantizes the rows, and keeps their steps.
        quantized.compute_root().split(x, x, lane, 8).split(x, turn, thread, threads).reorder(lane, turn, thread)
        quantized.unroll(lane).unroll(turn).gpu_threads(thread).gpu_blocks(y)
        step.compute_root().gpu_blocks(y).compute_with(quantized, y)
        update = largest.compute_at(quantized, y).store_in(REGISTER).update()
        update.split(k, ko, ki, 8).split(ko, ko, kt, threads).unroll(ki).unroll(ko).gpu_reduce(kt)

        on_tensor_cores(out, result, product, k.x, (quantized.in_(), weights.in_()), 256, 128, 4)

    inputs = Input(source, (depth, rows)), Input(weights, (depth, columns), -127, 128), Input(scales, (columns,))
    return Case(inputs, out, (columns, rows), on_gpu)


def gated_residual(rows: int, columns: int, depth: int) -> Case:
    """A projection that a gate scales and adds to the stream, as in a diffusion transformer."""
    source, weights = sv.ImageParam(sv.BFloat(16), 2, "source"), sv.ImageParam(sv.BFloat(16), 2, "weights")
    stream, gate = sv.ImageParam(sv.BFloat(16), 2, "stream"), sv.ImageParam(sv.Float(32), 1, "gate")
    k, (product, result, out) = sv.RDom([(0, source.width())], "k"), sv.funcs("product result out")
    product[x, y] += sv.f32(source[k, y]) * sv.f32(weights[k, x])
    result[x, y] = sv.bf16(sv.f32(stream[x, y]) + gate[x] * product[x, y])
    out[x, y] = result[x, y]

    def on_gpu(width: int = 256, slots: int = 4) -> None:
        on_tensor_cores(out, result, product, k.x, (source.in_(), weights.in_()), width, 64, slots)

    inputs = [Input(source, (depth, rows)), Input(weights, (depth, columns)), Input(stream, (columns, rows))]
    return Case([*inputs, Input(gate, (columns,))], out, (columns, rows), on_gpu)
