"""Image pipelines: a chain of stencils, pyramids, and reads that follow the data."""

from collections.abc import Callable

import sylvite as sv

from .case import GUARD, Case, Input, float_lanes, in_registers

x, y, c, xi, yi, xp, yp, level, task = sv.vars("x y c xi yi xp yp level task")


def in_patches(func: sv.Func, columns: int, rows: int, threads_x: int = 32, threads_y: int = 4) -> sv.Func:
    func.tile(x, y, xi, yi, columns * threads_x, rows * threads_y).tile(xi, yi, xp, yp, columns, rows)
    return func.unroll(xp).unroll(yp).gpu_threads(xi, yi).gpu_blocks(x, y)


def harris(width: int, height: int) -> Case:
    """The strength of corners. The input has a border of two pixels."""
    source = sv.ImageParam(sv.Float(32), 2, "source")
    dx, dy, xx, yy, xy, out = sv.funcs("dx dy xx yy xy out")

    def sobel(difference: Callable[[int], sv.Expr]) -> sv.Expr:
        return (difference(0) + 2 * difference(1) + difference(2)) * (1 / 12)

    def window(func: sv.Func) -> sv.Expr:
        first, second, third = (func[x, y + j] + func[x + 1, y + j] + func[x + 2, y + j] for j in range(3))
        return first + second + third

    dx[x, y] = sobel(lambda j: source[x + 2, y + j] - source[x, y + j])
    dy[x, y] = sobel(lambda i: source[x + i, y + 2] - source[x + i, y])
    xx[x, y], yy[x, y], xy[x, y] = dx[x, y] * dx[x, y], dy[x, y] * dy[x, y], dx[x, y] * dy[x, y]
    trace = window(xx) + window(yy)
    out[x, y] = window(xx) * window(yy) - window(xy) * window(xy) - 0.04 * trace * trace

    def on_gpu(columns: int = 4, rows: int = 4, threads_y: int = 4) -> None:
        in_patches(out, columns, rows, 32, threads_y)
        for gradient in (dx, dy):
            in_registers(gradient, out, xi)

    def on_cpu() -> None:
        out.split(y, y, yi, 32, GUARD).parallel(y).vectorize(x, float_lanes())
        for gradient in (dx, dy):
            gradient.store_at(out, y).compute_at(out, yi).vectorize(x, float_lanes())

    return Case((Input(source, (width + 4, height + 4), 0),), out, (width, height), on_gpu, on_cpu)


def pyramid_blend(width: int, height: int, levels: int) -> Case:
    """Blends two images by a mask, band by band of their Laplacian pyramids."""
    images = [sv.ImageParam(sv.Float(32), 2, name) for name in ("left", "right", "mask")]
    left, right, mask = (sv.BoundaryConditions.repeat_edge(image) for image in images)
    shrunk: list[tuple[sv.Func, sv.Func]] = []

    def gaussians(first: sv.Func, name: str) -> list[sv.Func]:
        pyramid = [first]
        for j in range(1, levels):
            fine, (short, small) = pyramid[-1], sv.funcs(f"{name}_short{j} {name}{j}")
            short[x, y] = (fine[x, 2 * y - 1] + 3 * (fine[x, 2 * y] + fine[x, 2 * y + 1]) + fine[x, 2 * y + 2]) / 8
            small[x, y] = (short[2 * x - 1, y] + 3 * (short[2 * x, y] + short[2 * x + 1, y]) + short[2 * x + 2, y]) / 8
            shrunk.append((short, small))
            pyramid.append(small)
        return pyramid

    def enlarged(coarse: sv.Func) -> sv.Expr:
        wide = sv.Func(f"{coarse.name().partition('$')[0]}_wide")
        wide[x, y] = sv.lerp(coarse[(x + 1) // 2, y], coarse[(x - 1) // 2, y], 0.25 + sv.f32(x % 2) / 2)
        return sv.lerp(wide[x, (y + 1) // 2], wide[x, (y - 1) // 2], 0.25 + sv.f32(y % 2) / 2)

    lefts, rights, masks = gaussians(left, "left"), gaussians(right, "right"), gaussians(mask, "mask")
    blended = [sv.Func(f"blended{j}") for j in range(levels)]
    blended[-1][x, y] = sv.lerp(lefts[-1][x, y], rights[-1][x, y], masks[-1][x, y])
    for j in reversed(range(levels - 1)):
        bands = [pyramid[j][x, y] - enlarged(pyramid[j + 1]) for pyramid in (lefts, rights)]
        blended[j][x, y] = enlarged(blended[j + 1]) + sv.lerp(bands[0], bands[1], masks[j][x, y])

    def on_gpu(columns: int = 2, rows: int = 2, wide: int = 4, tall: int = 2) -> None:
        # The three pyramids share a kernel at each level.
        for i, (short, small) in enumerate(shrunk):
            is_large = i % (levels - 1) < 2
            in_patches(small.compute_root(), columns if is_large else 1, rows if is_large else 1).align_storage(x, 8)
            in_registers(short, small, xi)
            if i >= levels - 1:
                small.compute_with(shrunk[i % (levels - 1)][1], x, sv.LoopAlignStrategy.AlignStart)
        # Patches start at even points, so that which coarse points they read is known.
        in_patches(blended[0], wide, tall)
        for func in blended[1:-1]:
            in_patches(func.compute_root().align_bounds(x, 2).align_bounds(y, 2), 2, 2)

    def on_cpu() -> None:
        for short, small in shrunk:
            small.compute_root().split(y, task, y, 8, GUARD).parallel(task).vectorize(x, float_lanes(), GUARD)
            short.compute_at(small, y).vectorize(x, float_lanes(), GUARD)
        for func in blended[:-1]:
            func.compute_root().align_bounds(x, 2).parallel(y, 8, GUARD)
            func.split(x, x, xp, 2).vectorize(x, float_lanes(), GUARD).unroll(xp)

    inputs = [Input(image, (width, height), 0) for image in images]
    return Case(inputs, blended[0], (width, height), on_gpu, on_cpu)


def flow_warp(width: int, height: int) -> Case:
    """Moves each pixel of a colour image by a field of offsets, with bilinear sampling."""
    source, flow = sv.ImageParam(sv.Float(32), 3, "source"), sv.ImageParam(sv.Float(32), 3, "flow")
    out = sv.Func("out")
    u, v = x + flow[x, y, 0], y + flow[x, y, 1]
    i = sv.clamp(sv.i32(sv.floor(u)), 0, source.width() - 2)
    j = sv.clamp(sv.i32(sv.floor(v)), 0, source.height() - 2)
    upper, lower = (sv.lerp(source[i, row, c], source[i + 1, row, c], u - i) for row in (j, j + 1))
    out[x, y, c] = sv.lerp(upper, lower, v - j)

    def on_gpu(columns: int = 1, rows: int = 2, threads_y: int = 8) -> None:
        in_patches(out, columns, rows, 32, threads_y).reorder(xp, c, yp, xi, yi, x, y).unroll(c)

    def on_cpu() -> None:
        out.split(x, x, xi, float_lanes()).reorder(xi, c, x, y).vectorize(xi).unroll(c).parallel(y, 8)

    inputs = Input(source, (width, height, 3), 0), Input(flow, (width, height, 2), -2, 2)
    return Case(inputs, out, (width, height, 3), on_gpu, on_cpu)


def local_equalize(width: int, height: int) -> Case:
    """Equalizes the clipped histogram of each tile, and maps each pixel by the four tiles around it."""
    side, levels = 128, 256
    source = sv.ImageParam(sv.UInt(8), 2, "source")
    r, below = sv.RDom([(0, side), (0, side)], "r"), sv.RDom([(0, levels)], "below")
    counts, rank, curve, out = sv.funcs("counts rank curve out")
    counts[level, x, y] = 0
    counts[sv.i32(source[x * side + r.x, y * side + r.y]), x, y] += 1
    rank[level, x, y] = 0
    rank[below, x, y] = rank[below - 1, x, y] + sv.min(counts[below, x, y], 4 * side * side // levels)
    curve[level, x, y] = sv.f32(rank[level, x, y]) * (255 / side**2)

    def mapped(i: int, j: int) -> sv.FuncRef:
        column = sv.clamp((x - side // 2) // side + i, 0, source.width() // side - 1)
        row = sv.clamp((y - side // 2) // side + j, 0, source.height() // side - 1)
        return curve[sv.i32(source[x, y]), column, row]

    upper, lower = (sv.lerp(mapped(0, j), mapped(1, j), sv.f32((x + side // 2) % side) / side) for j in range(2))
    out[x, y] = sv.u8(sv.lerp(upper, lower, sv.f32((y + side // 2) % side) / side))

    def on_gpu(rows: int = 4) -> None:
        r_lane, r_thread, r_turn = sv.RVar("r_lane"), sv.RVar("r_thread"), sv.RVar("r_turn")
        # A block counts a tile in shared memory, and scans the counts.
        curve.compute_root().split(level, level, xi, levels).gpu_threads(xi).gpu_blocks(x, y)
        rank.gpu_scan(sv.LoopLevel(curve, level), levels, 1, sv.LoopLevel(curve, x))
        counts.compute_at(curve, x).store_in(sv.MemoryType.GPUShared).gpu_threads(level)
        update = counts.update().atomic().split(r.x, r_turn, r_lane, 16).unroll(r_lane).fuse(r_turn, r.y, r_turn)
        update.split(r_turn, r_turn, r_thread, levels).reorder(r_turn, r_thread).unroll(r_turn).gpu_threads(r_thread)
        # A block's pixels lie between the same four tiles, whose curves it keeps in shared memory.
        in_patches(out, 8, rows, side // 16, side // 2 // rows)
        near = curve.in_().compute_at(out, x).store_in(sv.MemoryType.GPUShared)
        near.split(level, level, xi, side // 16).split(level, level, yi, side // 2 // rows)
        near.reorder(level, x, y, xi, yi).gpu_threads(xi, yi)

    def on_cpu() -> None:
        curve.compute_root().parallel(y).vectorize(level, float_lanes())
        counts.compute_at(curve, x).vectorize(level, float_lanes()).update().unroll(r.x, 4)
        rank.compute_at(curve, x)
        out.parallel(y, 16).vectorize(x, float_lanes())

    return Case((Input(source, (width, height), 0, 256),), out, (width, height), on_gpu, on_cpu)
