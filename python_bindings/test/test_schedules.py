import ctypes
import json
import threading
import time

import ml_dtypes
import numpy as np
import pytest
from matmul import compile_matmul
from pipelines import scaling

import sylvite as sv

x, y, xo, yo, xi, yi = sv.vars("x y xo yo xi yi")
Memory = sv.MemoryType


def blur():
    source = sv.ImageParam(sv.Int(32), 2, "source")
    across, out = sv.funcs("across out")
    edge = sv.BoundaryConditions.repeat_edge(source)
    across[x, y] = edge[x - 1, y] + edge[x + 1, y]
    out[x, y] = across[x, y - 1] + across[x, y + 1]
    return source, across, out


# Each has a word that only its schedule puts into the lowered statement.
SCHEDULES = {
    "tiles": (lambda s, a, o: o.tile(x, y, xo, yo, xi, yi, 8, 4).fuse(xo, yo, xo).parallel(xo), "parallel"),
    "lists": (lambda s, a, o: o.tile([x, y], [xi, yi], [8, 4]).reorder([yi, xi]).vectorize(xi), "ramp"),
    "window": (lambda s, a, o: a.store_root().compute_at(o, y).fold_storage(y, 4), "across"),
    "level": (lambda s, a, o: a.compute_at(sv.LoopLevel(o, y)).reorder_storage(y, x).align_storage(y, 4), "across"),
    "specialized": (lambda s, a, o: o.specialize(s.width() > 8).vectorize(x, 8, sv.TailStrategy.GuardWithIf), "ramp"),
    "prefetch": (lambda s, a, o: o.prefetch(s, y, y, 2).never_partition(x, y), "prefetch"),
    "gpu": (lambda s, a, o: (o.gpu_tile(x, y, xi, yi, 16, 4), a.compute_at(o, x).gpu_threads(x, y)), "across"),
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_schedule_changes_the_loops_and_not_the_answer(name):
    source, across, out = blur()
    schedule, word = SCHEDULES[name]
    target = "host-cuda" if name == "gpu" else "host"
    assert word not in out.lowered_stmt(target)
    schedule(source, across, out)
    assert word in out.lowered_stmt(target)

    image = np.random.default_rng(0).integers(100, size=(13, 37), dtype=np.int32)
    source.set(image)
    padded = np.pad(image, 1, "edge")
    expected = padded[:-2, :-2] + padded[:-2, 2:] + padded[2:, :-2] + padded[2:, 2:]
    np.testing.assert_array_equal(out.realize([37, 13], target), expected)


def test_directives_return_their_object_and_take_keywords():
    f = sv.lambda_func(x, x)
    assert f.split(x, xo, xi, factor=4, tail=sv.TailStrategy.RoundUp).compute_root() is f
    f[x] += 1
    stage = f.update()
    assert stage.unroll(x, 2) is stage
    assert stage.name().endswith(".update(0)")


def test_a_bad_directive_raises_the_compilers_message():
    _, across, out = blur()
    with pytest.raises(sv.CompileError, match=r"out.*xi"):
        out.unroll(xi)
    with pytest.raises(TypeError, match="not by a int"):
        out.reorder(x, 3)
    out.gpu_tile(x, y, xi, yi, 16, 4)
    across.compute_at(out, x).store_in(Memory.GPUSharedAsync).gpu_threads(x, y)
    with pytest.raises(sv.CompileError, match="across is stored in GPUSharedAsync"):
        out.compile_to_ptx("host-cuda-cuda_capability_80")


def test_compute_with_shares_a_loop():
    f, g = sv.lambda_func(x, y, x + y), sv.lambda_func(x, y, x - y)
    f.compute_root()
    g.compute_root()
    out = sv.lambda_func(x, y, f[x, y] * g[x, y])
    loops = out.lowered_stmt().count("for ")
    g.compute_with(f, y, [(y, sv.LoopAlignStrategy.AlignStart)])
    assert out.lowered_stmt().count("for ") == loops - 1
    assert out.realize([4, 4])[3, 2] == 5


@pytest.mark.parametrize("how", ["rfactor", "gpu_reduce", "atomic"])
def test_parallel_reductions(how):
    r, ro, ri = sv.RDom([(0, 1000)]), sv.RVar("ro"), sv.RVar("ri")
    total = sv.Func("total")
    total[x] += r * (x + 1)
    if how == "rfactor":
        total.update().split(r, ro, ri, 64).rfactor(ro, y).compute_root().update().parallel(y)
    elif how == "atomic":
        total.update().atomic().parallel(r)
    else:
        total.update().gpu_blocks(x).gpu_reduce(r, 64)
        assert "shfl" in total.compile_to_ptx("host-cuda")
    assert np.asarray(total.realize([2], "host-cuda" if how == "gpu_reduce" else "host")).tolist() == [499500, 999000]


@pytest.mark.parametrize("target", ["host", "host-cuda"])
def test_the_bfloat16_matmul(target):
    random = np.random.default_rng(0)
    a, b = (random.integers(-2, 3, shape).astype(ml_dtypes.bfloat16) for shape in ((130, 72), (72, 264)))
    c = np.empty((130, 264), ml_dtypes.bfloat16)
    matmul = compile_matmul(target)
    matmul(a, b, c)
    np.testing.assert_array_equal(c.astype(float), a.astype(float) @ b.astype(float))
    assert ("mma" in matmul.ptx()) == (target == "host-cuda" and sv.get_device_info().compute_capability >= 80)


def test_constraints_and_requirements():
    source, _, out = blur()
    source.dim(0).set_extent(8)
    source.set(np.zeros((4, 9), np.int32))
    with pytest.raises(sv.RuntimeError, match="source"):
        out.realize([4, 4])
    source.dim(0).set_extent(None)
    pipeline = sv.Pipeline(out)
    pipeline.add_requirement(source.height() > 4, "only", source.height(), "rows")
    with pytest.raises(sv.RuntimeError, match="only 4 rows"):
        pipeline.realize([4, 4])


def test_bounds_inference():
    source = sv.ImageParam(sv.Float(32), 1, "source")
    out = sv.lambda_func(x, source[2 * x + 3])
    out.infer_input_bounds([5])
    assert (source.get().left(), source.get().right()) == (3, 11)
    query = sv.Buffer.make_bounds_query(sv.Float(32), [0])
    out.compile_to_callable(out.infer_arguments())(query, np.empty(2, np.float32))
    assert (query.left(), query.right()) == (3, 5)
    for use in (np.asarray, sv.Buffer.copy_to_device):
        with pytest.raises(sv.RuntimeError, match=r"no memory\. Call allocate"):
            use(query)
    query.allocate()
    assert query.fill(2)[5] == 2


def lookup(name="out"):
    table = sv.ImageParam(sv.Float(32), 1, f"{name}_table")
    table.dim(0).set_bounds(0, 4)
    out = sv.Func(name)
    out[x] = table[0] * x + table[3]
    return table, out.gpu_tile(x, xi, 32)


def test_placement_and_the_report():
    table, out = lookup()
    offered = []

    def choose(candidates, free_bytes):
        offered.append(([(candidate.name, candidate.bytes) for candidate in candidates], free_bytes))
        return [0]

    out.set_compile_options(sv.CompileOptions(sv.Placement(sv.PlacementStrategy.Custom, choose=choose)))
    report = out.compile_to_callable([table], "host-cuda").compiled_module().report()
    assert offered == [([("out_table", 16)], sv.constant_bank_bytes)]
    assert [(entry.name, entry.memory) for entry in report.tables] == [("out_table", Memory.Constant)]
    assert (report.kernels[0].threads, report.kernels[0].block[0]) == (32, "32")
    assert json.loads(report.to_json())["name"] == report.name
    assert "out_table" in str(report)

    out.set_compile_options(sv.CompileOptions(sv.Placement(sv.PlacementStrategy.Custom, choose=lambda *_: 1 / 0)))
    with pytest.raises(ZeroDivisionError):
        out.compile_jit("host-cuda")


def test_linked_pipelines_share_a_table():
    curve = sv.Buffer(np.array([2, 0, 0, 1], np.float32), "curve")
    (first_table, first), (second_table, second) = lookup("first"), lookup("second")
    linker = sv.Linker(sv.CompileOptions(sv.Placement(rules=[sv.PlacementRule("*")])))
    linker.add(first, [first_table]).add(second, [second_table]).share(curve, [first_table, second_table])
    calls = linker.link("host-cuda")
    out = np.empty(3, np.float32)
    calls[1](curve, out)
    assert out.tolist() == [1, 3, 5]
    assert calls[0].compiled_module().report().constant_bytes == 16


SCALE_PTX = """
.version 7.0
.target sm_75
.address_size 64
.visible .global .align 4 .f32 weight = 0f40000000;
.visible .func (.param .b32 result) scale(.param .b32 value) {
  .reg .f32 %f<3>;
  ld.param.f32 %f0, [value];
  ld.global.f32 %f1, [weight];
  mul.f32 %f2, %f0, %f1;
  st.param.f32 [result], %f2;
  ret;
}
"""


def test_linked_code_and_its_variables(tmp_path):
    (tmp_path / "scale.ptx").write_text(SCALE_PTX)
    out = sv.lambda_func(x, sv.call_extern(sv.Float(32), "scale", [sv.f32(x)])).gpu_tile(x, xi, 32)
    out.set_compile_options(sv.CompileOptions(linked_code=[sv.DeviceCode.from_file(tmp_path / "scale.ptx")]))
    module = out.compiled_module("host-cuda")
    assert module.read_variable("weight") == np.float32(2).tobytes()
    module.write_variable("weight", np.float32(5).tobytes())
    assert np.asarray(out.realize([3], "host-cuda")).tolist() == [0, 5, 10]


def test_ahead_of_time_outputs(tmp_path):
    source, _, out = blur()
    out.compile_to_static_library(tmp_path / "blur", [source], "blur")
    out.compile_to_lowered_stmt(tmp_path / "blur.stmt", [source])
    assert "int blur(" in (tmp_path / "blur.h").read_text()
    assert (tmp_path / "blur.a").read_bytes().startswith(b"!<arch>")
    assert "source" in (tmp_path / "blur.stmt").read_text()


def test_targets():
    target = sv.Target("host-cuda").with_feature(sv.TargetFeature.CUDACapability90)
    assert target == sv.Target(target.to_string())
    assert (target.get_cuda_capability_lower_bound(), target.os) == (90, sv.TargetOS.Linux)
    assert scaling("host-cuda").target().get_cuda_capability_lower_bound() >= 75
    with pytest.raises(sv.CompileError, match="cudda"):
        sv.lambda_func(x, x).realize([1], "host-cudda")
    with pytest.raises(sv.CompileError, match="at least one bit"):
        target.natural_vector_size(sv.Int(0))


def test_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SYLVITE_CACHE", "1")
    monkeypatch.setenv("SYLVITE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("SYLVITE_VERIFY", raising=False)
    assert sv.cache_directory() == str(tmp_path / "cache")

    def hits_of_a_compile():
        before = sv.cache_statistics().hits
        blur()[2].compile_jit()
        return sv.cache_statistics().hits - before

    assert [hits_of_a_compile(), hits_of_a_compile()] == [0, 1]
    sv.set_cache_enabled(False)
    assert (sv.cache_enabled(), hits_of_a_compile()) == (False, 0)
    sv.set_cache_enabled(True)
    sv.clear_cache()
    assert hits_of_a_compile() == 0


def test_a_call_lets_other_threads_run():
    # The pipeline waits in C, with a time limit, until another Python thread gets to wake it.

    libc = ctypes.CDLL(None)
    semaphore, deadline = ctypes.create_string_buffer(64), (ctypes.c_long * 2)(int(time.time()) + 20, 0)
    libc.sem_init(semaphore, 0, 0)
    addresses = [sv.Param(sv.Handle()), sv.Param(sv.Handle())]
    wait = sv.lambda_func(sv.call_extern(sv.Int(32), "sem_timedwait", addresses)).compile_to_callable(addresses)
    status = np.full((), 7, np.int32)
    waker = threading.Timer(0.2, libc.sem_post, [semaphore])
    waker.start()
    wait(ctypes.addressof(semaphore), ctypes.addressof(deadline), status)
    waker.join()
    assert status == 0


@sv.generator(name="brighten")
class Brighten:
    times = sv.GeneratorParam(1)
    source = sv.InputBuffer(sv.UInt(8), 1)
    amount = sv.InputScalar(sv.UInt(8))
    out = sv.OutputBuffer(sv.UInt(8), 1)

    def generate(self):
        self.out[x] = self.source[x] + self.amount * self.times
        self.out.vectorize(x, self.natural_vector_size(sv.UInt(8)), sv.TailStrategy.GuardWithIf)


def test_generators(tmp_path):
    out = np.empty(2, np.uint8)
    Brighten.compile_to_callable(generator_params={"times": 3})(np.array([1, 2], np.uint8), 10, out)
    assert out.tolist() == [31, 32]
    Brighten.compile_to_static_library(tmp_path / "library")
    assert "int brighten(" in (tmp_path / "library.h").read_text()
    with pytest.raises(sv.CompileError, match=r"no GeneratorParam amount\. It has: times"):
        Brighten.compile_to_callable(generator_params={"amount": 3})
