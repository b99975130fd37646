import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from matmul import compile_matmul
from pipelines import ROOT, doubling, scaling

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
    scale.register_autograd(lambda _, gradient: (scale(gradient.contiguous(), 3.0, 0), None, None))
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
