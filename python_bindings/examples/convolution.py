"""A 3 x 3 convolution of channels-last bfloat16 images, as a matmul that is never written out. It needs sm_90."""

import sylvite as sv


def define_convolution(channels: int, images: int, is_plain: bool = False) -> tuple[sv.Func, list[sv.ImageParam]]:
    """Returns the output and the inputs. A plain one has no schedule.

    A block takes that many of the output's channels, and a patch of 8 x 8 pixels from that many images.
    """
    source, weights = sv.ImageParam(sv.BFloat(16), 4, "source"), sv.ImageParam(sv.BFloat(16), 4, "weights")
    c, x, y, n, ci, xi, yi, ni, pixel, panel, turn = sv.vars("c x y n ci xi yi ni pixel panel turn")
    r, ko, ki = sv.RDom([(0, source.dim(0).extent()), (0, 3), (0, 3)], "r"), sv.RVar("ko"), sv.RVar("ki")
    sums, result, out = sv.funcs("sums result out")

    edges = [(None, None), (0, source.dim(1).extent()), (0, source.dim(2).extent())]
    padded = sv.BoundaryConditions.constant_exterior(source, sv.bf16(0), edges)
    sums[c, x, y, n] += sv.f32(padded[r.x, x + r.y - 1, y + r.z - 1, n]) * sv.f32(weights[r.x, r.y, r.z, c])
    result[c, x, y, n] = sv.bf16(sums[c, x, y, n])
    out[c, x, y, n] = result[c, x, y, n]
    for tensor in (source, weights, out.output_buffer()):
        for dimension in range(4):
            tensor.dim(dimension).set_min(0)
    if is_plain:
        return out, [source, weights]

    out.split(c, c, ci, channels).tile(x, y, xi, yi, 8, 8).split(n, n, ni, images).reorder(ci, xi, yi, ni, c, x, y, n)
    out.fuse(c, x, x).fuse(x, y, x).fuse(x, n, x).split(x, turn, x, sv.gpu_sm_count()).reorder(turn, x).gpu_blocks(x)
    out.split(ci, panel, ci, 64).reorder(ci, xi, yi, panel, ni).gpu_warpgroups(ni).unroll(panel)
    out.gpu_copy(ci, yi, sv.CopyEngine.TMA)
    result.compute_at(out, panel).hoist_storage(out, ni).store_in(sv.MemoryType.GPUShared)

    # Each warpgroup's 64 rows are one image's patch.
    sums.compute_at(out, turn).store_in(sv.MemoryType.Register)
    sums.update().split(r.x, ko, ki, 64).fuse(x, y, pixel).reorder(c, pixel, ki, r.y, n, r.z, ko)
    sums.update().gpu_warpgroups(n).unroll(r.y).tile_matmul(ki, c, pixel)
    # The patch is loaded once with its border, and all nine taps read it.
    padded.compute_at(sums, ko).ring_buffer(2)
    taps = weights.in_().compute_at(sums, r.z).reorder_storage(sv._0, sv._3, sv._1, sv._2).ring_buffer(3)
    for tile in (padded, taps):
        tile.store_in(sv.MemoryType.GPUSharedAsync).gpu_copy(sv.CopyEngine.TMA).async_()
    return out, [source, weights]


def compile_convolution(channels: int = 64, images: int = 4) -> sv.Callable:
    """Returns a function of (source, weights, out), each indexed by image or filter, row, column and channel."""
    out, inputs = define_convolution(channels, images)
    return out.compile_to_callable(inputs, "host-cuda-cuda_capability_90")
