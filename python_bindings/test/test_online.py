"""Reductions that share one loop through `online`, against the plain order in float64."""

import re

import numpy as np
import pytest
from algorithms import HEAD_SIZE
from checks import (
    CPU,
    GPU,
    SM_80,
    SM_90,
    assert_close,
    exact,
    kernel_count,
    matrix_instructions,
    random,
    skip_unless_it_runs,
    softmax,
    tensor_instructions_run_by,
)
from ml_dtypes import bfloat16

import sylvite as sv

x, y, piece = sv.vars("x y piece")
step, inner, r_piece = sv.RVar("step"), sv.RVar("inner"), sv.RVar("r_piece")
MINUS_INFINITY = sv.Float(32).min()


def rows():
    a = sv.ImageParam(sv.Float(32), 2, "a")
    return a, sv.RDom([(0, a.width())], "r")


def each_point(out, total, r, others):
    total.update().online(r, others)
    return CPU


def tiles(out, total, r, others):
    total.update().split(r, step, inner, 16).online(step, others)
    return CPU


def parallel_pieces(out, total, r, others):
    total.update().split(r, r_piece, step, 48).online(step, others)
    total.update().rfactor(r_piece, piece).compute_root().update().parallel(piece)
    return CPU


def gpu_thread(out, total, r, others):
    tiles(out, total, r, others)
    out.gpu_tile(y, sv.Var("thread"), 32)
    return GPU


def gpu_block(out, total, r, others):
    total.update().online(r, others).gpu_reduce(r, 64)
    out.gpu_blocks(y)
    total.compute_at(out, y).store_in(sv.MemoryType.Register)
    return GPU


def gpu_pieces(out, total, r, others):
    total.update().split(r, r_piece, step, 48).online(step, others)
    partial = total.update().rfactor(r_piece, piece)
    partial.in_().compute_root().gpu_tile(y, sv.Var("thread"), 32).gpu_blocks(piece)
    out.gpu_tile(y, sv.Var("thread"), 32)
    return GPU


each_schedule = pytest.mark.parametrize(
    "schedule", [each_point, tiles, parallel_pieces, gpu_thread, gpu_block, gpu_pieces]
)


def runner(out, inputs, target):
    compiled = out.compile_to_callable(inputs, target)
    assert (kernel_count(compiled.ptx()) > 0) == (target == GPU)

    def run(*arrays):
        found = np.full(len(arrays[0]), np.nan, np.float32)
        compiled(*arrays, found)
        return found

    return run


def hard_logits(width):
    """A row for each way in which a running maximum can go wrong."""
    logits = random(1, 8, width) * 3
    logits[1, : width * 3 // 4] = -np.inf  # The maximum is still -inf after whole tiles and pieces.
    logits[2, width // 4 + 1 :] = -np.inf
    logits[3] -= 500  # A key past the end that counted as 0 would outweigh all of these.
    logits[4, : width * 3 // 4] = -1e30  # A fused multiply-add does not cancel this with itself.
    logits[5] = -1e30
    logits[6] = np.arange(width) * 40  # Every step raises the maximum by enough to wipe out the sum.
    logits[7] = logits[6, ::-1]
    return logits


@each_schedule
def test_a_softmax_in_one_pass(schedule):
    a, r = rows()
    top, total, mixed, out = sv.funcs("top total mixed out")
    top[y] = sv.maximum(a[r, y])
    total[y] += sv.exp(0.3 * (a[r, y] - top[y]))
    mixed[y] += sv.exp(0.3 * (a[r, y] - top[y])) * (r % 7 + 1)
    out[y] = mixed[y] / total[y] + sv.log(total[y])
    run = runner(out, [a], schedule(out, mixed, r, [top, total]))
    for width in (1, 16, 203):
        logits = hard_logits(width)
        weights = np.exp(0.3 * (exact(logits) - logits.max(1, keepdims=True)))
        assert_close(run(logits), weights @ (np.arange(width) % 7 + 1) / weights.sum(1) + np.log(weights.sum(1)))


@each_schedule
def test_the_variance_of_values_far_from_zero(schedule):
    a, r = rows()
    mean, squares, out = sv.funcs("mean squares out")
    mean[y] = sv.sum(a[r, y]) / a.width()
    squares[y] += (a[r, y] - mean[y]) ** 2
    out[y] = squares[y] / a.width()
    run = runner(out, [a], schedule(out, squares, r, [mean]))
    for width in (2, 1001):
        values = random(1, 3, width) + 1000
        # The mean of the squares less the square of the mean would be off by about 0.1.
        assert_close(run(values), exact(values).var(1), 1e-3)


@pytest.mark.parametrize("schedule", [tiles, parallel_pieces, gpu_block])
@pytest.mark.parametrize("mask", ["where", "logit"])
def test_a_window_and_weights_that_are_already_normalized(mask, schedule):
    a, r = rows()
    first = y * 40
    if mask == "where":
        r.where((first <= r) & (r < first + 30))
    logit, top, total, mixed, out = sv.funcs("logit top total mixed out")
    logit[x, y] = a[x, y] if mask == "where" else sv.select((first <= x) & (x < first + 30), a[x, y], MINUS_INFINITY)
    top[y] = MINUS_INFINITY
    top[y] = sv.max(top[y], logit[r, y])
    total[y] += sv.exp(logit[r, y] - top[y])
    mixed[y] += sv.exp(logit[r, y] - top[y]) / total[y] * r
    out[y] = mixed[y]
    logits, keys = random(1, 5, 171), np.arange(171)
    masked = np.where((keys // 40 == np.arange(5)[:, None]) & (keys % 40 < 30), exact(logits), -np.inf)
    assert_close(runner(out, [a], schedule(out, mixed, r, [top, total]))(logits), softmax(masked) @ keys)


def test_the_row_is_read_in_one_loop():
    def loops_over_the_row(is_online):
        a, r = rows()
        top, total, out = sv.funcs("top total out")
        top[y] = sv.maximum(a[r, y])
        total[y] += sv.exp(a[r, y] - top[y])
        out[y] = top[y] + sv.log(total[y])
        if is_online:
            total.update().online(r)
        logits = random(1, 2, 9)
        assert_close(runner(out, [a], CPU)(logits), np.log(np.exp(exact(logits)).sum(1)))
        return len(re.findall(r"for \S+\.r\b", out.lowered_stmt()))

    assert loops_over_the_row(False) > loops_over_the_row(True) == 1


@pytest.mark.parametrize(
    ("term", "message"),
    [
        (lambda value, top, r: sv.sin(value - top), "the term of total has .* for which no repair is known"),
        (lambda value, top, r: sv.exp(value * value - top), "the term of total has .* maximum of something else"),
        (lambda value, top, r: (value - top) ** 2 * r, "the term of total has a weighted or masked square"),
        (
            lambda value, top, r: sv.i32(sv.exp(value - top)),
            "total reads a running value, so it must be a sum of floats",
        ),
    ],
)
def test_a_term_with_no_repair_is_refused(term, message):
    a, r = rows()
    top, total = sv.funcs("top total")
    top[y] = sv.maximum(a[r, y])
    total[y] += term(a[r, y], top[y], r)
    with pytest.raises(sv.CompileError, match=message):
        total.update().online(r, [top])


def test_sums_from_different_running_values_are_refused():
    a, r = rows()
    top, mean, squares, total = sv.funcs("top mean squares total")
    top[y] = sv.maximum(a[r, y])
    mean[y] = sv.sum(a[r, y]) / a.width()
    squares[y] += (a[r, y] - mean[y]) ** 2
    total[y] += sv.exp(a[r, y] - top[y])
    with pytest.raises(sv.CompileError, match="squares and total are measured from different running values"):
        total.update().online(r, [top, mean, squares])


def test_a_loop_outside_the_steps_must_be_one_of_every_reduction():
    a, r = rows()
    top, mixed = sv.funcs("top mixed")
    top[y] = sv.maximum(a[r, y])
    mixed[x, y] += sv.exp(a[r, y] - top[y]) * x
    mixed.update().reorder(r, x).online(r, [top])
    with pytest.raises(sv.CompileError, match=r"mixed.*its loop x is outside that, and maximum has no dimension x"):
        sv.lambda_func(x, y, mixed[x, y]).lowered_stmt()


def log_sum_exp(start=0.0):
    a, r = rows()
    top, total, out = sv.funcs("top total out")
    top[y] = MINUS_INFINITY
    top[y] = sv.max(top[y], a[r, y])
    total[y] = start
    total[y] += sv.exp(a[r, y] - top[y])
    out[y] = top[y] + sv.log(total[y])
    return a, r, top, total, out


def test_a_refusal_leaves_the_plain_algorithm():
    a, r, top, total, out = log_sum_exp(start=1.0)
    with pytest.raises(sv.CompileError, match=r"total reads a running value.*starts from 0"):
        total.update().online(r, [top])
    logits = exact(random(1, 2, 9))
    wanted = np.log(np.exp(logits).sum(1) + np.exp(logits.max(1)))
    assert_close(runner(out, [a], CPU)(logits.astype(np.float32)), wanted)


def listing_another_domain(a, r, top, total):
    other = sv.Func("other")
    other[y] += a[sv.RDom([(0, 5)]), y]
    total.update().online(r, [top, other])


def a_scheduled_follower(a, r, top, total):
    top.compute_root()
    total.update().online(r, [top])


def after_specialize(a, r, top, total):
    total.update().specialize(a.width() > 8)
    total.update().online(r, [top])


def twice(a, r, top, total):
    total.update().online(r, [top]).online(r, [top])


def factoring_the_steps(a, r, top, total):
    total.update().split(r, step, inner, 8).online(step, [top]).rfactor(step, piece)


def parallel_steps(a, r, top, total):
    total.update().split(r, step, inner, 8).online(step, [top]).atomic().parallel(step)


def as_a_task(a, r, top, total):
    total.compute_root().async_().update().online(r, [top])


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        (listing_another_domain, "other is no reduction over the same domain"),
        (a_scheduled_follower, "top will run in these loops.*Remove its schedule"),
        (after_specialize, "total.*Call it before specialize"),
        (twice, "total is online already"),
        (factoring_the_steps, "step is the loop that online steps in"),
        (parallel_steps, "total.* is online, .* but step is a parallel loop"),
        (as_a_task, "total.*computes top in its loops, so it cannot"),
    ],
)
def test_a_schedule_that_cannot_be_online_is_refused(schedule, message):
    *parts, out = log_sum_exp()
    with pytest.raises(sv.CompileError, match=message):
        schedule(*parts)
        out.lowered_stmt()


def attention(target, masked):
    """A function from (q, k, v, starts) to the result, in which query i sees the keys from starts[i] on."""
    q, k, v = (sv.ImageParam(sv.BFloat(16), 2, name).set_estimates([(0, HEAD_SIZE), (0, 1024)]) for name in "qkv")
    starts = sv.ImageParam(sv.Int(32), 1, "starts")
    feature, key = sv.RDom([(0, HEAD_SIZE)]), sv.RDom([(0, k.height())])
    dot, logit, top, weight, total, mixed, out = sv.funcs("dot logit top weight total mixed out")
    dot[x, y] += sv.f32(q[feature, y]) * sv.f32(k[feature, x])
    logit[x, y] = sv.select(starts[y] <= x, dot[x, y] * 0.3, masked)
    top[y] = sv.maximum(logit[key, y])
    weight[x, y] = sv.exp(logit[x, y] - top[y])
    total[y] += weight[key, y]
    mixed[x, y] += sv.f32(sv.bf16(weight[key, y])) * sv.f32(v[x, key])
    out[x, y] = mixed[x, y] / total[y]
    out.bound(x, 0, HEAD_SIZE).set_estimates([(0, HEAD_SIZE), (0, 1024)]).autoschedule(target)
    compiled = out.compile_to_callable([q, k, v, starts], target)
    assert matrix_instructions(compiled.ptx()) == {"wgmma bf16" if target == SM_90 else "mma bf16"}
    assert kernel_count(compiled.ptx()) == 1

    def check(q, k, v, starts):
        found = np.full(q.shape, np.nan, np.float32)
        compiled(q, k, v, starts.astype(np.int32), found)
        logits = np.where(starts[:, None] <= np.arange(len(k)), exact(q) @ exact(k).T * 0.3, masked)
        assert_close(found, softmax(logits) @ exact(v), 2**-7)

    return check


@pytest.mark.parametrize("target", [SM_80, SM_90])
@pytest.mark.parametrize("masked", [-np.inf, -1e30])
def test_masks_on_the_tensor_cores(masked, target):
    skip_unless_it_runs(target)
    check = attention(target, masked)
    q, k, v = (random(seed, count, HEAD_SIZE, dtype=bfloat16) for seed, count in enumerate((70, 301, 301)))
    # Some rows see nothing in their first tiles. With a finite mask, some see nothing at all, and so weigh all alike.
    starts = np.arange(70) * (4 if masked == -np.inf else 5)
    check(q, k, v, starts)
    # All scores are far below the 0 that a key past the end has.
    check(np.abs(q) * bfloat16(8), -np.abs(k), v, starts)


@pytest.mark.parametrize("target", [SM_80, SM_90])
def test_a_document_mask_skips_the_keys_of_earlier_documents(target):
    skip_unless_it_runs(target)
    check = attention(target, -np.inf)
    q, k, v = (random(seed, count, HEAD_SIZE, dtype=bfloat16) for seed, count in enumerate((200, 1024, 1024)))
    whole = tensor_instructions_run_by(lambda: check(q, k, v, np.zeros(200)))
    last_quarter = tensor_instructions_run_by(lambda: check(q, k, v, 770 + np.arange(200) // 20 * 9))
    if whole is not None:
        assert last_quarter * 4 == whole > 0
