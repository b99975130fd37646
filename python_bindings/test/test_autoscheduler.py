"""The autoscheduler, Schedules as values and as source, and the tuner."""

import functools
import os
import pickle
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from algorithms import ALGORITHMS, attention, dtype_of, float32_matmul, matmul, misaligned, norm, stencil, x, y
from checks import (
    CPU,
    GPU,
    SM_80,
    SM_90,
    assert_close,
    exact,
    kernel_count,
    link_arguments,
    matrix_instructions,
    random,
    skip_unless_it_runs,
)
from pipelines import ROOT

import sylvite as sv

HERE = Path(__file__).parent
each_algorithm = pytest.mark.parametrize("make", ALGORITHMS)


@functools.cache
def automatic(make, target):
    algorithm = make()
    return algorithm, algorithm.out.autoschedule(target)


@functools.cache
def automatic_ptx(make, target):
    return automatic(make, target)[0].out.compile_to_ptx(target)


def check(algorithm, target, sizes=((37, 19),)):
    """Returns the Callable, once it has been right at each size, on aligned arrays and on others."""
    compiled = algorithm.out.compile_to_callable(algorithm.inputs, target)
    for size in sizes:
        inputs, wanted = algorithm.example(*size)
        for place in (np.copy, misaligned):
            found = place(np.full(wanted.shape, 77, dtype_of(algorithm.out)))
            compiled(*map(place, inputs), found)
            assert_close(found, wanted, algorithm.tolerance)
    return compiled


def threads_of(compiled):
    return {kernel.threads for kernel in compiled.compiled_module().report().kernels}


@pytest.mark.parametrize("target", [CPU, SM_80, SM_90])
@each_algorithm
def test_results_are_right_far_from_the_estimates(make, target):
    skip_unless_it_runs(target)
    compiled = check(automatic(make, target)[0], target, [(1, 1), (72, 8), (131, 133)])
    wanted = {SM_80: {"mma bf16"}, SM_90: {"wgmma bf16"}}.get(target) if make in (matmul, attention) else None
    assert matrix_instructions(compiled.ptx()) == (wanted or set())
    assert (kernel_count(compiled.ptx()) > 0) == (target != CPU)


@pytest.mark.parametrize("target", [CPU, GPU])
@pytest.mark.parametrize("make", [make for make in ALGORITHMS if make.__name__ in ("norm", "scan", "histogram")])
def test_rows_longer_than_the_estimates(make, target):
    check(automatic(make, target)[0], target, [(9001, 2)])


@pytest.mark.parametrize("make", [attention, norm, stencil])
def test_producers_are_fused_into_one_kernel(make):
    assert kernel_count(automatic_ptx(make, SM_90)) == 1


def test_the_cpu_gets_threads_and_vectors():
    statement = automatic(stencil, CPU)[0].out.lowered_stmt(CPU)
    assert "parallel" in statement
    assert "ramp" in statement


@pytest.mark.parametrize("target", [CPU, GPU])
def test_a_pipeline_too_long_to_be_checked_whole(target):
    source = sv.ImageParam(sv.UInt(32), 2, "source")
    pixels = wanted = np.random.default_rng(1).integers(2**32, size=(9 + 12, 37 + 12), dtype=np.uint32)
    out = source
    for i in range(72):
        before, out = out, sv.Func(f"stage{i}")
        dx, dy = int(i % 6 == 0), int(i % 6 == 3)
        out[x, y] = before[x, y] * 3 + (before[x + dx, y + dy] >> 1)
        wanted = wanted[: len(wanted) - dy, : wanted.shape[1] - dx] * 3 + (wanted[dy:, dx:] >> 1)
    out.set_estimates([(0, 4096), (0, 4096)]).autoschedule(target)
    source.set(pixels)
    np.testing.assert_array_equal(out.realize([37, 9], target), wanted)
    if target == GPU:
        assert 0 < kernel_count(out.compile_to_ptx(target)) < 24


@pytest.mark.parametrize("target", [CPU, GPU])
@pytest.mark.parametrize("estimate", [(203, 37), (4096, 4096)])
def test_sums_and_scans_down_columns_stay_within_the_width(estimate, target):
    source = sv.ImageParam(sv.Int(32), 2, "source").set_estimates([(0, extent) for extent in estimate])
    r = sv.RDom([(0, source.height())])
    running, scanned, sums = sv.funcs("running scanned sums")
    running[x, y] = 0
    running[x, r] = running[x, r - 1] + source[x, r]
    scanned[x, y] = running[x, y]
    sums[x] = sv.sum(source[x, r]) * 2
    values = (random(1, 37, 203) * 100).astype(np.int32)
    source.set(values)
    for out, wanted in [(scanned, values.cumsum(0)), (sums, values.sum(0) * 2)]:
        out.set_estimates([(0, extent) for extent in estimate[: wanted.ndim]]).autoschedule(target)
        np.testing.assert_array_equal(out.realize(list(wanted.shape[::-1]), target), wanted)


def test_without_estimates():
    source, out = sv.ImageParam(sv.Float(32), 2, "source"), sv.Func("out")
    out[y] = sv.maximum(source[sv.RDom([(0, source.width())]), y])
    out.autoschedule(GPU)
    rows = random(1, 5, 301)
    source.set(rows)
    np.testing.assert_array_equal(out.realize([5], GPU), rows.max(1))
    assert "shfl" in out.compile_to_ptx(GPU)


# Schedules as values


@each_algorithm
def test_a_schedule_survives_text_files_and_pickles(make, tmp_path):
    schedule = automatic(make, SM_90)[1]
    schedule.save(tmp_path / "saved.schedule")
    assert (tmp_path / "saved.schedule").read_text() == schedule.to_text()
    loaded = sv.Schedule.load(tmp_path / "saved.schedule")
    for copy in (loaded, sv.Schedule.from_text(schedule.to_text()), pickle.loads(pickle.dumps(schedule))):
        assert (copy.to_text(), copy.to_source("cpp")) == (schedule.to_text(), schedule.to_source("cpp"))
    out = make().out
    out.apply(loaded)
    assert out.compile_to_ptx(SM_90) == automatic_ptx(make, SM_90)


def test_odd_names_survive_text_and_source():
    def make():
        first, second, out = sv.Func('a "#\\\n'), sv.Func("lambda"), sv.Func("out")
        loop = sv.Var("class")
        first[loop] = loop * loop
        second[loop] = first[loop] + first[loop + 1]
        out[loop] = second[loop] + second[loop + 1]
        first.compute_root()
        second.compute_root()
        return out

    out, applied, pasted = make(), make(), make()
    schedule = out.autoschedule(SM_90)
    applied.apply(sv.Schedule.from_text(schedule.to_text()))
    exec(schedule.to_source("python"), {"out": pasted})
    assert kernel_count(out.compile_to_ptx(SM_90)) == 3
    assert applied.compile_to_ptx(SM_90) == pasted.compile_to_ptx(SM_90) == out.compile_to_ptx(SM_90)


def test_a_file_of_version_1_keeps_loading():
    algorithm = stencil()
    algorithm.out.apply(sv.Schedule.load(HERE / "stencil_version_1.schedule"))
    assert threads_of(check(algorithm, GPU)) == {96}


def other_stencil(change):
    a = sv.ImageParam(sv.Float(32), 2, "a")
    across, extra, out = sv.Func("sideways" if change == "renamed" else "across"), sv.Func("extra"), sv.Func("out")
    across[x, y] = a[x, y] + a[x + 1, y]
    if change == "updated":
        across[x, y] += 1
    extra[x, y] = across[x, y]
    out[x, y] = (extra if change == "longer" else across)[x, y + 1]
    return out


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("renamed", "a Func called across, which the pipeline lacks"),
        ("updated", "across with 2 dimensions and 0 updates, but that has 2 and 1"),
        ("longer", "does not know the Func extra"),
    ],
)
def test_a_mismatch_names_the_func_and_changes_nothing(change, message):
    out = other_stencil(change)
    with pytest.raises(sv.CompileError, match=message):
        out.apply(automatic(stencil, SM_90)[1])
    assert out.lowered_stmt(GPU) == other_stencil(change).lowered_stmt(GPU)


def test_a_refused_last_step_changes_nothing():
    text = automatic(stencil, SM_90)[1].to_text().replace("\nend\n", "\nout.update(3).unroll(x)\nend\n")
    out = stencil().out
    with pytest.raises(sv.CompileError, match=rf":{text.count(chr(10)) - 1}: .*out\.update\(3\)"):
        out.apply(sv.Schedule.from_text(text))
    assert out.lowered_stmt(GPU) == stencil().out.lowered_stmt(GPU)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("sylvite-schedule 1", "sylvite-schedule 2", "has version 2, but this Sylvite reads up to version 1"),
        ("sylvite-schedule 1", "sylvite-schedule", "is not a schedule"),
        ("\nend\n", "\n", "cut short"),
        ("gpu_threads(thread)", "gpu_threads(thread", r"line 14\b.*lacks a \)"),
        ("gpu_threads(thread)", "gpu_threads(tread)", r"line 14\b.*uses tread, which no line before it defines"),
        ("gpu_threads(thread)", "realize(thread)", r"line 14\b.*calls realize"),
        ("96", "4294967392", "no int32"),
        ("96", "9.6", r"line 14\b"),
        ('y = var("y")', 'x = var("y")', "gives x a second meaning"),
        ('var("y")', 'var("y)', "quote that is not closed"),
        ("outputs(out)", "outputs(out)\0", "is not text"),
    ],
)
def test_a_damaged_file_is_refused(old, new, message, tmp_path):
    path = tmp_path / "damaged.schedule"
    path.write_text((HERE / "stencil_version_1.schedule").read_text().replace(old, new))
    with pytest.raises(sv.CompileError, match=message) as refusal:
        sv.Schedule.load(path)
    assert str(path) in str(refusal.value)


def test_a_file_that_is_cut_anywhere_is_refused(tmp_path):
    text = (HERE / "stencil_version_1.schedule").read_text().rstrip()
    for length in range(len(text)):
        with pytest.raises(sv.CompileError, match=r"is not a schedule|cut short"):
            sv.Schedule.from_text(text[:length])
    with pytest.raises(sv.CompileError, match=r"absent\.schedule cannot be read"):
        sv.Schedule.load(tmp_path / "absent.schedule")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_windows_saved(encoding, tmp_path):
    original, path = HERE / "stencil_version_1.schedule", tmp_path / "windows.schedule"
    path.write_text(original.read_text(), encoding, newline="\r\n")
    assert sv.Schedule.load(path).to_text() == sv.Schedule.load(original).to_text()


# Schedules as source


@pytest.mark.parametrize("target", [CPU, SM_80, SM_90])
@each_algorithm
def test_printed_python_gives_the_same_code(make, target):
    algorithm, schedule = automatic(make, target)
    out = make().out
    exec(schedule.to_source("python"), {"out": out})
    if target == CPU:
        assert out.lowered_stmt(CPU) == algorithm.out.lowered_stmt(CPU) != make().out.lowered_stmt(CPU)
    else:
        assert out.compile_to_ptx(target) == automatic_ptx(make, target)


def test_printed_python_for_several_outputs_and_funcs_with_no_names():
    def make():
        a = sv.ImageParam(sv.Float(32), 2, "a")
        r = sv.RDom([(0, a.width())])
        mean, scaled, energy = sv.Func(), sv.Func("scaled"), sv.Func("energy")
        mean[y] = sv.sum(a[r, y]) / a.width()
        scaled[x, y] = a[x, y] / mean[y]
        energy[y] = sv.sum(a[r, y] ** 2)
        return {"scaled": scaled, "energy": energy}

    called, pasted = sv.Pipeline(list(make().values())), make()
    exec(called.autoschedule(SM_90).to_source("python"), dict(pasted))
    assert "shfl" in called.compile_to_ptx(SM_90)
    assert sv.Pipeline(list(pasted.values())).compile_to_ptx(SM_90) == called.compile_to_ptx(SM_90)


def test_printed_cpp_gives_the_same_code(tmp_path):
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    if not shutil.which(compiler[0]):
        pytest.skip("This test needs a C++ compiler.")
    libraries = link_arguments("libsylvite", "libsylvite_runtime")

    cases = {make.__name__: make for make in ALGORITHMS}
    blocks = [
        f"{{\nsylvite::Func out = algorithms::{name}();\n{automatic(make, SM_90)[1].to_source('cpp')}"
        f'std::ofstream("{name}.pasted") << out.compile_to_ptx(target);\n'
        f"out = algorithms::{name}();\nout.autoschedule(target);\n"
        f'std::ofstream("{name}.called") << out.compile_to_ptx(target);\n}}\n'
        for name, make in cases.items()
    ]
    head = f'#include <fstream>\n#include "algorithms.h"\nint main() {{\nconst sylvite::Target target("{SM_90}");\n'
    (tmp_path / "pasted.cpp").write_text(head + "".join(blocks) + "}\n")
    options = ["-std=c++20", "-O0", f"-I{ROOT / 'include'}", f"-I{HERE}"]
    subprocess.run([*compiler, *options, "pasted.cpp", *libraries, "-o", "pasted"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "pasted"], cwd=tmp_path, check=True, timeout=300)
    for name in cases:
        pasted = (tmp_path / f"{name}.pasted").read_text()
        assert kernel_count(pasted) > 0, name
        assert pasted == (tmp_path / f"{name}.called").read_text(), name


def test_the_source_says_what_was_fused():
    schedule = automatic(attention, SM_90)[1]
    comments = " ".join(line for line in str(schedule).splitlines() if line.lstrip().startswith("#"))
    assert re.search(r"out: .*tensor cores.*Never stored: dot", comments)
    with pytest.raises(sv.CompileError, match='"cpp" or "python", not as "rust"'):
        schedule.to_source("rust")


# The user's own directives


def test_scheduled_loops_are_kept():
    algorithm = stencil()
    algorithm.out.gpu_tile(x, y, *sv.vars("xi yi"), 24, 3)
    algorithm.out.autoschedule(GPU)
    assert threads_of(check(algorithm, GPU)) == {72}


def test_a_func_at_the_root_gets_a_kernel_of_its_own():
    algorithm = stencil()
    algorithm.out.pipeline().get_func("across").compute_root()
    algorithm.out.autoschedule(GPU)
    assert kernel_count(check(algorithm, GPU).ptx()) == 2


def test_a_whole_schedule_is_left_as_it_is():
    def by_hand():
        out = stencil().out.gpu_tile(x, y, *sv.vars("xi yi"), 16, 4)
        out.pipeline().get_func("across").compute_at(out, x).gpu_threads(x, y)
        return out

    out = by_hand()
    out.autoschedule(SM_90)
    assert out.compile_to_ptx(SM_90) == by_hand().compile_to_ptx(SM_90)


# Tuning


@pytest.mark.parametrize("target", [CPU, GPU])
def test_tuning_changes_no_array_and_applies_its_result(target):
    algorithm = stencil()
    (pixels,), wanted = algorithm.example(70, 33)
    given, result = pixels.copy(), np.full(wanted.shape, 77, np.float32)
    algorithm.inputs[0].set(given)
    schedule = algorithm.out.tune(result, 0.3, target)
    np.testing.assert_array_equal(given, pixels)
    assert (result == 77).all()
    assert (kernel_count(check(algorithm, target).ptx()) > 0) == (target == GPU)
    other = stencil().out
    other.apply(schedule)
    assert other.lowered_stmt(target) == algorithm.out.lowered_stmt(target) != stencil().out.lowered_stmt(target)


@pytest.mark.parametrize("target", [CPU, GPU])
def test_tuning_leaves_an_output_that_is_updated_in_place(target):
    out = sv.Func("out")
    out[x] = sv.undef(sv.Int(32))
    out[x] += x
    values = np.full(300, 5, np.int32)
    out.tune(values, 0.2, target)
    assert (values == 5).all()
    out.realize(values, target)
    np.testing.assert_array_equal(values, np.arange(300) + 5)


def test_tuning_never_puts_float32_on_the_tensor_cores():
    algorithm = float32_matmul()
    inputs, wanted = algorithm.example(64, 64)
    for image, array in zip(algorithm.inputs, inputs, strict=True):
        image.set(array)
    algorithm.out.tune(np.empty(wanted.shape, np.float32), 1, GPU)
    assert not matrix_instructions(check(algorithm, GPU).ptx())


def test_a_tuned_schedule_is_cached_for_its_sizes(tmp_path, monkeypatch):
    monkeypatch.setenv("SYLVITE_CACHE", "1")
    monkeypatch.setenv("SYLVITE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("SYLVITE_VERIFY", raising=False)

    def tune(width):
        """The schedule, and whether any candidate was compiled for it."""
        algorithm = stencil()
        algorithm.inputs[0].set(random(1, 10, width + 2))
        before = sv.cache_statistics()
        schedule = algorithm.out.tune(np.empty((8, width), np.float32), 0.1, GPU)
        after = sv.cache_statistics()
        return schedule.to_text(), after.hits + after.misses > before.hits + before.misses

    first, again, wider = tune(40), tune(40), tune(41)
    assert (first[1], again[1], wider[1]) == (True, False, True)
    assert again[0] == first[0]


def test_what_tuning_refuses():
    algorithm, result = stencil(), np.empty((4, 4), np.float32)
    with pytest.raises(sv.CompileError, match="a has no value"):
        algorithm.out.tune(result, 0, CPU)
    algorithm.inputs[0].set(random(1, 5, 5))
    with pytest.raises(sv.CompileError, match="not negative"):
        algorithm.out.tune(result, -1, CPU)
    with pytest.raises(sv.CompileError, match=r"out is a float32 .* given a float64"):
        algorithm.out.tune(exact(result), 0, CPU)
    with pytest.raises(sv.RuntimeError, match=r"\ba\b"):
        algorithm.out.tune(result, 0, CPU)
    assert algorithm.out.lowered_stmt() == stencil().out.lowered_stmt()


@pytest.mark.parametrize("target", [CPU, GPU])
def test_a_tuned_function_takes_its_step_in_place_once(target, monkeypatch):
    searches, tune = [], sv.Pipeline.tune
    monkeypatch.setattr(sv.Pipeline, "tune", lambda *arguments: searches.append(arguments[2]) or tune(*arguments))

    @sv.jit(target=target, tune=0.2)
    def step(weights, gradient, rate):
        weights[x] -= rate * gradient[x]
        out = sv.Func("out")
        out[x] = gradient[x] * 2
        return out.bound(x, 0, gradient.width())

    weights, gradient = random(1, 301), random(2, 301)
    wanted = exact(weights)
    for _ in range(2):
        assert_close(step(weights, gradient, 0.5), exact(gradient) * 2)
        wanted -= exact(gradient) / 2
        assert_close(weights, wanted)
    assert searches == [0.2]
    with pytest.raises(ValueError, match="tune is the seconds"):
        sv.jit(lambda a: a, tune=True)


# Halide's spellings


@pytest.mark.parametrize("name", ["Sylvite", "Mullapudi2016", "Adams2019", "Anderson2021", "Li2018"])
def test_each_of_halides_names_means_this_autoscheduler(name):
    sv.load_plugin(f"autoschedule_{name.lower()}")
    out, parameters = stencil().out, sv.AutoschedulerParams(name, {"parallelism": "16", "weights_path": "none"})
    results = sv.Pipeline(out).apply_autoscheduler(sv.Target(SM_90), parameters)
    assert results.schedule_source == automatic(stencil, SM_90)[1].to_source("cpp")
    assert out.compile_to_ptx(SM_90) == automatic_ptx(stencil, SM_90)


def test_other_names_are_refused():
    with pytest.raises(sv.CompileError, match='no autoscheduler called "Adams2091"'):
        sv.Pipeline(stencil().out).apply_autoscheduler(CPU, sv.AutoschedulerParams("Adams2091"))
    with pytest.raises(sv.CompileError, match='not "profiler"'):
        sv.load_plugin("profiler")


@pytest.mark.parametrize(("key", "is_used"), [("threads", True), ("out.threads", True), ("other.threads", False)])
def test_a_choice_can_be_set(key, is_used):
    algorithm = stencil()
    sv.Pipeline(algorithm.out).apply_autoscheduler(GPU, sv.AutoschedulerParams("Sylvite", {key: "64"}))
    assert (threads_of(check(algorithm, GPU)) == {64}) == is_used


@sv.generator(name="doubler")
class Doubler:
    source = sv.InputBuffer(sv.Int(32), 1)
    out = sv.OutputBuffer(sv.Int(32), 1)

    def generate(self):
        self.out[x] = self.source[x] * 2
        if not self.using_autoscheduler():
            self.out.gpu_tile(x, sv.Var("thread"), 7)


@pytest.mark.parametrize(
    ("params", "threads"), [({}, 7), ({"autoscheduler": "Li2018", "autoscheduler.threads": 64}, 64)]
)
def test_a_generator_names_an_autoscheduler(params, threads):
    compiled, out = Doubler.compile_to_callable(sv.Target(GPU), generator_params=params), np.empty(99, np.int32)
    compiled(np.arange(99, dtype=np.int32), out)
    np.testing.assert_array_equal(out, np.arange(99) * 2)
    assert threads_of(compiled) == {threads}
