"""Image filters that choose, look up or count."""

import sylvite as sv

from .case import GUARD, Case, Input, float_lanes, in_registers
from .images import in_patches

x, y, c, xi, yi, xp, yp, level, piece, thread = sv.vars("x y c xi yi xp yp level piece thread")


def median(width: int, height: int) -> Case:
    """Of 3 x 3 pixels, from their sorted columns."""
    source = sv.ImageParam(sv.UInt(16), 2, "source")
    edged, (low, middle, high, out) = sv.BoundaryConditions.repeat_edge(source), sv.funcs("low middle high out")

    def middle_of(a: sv.Expr, b: sv.Expr, c: sv.Expr) -> sv.Expr:
        return sv.max(sv.min(a, b), sv.min(sv.max(a, b), c))

    def row_of(func: sv.Func) -> list[sv.Expr]:
        return [sv.u16(func[x + i, y]) for i in (-1, 0, 1)]

    column = [sv.u16(edged[x, y + j]) for j in (-1, 0, 1)]
    low[x, y], middle[x, y], high[x, y] = sv.min(*column), middle_of(*column), sv.max(*column)
    out[x, y] = middle_of(sv.max(*row_of(low)), middle_of(*row_of(middle)), sv.min(*row_of(high)))

    def on_gpu(columns: int = 8, rows: int = 2, threads_y: int = 4) -> None:
        in_patches(out, columns, rows, 32, threads_y)
        for func in (edged, low, middle, high):
            in_registers(func, out, xi)

    def on_cpu() -> None:
        out.parallel(y, 32, GUARD).vectorize(x, 2 * float_lanes())

    return Case((Input(source, (width, height), 0, 60000),), out, (width, height), on_gpu, on_cpu)


def thin_edges(width: int, height: int) -> Case:
    """The strength of a blurred image's gradient, wherever it is a maximum along that gradient."""
    source = sv.ImageParam(sv.UInt(8), 2, "source")
    edged = sv.BoundaryConditions.repeat_edge(source)
    down, smooth, dx, dy, strength, out = sv.funcs("down smooth dx dy strength out")
    taps = list(enumerate((1, 4, 6, 4, 1), -2))
    down[x, y] = sum(weight * sv.i32(edged[x, y + j]) for j, weight in taps)
    smooth[x, y] = sum(weight * down[x + i, y] for i, weight in taps)
    dx[x, y], dy[x, y] = smooth[x + 1, y] - smooth[x - 1, y], smooth[x, y + 1] - smooth[x, y - 1]
    strength[x, y] = sv.i32(sv.abs(dx[x, y]) + sv.abs(dy[x, y]))
    beside = sv.max(strength[x - 1, y], strength[x + 1, y])
    rival = sv.select(sv.abs(dx[x, y]) > sv.abs(dy[x, y]), beside, sv.max(strength[x, y - 1], strength[x, y + 1]))
    out[x, y] = sv.u8(sv.select(strength[x, y] > rival, sv.min(strength[x, y] >> 8, 255), 0))

    def on_gpu(columns: int = 8, rows: int = 4, threads_y: int = 4) -> None:
        in_patches(out, columns, rows, 32, threads_y)
        for func in (edged, down, smooth, strength):
            in_registers(func, out, xi)

    def on_cpu() -> None:
        out.split(y, y, yi, 64, GUARD).parallel(y).vectorize(x, float_lanes())
        for func in (down, smooth, strength):
            func.store_at(out, y).compute_at(out, yi).vectorize(x, float_lanes())

    return Case((Input(source, (width, height), 0, 256),), out, (width, height), on_gpu, on_cpu)


def color_cube(width: int, height: int) -> Case:
    """Grades planar colours by a table of 17 on a side, with trilinear sampling."""
    side = 17
    source, cube = sv.ImageParam(sv.Float(32), 3, "source"), sv.ImageParam(sv.Float(32), 4, "cube")
    places = [sv.clamp(source[x, y, i], 0.0, 1.0) * (side - 1) for i in range(3)]
    cells = [sv.clamp(sv.i32(place), 0, side - 2) for place in places]

    def sampled(*corner: sv.Expr) -> sv.Expr:
        if len(corner) == 3:
            return sv.f32(cube[(c, *corner)])
        cell = cells[len(corner)]
        return sv.lerp(sampled(*corner, cell), sampled(*corner, cell + 1), places[len(corner)] - cell)

    out = sv.Func("out")
    out[x, y, c] = sampled()

    def on_gpu(columns: int = 4, rows: int = 16, threads_y: int = 16) -> None:
        # A block keeps the table in shared memory, and takes enough pixels to pay for that.
        out.tile(x, y, xi, yi, 32 * columns, rows * threads_y).tile(xi, yi, xp, yp, columns, rows)
        out.reorder(xp, c, yp, xi, yi, x, y).unroll(xp).unroll(c).gpu_threads(xi, yi).gpu_blocks(x, y)
        table = cube.in_().compute_at(out, x).store_in(sv.MemoryType.GPUShared)
        channel, *axes = table.args()
        table.fuse(channel, axes[0], level).fuse(level, axes[1], level).fuse(level, axes[2], level)
        table.split(level, level, xi, 32).split(level, level, yi, threads_y).reorder(level, xi, yi).gpu_threads(xi, yi)

    def on_cpu() -> None:
        out.split(x, x, xi, float_lanes()).reorder(xi, c, x, y).vectorize(xi).unroll(c).parallel(y, 8)

    extents = width, height, 3
    return Case((Input(source, extents, 0), Input(cube, (3, side, side, side), 0)), out, extents, on_gpu, on_cpu)


def palette_counts(width: int, height: int) -> Case:
    """How many of the interleaved pixels fall in each of 16 x 16 x 16 colours."""
    source, out = sv.ImageParam(sv.UInt(8), 3, "source"), sv.Func("out")
    r = sv.RDom([(0, source.dim(1).extent()), (0, source.dim(2).extent())], "r")
    r_piece, r_lane, r_thread = (sv.RVar(name) for name in ("r_piece", "r_lane", "r_thread"))
    out[level] = sv.u32(0)
    out[sum(sv.i32(source[i, r.x, r.y] >> 4) * 16**i for i in range(3))] += sv.u32(1)

    def on_gpu(rows: int = 32, lanes: int = 16, threads: int = 512) -> None:
        out.gpu_tile(level, thread, 256)
        counts = out.update().split(r.y, r_piece, r.y, rows).rfactor(r_piece, piece)
        out.update().atomic().split(level, level, thread, threads).reorder(level, thread, r_piece)
        out.update().gpu_threads(thread).gpu_blocks(r_piece)
        counts.compute_at(out, r_piece).store_in(sv.MemoryType.GPUShared)
        counts.split(level, level, thread, threads).reorder(level, thread).gpu_threads(thread)
        update = counts.update().atomic().split(r.x, r.x, r_lane, lanes).split(r.x, r.x, r_thread, threads)
        update.reorder(r_lane, r.x, r.y, r_thread).unroll(r_lane).gpu_threads(r_thread)

    def on_cpu() -> None:
        counts = out.update().split(r.y, r_piece, r.y, 256).rfactor(r_piece, piece)
        counts.compute_root().vectorize(level, float_lanes()).update().parallel(piece).unroll(r.x, 4)
        out.update().vectorize(level, float_lanes())

    return Case((Input(source, (3, width, height), 0, 256),), out, (4096,), on_gpu, on_cpu)
