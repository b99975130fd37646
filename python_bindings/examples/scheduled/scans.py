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


def advantages(agents: int, length: int) -> Case:
    """Discounted sums of the errors in a critic's values, from the last step back. An episode's end cuts them off."""
    rewards, values = sv.ImageParam(sv.Float(32), 2, "rewards"), sv.ImageParam(sv.Float(32), 2, "values")
    ends, r = sv.ImageParam(sv.UInt(8), 2, "ends"), sv.RDom([(0, rewards.height())], "r")
    ahead, out = sv.funcs("ahead out")
    now = rewards.height() - 1 - r
    discount = sv.select(ends[x, now] > 250, 0.0, 0.99)
    ahead[x, t] = sv.f32(0)
    ahead[x, now] = (
        rewards[x, now] + discount * values[x, now + 1] - values[x, now] + 0.95 * discount * ahead[x, now + 1]
    )
    out[x, t] = ahead[x, t]

    def on_gpu(lanes: int = 1, steps: int = 16, threads: int = 32) -> None:
        out.reverse(t).split(x, x, lane, lanes).split(t, t, step, steps).reorder(lane, step, t, x)
        out.unroll(lane).unroll(step).gpu_tile(x, thread, threads)
        ahead.store_at(out, thread).compute_at(out, step).store_in(REGISTER).fold_storage(t, 2)
        ahead.unroll(x).update().reorder(x, r).unroll(x)

    def on_cpu() -> None:
        out.reverse(t).split(x, block, x, 1024, GUARD).reorder(x, t, block).parallel(block).vectorize(x, float_lanes())
        ahead.store_at(out, block).compute_at(out, t).vectorize(x, float_lanes())
        ahead.update().reorder(x, r).vectorize(x, float_lanes())

    extents = agents, length
    inputs = Input(rewards, extents), Input(values, (agents, length + 1)), Input(ends, extents, 0, 256)
    return Case(inputs, out, extents, on_gpu, on_cpu)


def positions(length: int, sequences: int) -> Case:
    """Of each token within its document. Token 0 starts one."""
    tokens = sv.ImageParam(sv.Int(32), 2, "tokens")
    r, (place, out) = sv.RDom([(0, tokens.width())], "r"), sv.funcs("place out")
    place[t, n] = -1
    place[r, n] = sv.select(tokens[r, n] == 0, 0, place[r - 1, n] + 1)
    out[t, n] = place[t, n]

    def on_gpu(points: int = 8, threads: int = 128) -> None:
        out.split(t, t, lane, points).split(t, t, thread, threads).unroll(lane).gpu_threads(thread).gpu_blocks(n)
        place.gpu_scan(sv.LoopLevel(out, t), threads, points, sv.LoopLevel(out, n))

    def on_cpu() -> None:
        out.split(n, block, n, 8, GUARD).parallel(block).vectorize(t, float_lanes())
        place.compute_at(out, n).vectorize(t, float_lanes())

    return Case((Input(tokens, (length, sequences), 0, 500),), out, (length, sequences), on_gpu, on_cpu)
