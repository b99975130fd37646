"""A bfloat16 matmul with float32 sums, scheduled for the tensor cores."""

import sylvite as sv


def define_matmul(target: sv.typing.TargetLike, is_plain: bool = False) -> tuple[sv.Func, list[sv.ImageParam]]:
    """Returns the output and the inputs. A plain one has no schedule."""
    a, b = sv.ImageParam(sv.BFloat(16), 2, "a"), sv.ImageParam(sv.BFloat(16), 2, "b")
    x, y, xi, yi, yw, panel, band, turn = sv.vars("x y xi yi yw panel band turn")
    k, ko, ki = sv.RDom([(0, a.width())], "k"), sv.RVar("ko"), sv.RVar("ki")
    product, result, c = sv.funcs("product result c")

    product[x, y] += sv.f32(a[k, y]) * sv.f32(b[x, k])
    result[x, y] = sv.bf16(product[x, y])
    c[x, y] = result[x, y]
    for matrix in (a, b, c.output_buffer()):
        matrix.dim(0).set_min(0).dim(1).set_min(0)
    if is_plain:
        return c, [a, b]

    target = sv.Target(target)
    capability = sv.get_device_info().compute_capability if target.has_gpu_feature() else 0
    if capability == 90:
        rows = c.output_buffer().set_host_alignment(16).dim(1)
        rows.set_stride(rows.stride() // 8 * 8)
        # Tiles go down bands of 8 rows, so that the blocks that run together share operands in L2.
        c.tile(x, y, xi, yi, 256, 128).split(y, y, band, 8).reorder(xi, yi, band, x, y).fuse(band, x, x).fuse(x, y, x)
        # One block stays on each multiprocessor, and takes tiles in turn.
        c.split(x, turn, x, sv.gpu_sm_count()).reorder(turn, x).gpu_blocks(x).gpu_blocks_per_sm(1)
        # The result leaves through shared memory, in panels that TMA stores while the next is converted.
        c.tile(xi, yi, panel, yw, xi, yi, 64, 64).gpu_warpgroups(yw).unroll(panel).gpu_copy(xi, yi, sv.CopyEngine.TMA)
        result.compute_at(c, panel).hoist_storage(c, yw).store_in(sv.MemoryType.GPUShared).ring_buffer(2)

        product.compute_at(c, turn).store_in(sv.MemoryType.Register)
        product.update().split(k, ko, ki, 64).split(y, yw, yi, 64).reorder(x, yi, ki, yw, ko)
        product.update().gpu_warpgroups(yw).tile_matmul(ki, x, yi)
        for tile in (a.in_(), b.in_()):
            tile.compute_at(product, ko).store_in(sv.MemoryType.GPUSharedAsync)
            tile.gpu_copy(sv.CopyEngine.TMA).ring_buffer(4).async_()
    elif capability >= 80:
        c.tile(x, y, xi, yi, 128, 128).gpu_blocks(x, y).gpu_blocks_per_sm(2)
        product.compute_at(c, x).store_in(sv.MemoryType.Register)
        product.update().split(k, ko, ki, 64).split(y, yw, yi, 128).reorder(x, yi, ki, yw, ko)
        product.update().gpu_warpgroups(yw).tile_matmul(ki, x, yi)
        for tile in (a.in_(), b.in_()):
            tile.compute_at(product, ko).store_in(sv.MemoryType.GPUSharedAsync).gpu_copy().ring_buffer(3)
    elif capability > 0:
        c.gpu_tile(x, y, xi, yi, 32, 8)
    else:
        c.parallel(y)
        product.compute_at(c, y).update().reorder(x, k).vectorize(x, 8, sv.TailStrategy.GuardWithIf)
    return c, [a, b]


def compile_matmul(target: sv.typing.TargetLike = "host-cuda") -> sv.Callable:
    """Returns a function of (a, b, c) that sets c = a @ b. On a GPU, rows must be multiples of 8 elements long."""
    c, inputs = define_matmul(target)
    return c.compile_to_callable(inputs, target)
