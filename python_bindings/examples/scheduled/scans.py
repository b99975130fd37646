"""Recurrences."""

import sylvite as sv

from .case import GUARD, REGISTER, Case, Input, float_lanes

c, t, n, x, y, lane, step, thread, block = sv.vars("c t n x y lane step thread block")


def gated_recurrence(channels: int, length: int, sequences: int) -> Case:
    """At each step a gate says how much of the state a new value replaces."""
    gates, values = sv.ImageParam(sv.BFloat(16), 3, "gates"), sv.ImageParam(sv.BFloat(16), 3, "values")
    r = sv.RDom([(0, gates.dim(1).extent())], "r")
    state, out = sv.funcs("state out")
    kept = 0.5 + 0.5 * sv.fast_tanh(sv.f32(gates[c, r, n]) / 2)
    state[c, t, n] = sv.f32(0)
    state[c, r, n] = kept * state[c, r - 1, n] + (1 - kept) * sv.f32(values[c, r, n])
    out[c, t, n] = sv.bf16(state[c, t, n])

    def on_gpu(lanes: int = 2, steps: int = 32, threads: int = 32) -> None:
        # A thread takes a few channels through all the steps, and has several steps' loads in flight.
        out.split(c, c, lane, lanes).split(t, t, step, steps).reorder(lane, step, t, c, n).unroll(lane).unroll(step)
        out.gpu_tile(c, thread, threads).gpu_blocks(n)
        state.store_at(out, thread).compute_at(out, step).store_in(REGISTER).fold_storage(t, 2)
        state.unroll(c).update().reorder(c, r).unroll(c)

    def on_cpu() -> None:
        out.split(c, block, c, 512, GUARD).reorder(c, t, block, n).fuse(block, n, block).parallel(block)
        out.vectorize(c, float_lanes())
        state.store_at(out, block).compute_at(out, t).vectorize(c, float_lanes())
        state.update().reorder(c, r).vectorize(c, float_lanes())

    extents = channels, length, sequences
    return Case((Input(gates, extents, -4, 4), Input(values, extents)), out, extents, on_gpu, on_cpu)


def summed_areas(width: int, height: int, planes: int) -> Case:
    """Each point is the sum of all the pixels above it and to its left."""
    source = sv.ImageParam(sv.UInt(8), 3, "source")
    rx, ry = sv.RDom([(0, source.width())], "rx"), sv.RDom([(0, source.height())], "ry")
    across, down, out = sv.funcs("across down out")
    across[x, y, c] = sv.u32(0)
    across[rx, y, c] = across[rx - 1, y, c] + sv.u32(source[rx, y, c])
    down[x, y, c] = sv.u32(0)
    down[x, ry, c] = down[x, ry - 1, c] + across[x, ry, c]
    out[x, y, c] = down[x, y, c]

    def on_gpu(points: int = 8, tree: int = 256, steps: int = 32, threads: int = 64) -> None:
        rows = across.in_().compute_root()
        rows.split(x, x, lane, points).split(x, x, thread, tree).unroll(lane).gpu_threads(thread).gpu_blocks(y, c)
        across.gpu_scan(sv.LoopLevel(rows, x), tree, points, sv.LoopLevel(rows, y))
        out.split(y, y, step, steps).reorder(step, y, x, c).unroll(step).gpu_tile(x, thread, threads).gpu_blocks(c)
        down.store_at(out, thread).compute_at(out, step).store_in(REGISTER).fold_storage(y, 2)

    def on_cpu() -> None:
        # A task goes down a plane once, and keeps two rows.
        out.vectorize(x, float_lanes()).parallel(c)
        down.store_at(out, c).compute_at(out, y).vectorize(x, float_lanes())
        down.update().reorder(x, ry).vectorize(x, float_lanes())
        across.compute_at(out, y).vectorize(x, float_lanes())

    extents = width, height, planes
    return Case((Input(source, extents, 0, 256),), out, extents, on_gpu, on_cpu)
