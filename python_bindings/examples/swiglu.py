"""A gated linear layer in one kernel: two bfloat16 products share one loop over k. It needs sm_90."""

import sylvite as sv


def define_swiglu(is_plain: bool = False) -> tuple[sv.Func, list[sv.ImageParam]]:
    """Returns the output and the inputs. A plain one has no schedule."""
    tokens, gate, up = (sv.ImageParam(sv.BFloat(16), 2, name) for name in ("tokens", "gate", "up"))
    x, y, xi, yi, yw, panel, band, turn = sv.vars("x y xi yi yw panel band turn")
    k, ko, ki = sv.RDom([(0, tokens.width())], "k"), sv.RVar("ko"), sv.RVar("ki")
    sums, result, out = sv.funcs("sums result out")

    sums[x, y] = (sv.f32(0), sv.f32(0))
    sums[x, y] = (
        sums[x, y][0] + sv.f32(tokens[k, y]) * sv.f32(gate[k, x]),
        sums[x, y][1] + sv.f32(tokens[k, y]) * sv.f32(up[k, x]),
    )
    half = sums[x, y][0] / 2
    result[x, y] = sv.bf16((half + half * sv.fast_tanh(half)) * sums[x, y][1])
    out[x, y] = result[x, y]
    if is_plain:
        return out, [tokens, gate, up]

    # The matmul's schedule, with tiles half as wide, since each point has two sums.
    out.tile(x, y, xi, yi, 128, 128).split(y, y, band, 16).reorder(xi, yi, band, x, y).fuse(band, x, x).fuse(x, y, x)
    out.split(x, turn, x, sv.gpu_sm_count()).reorder(turn, x).gpu_blocks(x)
    out.tile(xi, yi, panel, yw, xi, yi, 64, 64).gpu_warpgroups(yw).unroll(panel).gpu_copy(xi, yi, sv.CopyEngine.TMA)
    result.compute_at(out, panel).hoist_storage(out, yw).store_in(sv.MemoryType.GPUShared).ring_buffer(2)
    sums.compute_at(out, turn).store_in(sv.MemoryType.Register)
    sums.update().split(k, ko, ki, 64).split(y, yw, yi, 64).reorder(x, yi, ki, yw, ko)
    sums.update().gpu_warpgroups(yw).tile_matmul(ki, x, yi)
    for operand in (tokens, gate, up):
        tile = operand.in_().compute_at(sums, ko).store_in(sv.MemoryType.GPUSharedAsync)
        tile.gpu_copy(sv.CopyEngine.TMA).ring_buffer(4).async_()
    return out, [tokens, gate, up]


def compile_swiglu() -> sv.Callable:
    """Returns a function of (tokens, gate, up, out) that sets out = silu(tokens @ gate.T) * (tokens @ up.T)."""
    out, inputs = define_swiglu()
    return out.compile_to_callable(inputs, "host-cuda-cuda_capability_90")
