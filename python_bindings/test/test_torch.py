import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from matmul import compile_matmul
from pipelines import ROOT, doubling, scaling, scheduled

import sylvite as sv

torch = pytest.importorskip("torch")
import sylvite.torch  # noqa: E402

F32 = sv.Float(32)
x, y, xi = sv.vars("x y xi")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("real_gpu")
    return request.param


def target_for(device):
    return "host-cuda" if device == "cuda" else "host"


def grid(device, dtype=torch.float32):
    return torch.arange(24, device=device).reshape(4, 6).to(dtype)


@pytest.mark.parametrize("type", [F32, sv.BFloat(16), sv.Float(16), sv.Int(64), sv.Bool()], ids=str)
def test_strided_tensors_go_in_and_out_with_no_copy(device, type):
    source = grid(device, sylvite.torch.dtype(type))[1:, ::2].T
    out = torch.zeros(3, 6, dtype=source.dtype, device=device)
    doubling(type, 2, target_for(device))(source, out[:, 1::2])
    assert torch.equal(out[:, 1::2], ~source if type.is_bool() else source + source)
    assert not out[:, ::2].any()
    back = torch.from_dlpack(sv.Buffer(source))
    assert (back.data_ptr(), back.stride(), back.dtype) == (source.data_ptr(), source.stride(), source.dtype)


def test_scalars_empty_tensors_and_parameters(device):
    out = torch.empty((), device=device)
    doubling(F32, 0, target_for(device))(torch.nn.Parameter(torch.tensor(2.0, device=device)), out)
    assert out.item() == 4
    scaling(target_for(device))(torch.empty(0, 5, device=device), 1, 0, torch.empty(0, 5, device=device))


def test_tensors_with_no_plain_memory_are_refused():
    for tensor in (torch.empty(4, 6, device="meta"), grid("cpu").to_sparse()):
        with pytest.raises((RuntimeError, BufferError)):
            scaling()(tensor, 1, 0, grid("cpu"))


def test_a_buffer_keeps_a_tensors_memory(device):
    source = grid(device)
    buffer = sv.Buffer(source)
    source.set_(torch.zeros(1, device=device))
    others = [torch.zeros(4, 6, device=device) for _ in range(8)]
    assert (buffer[5, 3], others[0].sum()) == (23, 0)


def test_realize_with_tensors(device):
    source = sv.ImageParam(F32, 2)
    source.set(grid(device))
    f = sv.lambda_func(x, y, source[x, y] + 1)
    if device == "cuda":
        f.gpu_tile(x, xi, 32)
    out = torch.empty(4, 6, device=device)
    f.realize(out, target_for(device))
    assert torch.equal(out, grid(device) + 1)
    assert torch.equal(torch.from_dlpack(f.realize([6, 4], target_for(device))), out)


def doubled_by_realize(source, target):
    f = sv.lambda_func(x, y, 2 * source[x, y])
    f.output_buffer().dim(0).set_stride(None)
    return scheduled(f, target)


WRITERS = {
    "call": lambda out, target: doubling(F32, 2, target)(grid(out.device), out),
    "call with a Buffer": lambda out, target: doubling(F32, 2, target)(grid(out.device), sv.Buffer(out)),
    "realize": lambda out, target: doubled_by_realize(sv.Buffer(grid(out.device)), target).realize(out, target),
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_autograd_sees_that_a_saved_tensor_was_written(device, write):
    weights, saved = grid(device).requires_grad_(), grid(device)
    loss = (weights * saved).sum()
    write(saved[:], target_for(device))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize(
    "write", [lambda b: b.fill(1), lambda b: b.__setitem__((0, 0), 1), lambda b: b.copy_from(torch.ones(4, 6))]
)
def test_a_buffers_own_writes_reach_the_tensor_and_its_version(write):
    for tensor in (grid("cpu"), negated(grid("cpu"))):
        version = tensor._version
        write(sv.Buffer(tensor).cropped(0, 0, 2))
        assert (tensor._version > version, tensor[0, 0], tensor[3, 5]) == (True, 1, 23)


def test_reading_leaves_the_version_alone(device):
    source = grid(device)
    doubling(F32, 2, target_for(device))(source, grid(device))
    assert (sv.Buffer(source)[5, 3], source._version) == (23, 0)


def test_a_tensor_with_a_recorded_history_is_no_output():
    weights = torch.nn.Parameter(grid("cpu"))
    computed = weights * 3
    with pytest.raises(sv.RuntimeError, match="out would be overwritten, but autograd has recorded"):
        scaling()(grid("cpu"), 1, 0, computed)
    assert torch.equal(computed, 3 * grid("cpu"))
    scaling()(grid("cpu"), 2, 0, weights)
    with torch.no_grad():
        scaling()(weights, 2, 0, computed)
    with torch.inference_mode():
        out = grid("cpu")
        scaling()(computed, 2, 0, out)
    assert torch.equal(out, 8 * grid("cpu"))


def negated(values):
    tensor = torch.complex(values, -values).conj().imag
    assert tensor.is_neg()
    return tensor


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_a_lazily_negated_output(device, write):
    out = negated(grid(device))
    write(out, target_for(device))
    assert torch.equal(out, 2 * grid(device))


def test_a_lazily_negated_input_is_read_as_it_is_at_each_call(device):
    source, out, target = negated(grid(device)), grid(device), target_for(device)
    image, buffer = sv.ImageParam(F32, 2), sv.Buffer(source)
    image.set(source)
    bound, embedded = doubled_by_realize(image, target), doubled_by_realize(buffer, target)
    for run in (
        lambda: doubling(F32, 2, target)(source, out),
        lambda: doubling(F32, 2, target)(buffer, out),
        lambda: bound.realize(out, target),
        lambda: embedded.compile_to_callable([], target)(out),
    ):
        source.add_(1)
        run()
        assert torch.equal(out, 2 * source)
    source.add_(1)
    assert buffer[0, 0] == 5


def test_a_conjugated_tensor_is_refused_as_any_complex_one_is():
    with pytest.raises((TypeError, RuntimeError, BufferError), match=r"type that Sylvite lacks|conjugate"):
        scaling()(grid("cpu", torch.complex64).conj(), 1, 0, grid("cpu"))


def test_devices_cannot_be_mixed(real_gpu):
    with pytest.raises(sv.RuntimeError, match="source is on the CPU, but out is on GPU 0"):
        scaling("host-cuda")(np.zeros((4, 6), np.float32), 1, 0, grid("cuda"))


@pytest.mark.parametrize("names_a_stream", [False, True])
def test_work_follows_the_current_stream_and_does_not_wait(real_gpu, names_a_stream):
    source, out, scale = grid("cuda"), grid("cuda"), scaling("host-cuda")
    stream, other = torch.cuda.Stream(), torch.cuda.Stream()
    for delay in (1, 400_000_000):
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(delay)
            source.fill_(delay % 7)
            scale(source, 2, 0, out, stream=other if names_a_stream else None)
            is_still_running = not stream.query()
            assert (out == 2 * (delay % 7)).all()
    assert is_still_running


def test_a_thread_with_no_cuda_context(real_gpu):
    out = grid("cuda")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(scaling("host-cuda"), grid("cuda"), 2, 0, out).result()
    assert torch.equal(out, 2 * grid("cuda"))


def test_an_operator_under_torch_compile(device):
    scale = sylvite.torch.custom_op(
        f"test::scale_{device}", scaling(target_for(device)), lambda source, *_: source.shape
    )
    scale.register_autograd(lambda _, gradient: (scale(gradient, 3.0, 0), None, None))
    torch.library.opcheck(scale, (grid(device), 3.0, 1))

    backend = "inductor" if device == "cuda" else "aot_eager"
    model = torch.compile(lambda a: scale(a + 1, 3.0, 1) * 2, fullgraph=True, dynamic=True, backend=backend)
    for rows in (3, 5):
        source = torch.rand(rows, 7, device=device, requires_grad=True)
        result = model(source)
        torch.testing.assert_close(result, 6 * source + 8)
        result.sum().backward()
        assert (source.grad == 6).all()


def test_an_operator_with_several_outputs():
    source, count = sv.ImageParam(F32, 1), sv.Param(sv.Int(32))
    f = sv.Func()
    f[x] = (source[x] * 2, x + count)
    both = sylvite.torch.custom_op("test::both", f.compile_to_callable([count, source]), lambda n, _: [(n,), (n,)])
    doubled, counted = both(2, torch.ones(5))
    assert (doubled.tolist(), counted.tolist(), counted.dtype) == ([2, 2], [2, 3], torch.int32)


def test_an_operator_that_updates_in_place(device):
    gradient, weights = sv.ImageParam(F32, 2, "gradient"), sv.Func("weights")
    weights[x, y] = sv.undef(F32)
    weights[x, y] -= gradient[x, y]
    if device == "cuda":
        weights.update().gpu_tile(x, xi, 32).gpu_blocks(y)
    step = sylvite.torch.custom_op(f"test::step_{device}", weights.compile_to_callable([gradient], target_for(device)))
    torch.library.opcheck(step, (grid(device), grid(device)))

    compiled = torch.compile(lambda a, b: (step(a, b), b + 1)[1], fullgraph=True, backend="aot_eager")
    for values in (grid(device), grid(device).T.contiguous().T):
        assert torch.equal(compiled(torch.ones(4, 6, device=device), values), grid(device))
        assert step(torch.ones(4, 6, device=device), values) is None
        assert torch.equal(values, grid(device) - 2)


def test_an_operator_takes_each_output_that_undef_reaches():
    source, positive, f = sv.ImageParam(F32, 1), sv.Func(), sv.Func()
    positive[x] = sv.select(source[x] > 0, source[x], sv.undef(F32))
    f[x] = (2 * positive[x], -source[x])
    mixed = sylvite.torch.custom_op("test::mixed", f.compile_to_callable([source]), lambda source, _: source.shape)
    kept = torch.tensor([7.0, 7.0])
    assert (mixed(torch.tensor([-1.0, 1.0]), kept).tolist(), kept.tolist()) == ([1, -1], [7, 2])
    with pytest.raises(ValueError, match="needs output_shapes"):
        sylvite.torch.custom_op("test::shapeless", scaling())


@pytest.mark.parametrize("maker", ["capture", "inductor"])
def test_the_matmul_in_a_cuda_graph(real_gpu, maker):
    matmul = sylvite.torch.custom_op(f"test::matmul_{maker}", compile_matmul(), lambda a, b: (a.shape[0], b.shape[1]))
    a, b = (torch.zeros(shape, device="cuda", dtype=torch.bfloat16) for shape in ((200, 64), (64, 264)))
    if maker == "capture":
        matmul(a, b)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            c = matmul(a, b) + 1
    else:
        compiled = torch.compile(lambda a, b: matmul(a, b) + 1, fullgraph=True, mode="reduce-overhead")
    for _ in range(4):
        a.random_(0, 2)
        b.random_(0, 2)
        if maker == "capture":
            graph.replay()
        else:
            c = compiled(a, b)
        assert torch.equal(c, a @ b + 1)


def test_the_torchrun_example():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launcher += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    command = [*launcher, ROOT / "python_bindings/examples/sharded_matmul.py", "--size=136"]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300, check=False)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("the product is right") == 2
