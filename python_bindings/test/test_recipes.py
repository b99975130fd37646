"""Kinds of algorithm that the autoscheduler has a recipe for. Each is scheduled large, and run at odd sizes."""

import ml_dtypes
import numpy as np
import pytest
from checks import (
    CPU,
    GPU,
    SM_90,
    assert_close,
    exact,
    kernel_count,
    matrix_instructions,
    random,
    skip_unless_it_runs,
    softmax,
)

import sylvite as sv

c, x, y, n = sv.vars("c x y n")


def image(name, kind, *estimates):
    return sv.ImageParam(kind, len(estimates), name).set_estimates([(0, extent) for extent in estimates])


def scheduled(out, inputs, target, *estimates, **choices):
    """The Callable, and the schedule's source with its comments on one line."""
    skip_unless_it_runs(target)
    out.set_estimates([(0, extent) for extent in estimates])
    parameters = sv.AutoschedulerParams("Sylvite", {name: str(value) for name, value in choices.items()})
    source = sv.Pipeline(out).apply_autoscheduler(sv.Target(target), parameters).schedule_source
    return out.compile_to_callable(inputs, target), source.replace("\n  //", "")


def result_of(compiled, shape, *inputs, dtype=np.float32):
    found = np.full(shape, 77, dtype)
    compiled(*inputs, found)
    return found


def convolved(pixels, weights, stride):
    """Of channels-last images with a border of zeros, by weights indexed by filter, row, column and channel."""
    padded = np.pad(exact(pixels), [(0, 0), (1, 1), (1, 1), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))[:, ::stride, ::stride]
    return np.einsum("nyxcij,oijc->nyxo", windows, exact(weights))


@pytest.mark.parametrize(("stride", "halo"), [(1, 0), (1, 1), (1, 2), (2, 1)])
def test_a_convolution_on_the_tensor_cores(stride, halo):
    source, weights = image("source", sv.BFloat(16), 128, 28, 28, 32), image("weights", sv.BFloat(16), 128, 3, 3, 128)
    r, out = sv.RDom([(0, source.dim(0).extent()), (0, 3), (0, 3)]), sv.Func("out")
    padded = sv.BoundaryConditions.constant_exterior(source, sv.bf16(0))
    pixel = padded[r.x, stride * x + r.y - 1, stride * y + r.z - 1, n]
    out[c, x, y, n] = sv.sum(sv.f32(pixel) * sv.f32(weights[r.x, r.y, r.z, c]))
    compiled, _ = scheduled(out, [source, weights], SM_90, 128, 28 // stride, 28 // stride, 32, halo=halo)
    assert matrix_instructions(compiled.ptx()) == {"wgmma bf16"}
    inputs = random(1, 2, 5, 7, 72, dtype=ml_dtypes.bfloat16), random(2, 24, 3, 3, 72, dtype=ml_dtypes.bfloat16)
    wanted = convolved(*inputs, stride)
    assert_close(result_of(compiled, wanted.shape, *inputs), wanted)


def test_a_planar_convolution_is_repacked_for_the_tensor_cores():
    source, weights = image("source", sv.BFloat(16), 56, 56, 128, 16), image("weights", sv.BFloat(16), 3, 3, 128, 64)
    r, out = sv.RDom([(0, 3), (0, 3), (0, source.dim(2).extent())]), sv.Func("out")
    padded = sv.BoundaryConditions.constant_exterior(source, sv.bf16(0))
    out[x, y, c, n] = sv.sum(sv.f32(padded[x + r.x - 1, y + r.y - 1, r.z, n]) * sv.f32(weights[r.x, r.y, r.z, c]))
    compiled, _ = scheduled(out, [source, weights], SM_90, 56, 56, 64, 16)
    assert matrix_instructions(compiled.ptx()) == {"wgmma bf16"}
    inputs = random(1, 2, 19, 5, 11, dtype=ml_dtypes.bfloat16), random(2, 7, 19, 3, 3, dtype=ml_dtypes.bfloat16)
    wanted = convolved(*(each.transpose(0, 2, 3, 1) for each in inputs), 1).transpose(0, 3, 1, 2)
    assert_close(result_of(compiled, wanted.shape, *inputs), wanted)


@pytest.mark.parametrize("starts_at_zero", [True, False])
def test_a_grouped_convolution(starts_at_zero):
    source, weights = image("source", sv.BFloat(16), 256, 28, 28, 32), image("weights", sv.BFloat(16), 32, 3, 3, 256)
    r, out = sv.RDom([(0, 32), (0, 3), (0, 3)]), sv.Func("out")
    padded = sv.BoundaryConditions.constant_exterior(source, sv.bf16(0))
    pixel = padded[c // 32 * 32 + r.x, x + r.y - 1, y + r.z - 1, n]
    out[c, x, y, n] = sv.sum(sv.f32(pixel) * sv.f32(weights[r.x, r.y, r.z, c]))
    if starts_at_zero:
        out.output_buffer().dim(0).set_min(0)
    compiled, schedule = scheduled(out, [source, weights], SM_90, 256, 28, 28, 32)
    assert ("on the tensor cores" if starts_at_zero else "First copied") in schedule
    pixels, taps = random(1, 1, 3, 5, 64, dtype=ml_dtypes.bfloat16), random(2, 64, 3, 3, 32, dtype=ml_dtypes.bfloat16)
    wanted = np.concatenate([convolved(pixels[..., g : g + 32], taps[g : g + 32], 1) for g in (0, 32)], -1)
    assert_close(result_of(compiled, wanted.shape, pixels, taps), wanted)


def test_a_state_is_read_out_and_never_stored():
    a, b = image("a", sv.Float(32), 4096, 1024), image("b", sv.Float(32), 4, 1024)
    t, k, state, out = sv.RDom([(0, a.height())]), sv.RDom([(0, 4)]), *sv.funcs("state out")
    state[c, x, y] = sv.f32(0)
    state[c, x, t] = state[c, x, t - 1] / (c + 1) + a[x, t]
    out[x, y] = sv.sum(state[k, x, y] * b[k, y])
    compiled, _ = scheduled(out, [a, b], GPU, 4096, 1024)
    assert kernel_count(compiled.ptx()) == 1
    inputs = random(1, 21, 37), random(2, 21, 4)
    lags = np.subtract.outer(np.arange(21), np.arange(21))[..., None]
    decays = np.where(lags >= 0, np.arange(1.0, 5) ** -np.abs(lags), 0)
    assert_close(result_of(compiled, (21, 37), *inputs), np.einsum("ytk,tx,yk->yx", decays, *inputs))


def test_a_short_row_keeps_its_exponentials():
    a, r, weight, out = image("a", sv.Float(32), 200, 65536), sv.RDom([(0, 200)]), *sv.funcs("weight out")
    weight[x, y] = sv.exp(a[x, y] - sv.maximum(a[r, y]))
    out[x, y] = weight[x, y] / sv.sum(weight[r, y])
    compiled, schedule = scheduled(out.bound(x, 0, 200), [a], GPU, 200, 65536)
    assert "between the passes: weight" in schedule
    values = random(1, 11, 200)
    assert_close(result_of(compiled, values.shape, values), softmax(exact(values)))


def test_scattered_rows_are_summed_in_shared_memory():
    rows, labels = image("rows", sv.Float(32), 64, 1 << 20), image("labels", sv.Int(32), 1 << 20)
    r, out = sv.RDom([(0, labels.width())]), sv.Func("out")
    out[x, y] = sv.f32(0)
    out[x, sv.clamp(labels[r], 0, 99)] += rows[x, r]
    compiled, schedule = scheduled(out, [rows, labels], GPU, 64, 100)
    assert "in shared memory" in schedule
    inputs, wanted = (random(1, 300, 45), np.arange(300, dtype=np.int32) * 7 % 100), np.zeros((100, 45))
    np.add.at(wanted, inputs[1], inputs[0])
    assert_close(result_of(compiled, wanted.shape, *inputs), wanted)


def test_a_sum_of_the_points_before_each_is_a_tree():
    a, total, out = image("a", sv.Int(32), 1 << 24), *sv.funcs("total out")
    r = sv.RDom([(0, a.width())])
    total[x] = 0
    total[r + 1] = total[r] + a[r]
    out[x] = total[x]
    compiled, schedule = scheduled(out, [a], GPU, 1 << 24)
    assert "by a tree" in schedule
    values = np.arange(5000, dtype=np.int32) % 7
    np.testing.assert_array_equal(result_of(compiled, 5000, values, dtype=np.int32), values.cumsum() - values)


def test_an_inline_reduction_lies_as_the_func_around_it_does():
    a, taps = image("a", sv.Float(32), 4096, 4096), image("taps", sv.Float(32), 40, 4096)
    r, down, out = sv.RDom([(0, 40)]), *sv.funcs("down out")
    # Here y appears first.
    down[x, y] = sv.sum(taps[r, y] * a[x, 2 * y + r])
    out[x, y] = sv.sum(down[x + 8 * r, y])
    assert "reorder_storage(x, y)" in scheduled(out, [a, taps], GPU, 3000, 2000)[1]


@pytest.mark.parametrize(("target", "kind"), [(GPU, "without the tensor cores"), (CPU, "constant_exterior")])
def test_a_planar_convolution_of_floats(target, kind):
    source, weights = image("source", sv.Float(32), 56, 56, 64, 16), image("weights", sv.Float(32), 3, 3, 64, 64)
    r, out = sv.RDom([(0, 3), (0, 3), (0, source.dim(2).extent())]), sv.Func("out")
    padded = sv.BoundaryConditions.constant_exterior(source, 0.0)
    out[x, y, c, n] = sv.sum(padded[x + r.x - 1, y + r.y - 1, r.z, n] * weights[r.x, r.y, r.z, c])
    compiled, schedule = scheduled(out, [source, weights], target, 56, 56, 64, 16)
    assert kind in schedule
    inputs = random(1, 2, 19, 5, 11), random(2, 7, 19, 3, 3)
    wanted = convolved(*(each.transpose(0, 2, 3, 1) for each in inputs), 1).transpose(0, 3, 1, 2)
    assert_close(result_of(compiled, wanted.shape, *inputs), wanted)


@pytest.mark.parametrize(
    ("estimates", "kind", "kernels"),
    [((1 << 18, 21), "takes a column", 1), ((1 << 18, 192), "Online", 1), ((256, 1 << 18), "Online", 3)],
)
def test_a_norm_down_columns(estimates, kind, kernels):
    source = image("source", sv.Float(32), *estimates)
    r = sv.RDom([(0, source.height())])
    total, mean, spread, out = sv.funcs("total mean spread out")
    total[x] += source[x, r]
    mean[x] = total[x] / source.height()
    spread[x] += (source[x, r] - mean[x]) ** 2
    out[x, y] = (source[x, y] - mean[x]) * sv.rsqrt(spread[x] / source.height())
    compiled, schedule = scheduled(out, [source], GPU, *estimates)
    assert kind in schedule
    assert kernel_count(compiled.ptx()) == kernels
    values = random(1, 37, 45) + 10
    assert_close(result_of(compiled, values.shape, values), (values - exact(values).mean(0)) / exact(values).std(0))


def test_a_row_kernel_keeps_a_reduction_for_a_later_kernel():
    source = image("source", sv.Float(32), 1024, 8192)
    top, scaled, out = sv.funcs("top scaled out")
    top[y] = sv.maximum(source[sv.RDom([(0, source.width())]), y])
    scaled[x, y] = source[x, y] / top[y]
    out[x, y] = scaled[x, y] + top[y]
    scaled.compute_root()
    compiled, _ = scheduled(out, [source], GPU, 1024, 8192)
    assert kernel_count(compiled.ptx()) == 2
    values = random(1, 9, 41)
    tops = exact(values).max(1, keepdims=True)
    assert_close(result_of(compiled, values.shape, values), values / tops + tops)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_row_may_be_a_group_of_neighbours(axis):
    source, period = image("source", sv.Float(32), 1024, 8192), (128, 4)[axis]
    r = sv.RDom([(0, period)] if axis == 0 else [(0, source.width()), (0, period)])
    top, out = sv.funcs("top out")
    if axis == 0:
        top[x, y] = sv.maximum(source[x * period + r, y])
        out[x, y] = source[x, y] / top[x // period, y]
    else:
        top[y] = sv.maximum(source[r.x, y * period + r.y])
        out[x, y] = source[x, y] / top[y // period]
    out.output_buffer().dim(axis).set_min(0)
    compiled, _ = scheduled(out, [source], GPU, 1024, 8192)
    assert kernel_count(compiled.ptx()) == 1
    values = random(1, 12, 256)
    groups = exact(values).reshape(-1, 128 if axis == 0 else 4 * 256)
    wanted = (groups / groups.max(1, keepdims=True)).reshape(values.shape)[:9, :201]
    assert_close(result_of(compiled, wanted.shape, values), wanted)


def test_a_histogram_of_pairs_whose_size_the_call_gives():
    source, out = image("source", sv.UInt(8), 4096, 4096), sv.Func("out")
    r = sv.RDom([(0, source.width()), (0, source.height())])
    out[x, y] = 0
    out[sv.i32(source[r.x, r.y] % 16), sv.i32(source[r.x, r.y] / 16)] += 1
    compiled, schedule = scheduled(out, [source], GPU, 16, 16)
    assert "shared memory" in schedule
    values = np.random.default_rng(1).integers(256, size=(33, 70), dtype=np.uint8)
    wanted = np.bincount(values.ravel(), minlength=256).reshape(16, 16)
    np.testing.assert_array_equal(result_of(compiled, (16, 16), values, dtype=np.int32), wanted)
    # These are too many bins for shared memory.
    larger = result_of(compiled, (130, 130), values, dtype=np.int32)
    np.testing.assert_array_equal(larger, np.pad(wanted, (0, 114)))


def test_a_large_lookup_table_is_staged():
    source, table = image("source", sv.UInt(16), 4096, 4096), image("table", sv.Float(32), 1024)
    out = sv.Func("out")
    out[x, y] = table[sv.i32(source[x, y] % 1024)]
    compiled, schedule = scheduled(out, [source, table], GPU, 4096, 4096)
    assert "look up scattered entries: table" in schedule
    values, entries = np.random.default_rng(1).integers(2**16, size=(9, 70), dtype=np.uint16), random(2, 1024)
    np.testing.assert_array_equal(result_of(compiled, values.shape, values, entries), entries[values % 1024])


def blur_chain(f, _table):
    for i in range(80):
        dx, dy, before, f = i % 2, 1 - i % 2, f, sv.Func(f"blur{i}")
        f[x, y] = (before[x - dx, y - dy] + before[x, y] + before[x + dx, y + dy]) / 3
    return f


def pyramid_after_a_lookup(f, table):
    levels = [sv.Func("looked_up")]
    levels[0][x, y] = table[sv.clamp(sv.i32(f[x, y] * 255), 0, 255)]
    for i in range(5):
        fine, coarse = levels[-1], sv.Func(f"down{i}")
        coarse[x, y] = fine[2 * x - 1, 2 * y] + fine[2 * x, 2 * y + 1] + fine[2 * x + 1, 2 * y] + fine[2 * x, 2 * y - 1]
        levels.append(coarse)
    f = levels.pop()
    for i, fine in enumerate(reversed(levels)):
        coarse, f = f, sv.Func(f"up{i}")
        f[x, y] = coarse[x // 2, y // 2] + coarse[(x + 1) // 2, (y + 1) // 2] + fine[x, y]
    return f


@pytest.mark.parametrize("define", [blur_chain, pyramid_after_a_lookup])
def test_inlining_does_not_multiply_along_a_chain(define):
    source, table = image("source", sv.Float(32), 4096, 4096), image("table", sv.Float(32), 256)
    out = define(sv.BoundaryConditions.repeat_edge(source), table)
    compiled, _ = scheduled(out, [source, table], SM_90, 4096, 4096)
    kernels = compiled.ptx().split(".entry")
    assert max(kernel.count("add.") + kernel.count("fma.") for kernel in kernels) < 4000


def product_of_rows(rows, columns, depth):
    a, b = image("a", sv.BFloat(16), depth, rows), image("b", sv.BFloat(16), depth, columns)
    k, out = sv.RDom([(0, a.width())]), sv.Func("out")
    out[x, y] = sv.bf16(sv.sum(sv.f32(a[k, y]) * sv.f32(b[k, x])))
    compiled, schedule = scheduled(out, [a, b], SM_90, columns, rows)
    inputs = random(1, 19, 1001, dtype=ml_dtypes.bfloat16), random(2, 131, 1001, dtype=ml_dtypes.bfloat16)
    found = result_of(compiled, (19, 131), *inputs, dtype=ml_dtypes.bfloat16)
    assert_close(found, exact(inputs[0]) @ exact(inputs[1]).T, 2**-7)
    return schedule


@pytest.mark.parametrize(("rows", "columns", "by_tma"), [(4000, 9001, True), (4000, 9002, False), (300, 301, False)])
def test_a_large_result_of_odd_rows_is_stored_by_tma(rows, columns, by_tma):
    assert ("out_panel" in product_of_rows(rows, columns, 256)) == by_tma


@pytest.mark.parametrize(("depth", "tiles"), [(2056, "256 x 192"), (2048, "128 x 256")])
def test_rows_that_start_inside_sectors_get_the_largest_tiles(depth, tiles):
    assert f"tiles of {tiles}" in product_of_rows(8192, 6144, depth)


def test_the_pieces_of_a_deep_matmul_are_loaded_before_they_are_added():
    assert "sum_loaded.compute_at" in product_of_rows(40, 256, 16384)


@pytest.mark.parametrize(("depth", "kind"), [(4096, "tensor cores"), (4099, "take a row")])
def test_one_row_does_not_have_unaligned_weights_repacked(depth, kind):
    assert kind in product_of_rows(1, 4096, depth)


@pytest.mark.parametrize("heads", [8, 96])
def test_attention_whose_heads_share_their_keys(heads):
    q, k, v = (image(name, sv.BFloat(16), 64, 4096, heads // (1 if name == "q" else 4), 2) for name in "qkv")
    feature, key = sv.RDom([(0, q.width())]), sv.RDom([(0, k.height())])
    dot, top, weight, total, mixed, out = sv.funcs("dot top weight total mixed out")
    dot[x, y, c, n] += sv.f32(q[feature, y, c, n]) * sv.f32(k[feature, x, c // 4, n])
    top[y, c, n] = sv.maximum(dot[key, y, c, n])
    weight[x, y, c, n] = sv.exp(dot[x, y, c, n] - top[y, c, n])
    total[y, c, n] += weight[key, y, c, n]
    mixed[x, y, c, n] += sv.f32(sv.bf16(weight[key, y, c, n])) * sv.f32(v[x, key, c // 4, n])
    out[x, y, c, n] = sv.bf16(mixed[x, y, c, n] / total[y, c, n])
    compiled, schedule = scheduled(out, [q, k, v], SM_90, 64, 4096, heads, 2)
    assert "gpu_persistent" in schedule
    arrays = [random(seed, 2, count, 9, 64, dtype=ml_dtypes.bfloat16) for seed, count in enumerate((5, 2, 2))]
    keys, values = (exact(each).repeat(4, 1)[:, :5] for each in arrays[1:])
    wanted = softmax(exact(arrays[0]) @ keys.swapaxes(2, 3)) @ values
    assert_close(result_of(compiled, wanted.shape, *arrays, dtype=ml_dtypes.bfloat16), wanted, 2**-6)
