"""Decorated functions as PyTorch operators."""

import copy
import io
import subprocess
import sys

import pytest
from pipelines import ROOT
from test_jit import line, rms_norm

import sylvite as sv

torch = pytest.importorskip("torch")
x = sv.Var("x")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("real_gpu")
    torch.manual_seed(0)
    torch._dynamo.reset()
    return request.param


def leaves(device, *shapes):
    return [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]


def plain_norm(a, weight, eps=1e-6):
    return torch.nn.functional.rms_norm(a, weight.shape, weight, eps)


def check_like(ours, theirs, tensors, **tolerances):
    results = [function(*tensors) for function in (ours, theirs)]
    torch.testing.assert_close(*results, **tolerances)
    torch.testing.assert_close(*(torch.autograd.grad(result.sum(), tensors) for result in results), **tolerances)


@sv.jit
def accumulate(total, step, gain):
    total[x] += step[x] * total[x] * gain


class Norm(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.function = torch.nn.Parameter(torch.randn(5)), rms_norm

    def forward(self, a):
        return self.function(a, self.weight).relu()


def test_autograd(device):
    a, weight = leaves(device, (2, 3, 5), (5,))
    check_like(rms_norm, plain_norm, [a, weight])
    check_like(lambda a: rms_norm(a.mT, weight[:3].detach()), lambda a: plain_norm(a.mT, weight[:3]), [a])
    check_like(rms_norm, plain_norm, [*leaves(device, (0, 5)), weight])
    check_like(rms_norm, plain_norm, [a.bfloat16(), weight.bfloat16()], atol=0.05, rtol=0.05)
    with torch.no_grad():
        assert not rms_norm(a, weight).requires_grad
    result = rms_norm(saved := a.clone(), weight)
    saved.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def test_opcheck(device):
    tensors = leaves(device, (2, 3, 5), (5,))
    torch.library.opcheck(rms_norm.operator(*tensors), tensors)
    arguments = torch.ones(3, device=device), torch.ones(3, device=device), 2.0
    torch.library.opcheck(accumulate.operator(*arguments), arguments)


def test_torch_compile_with_any_sizes(device):
    compiled = torch.compile(
        lambda a, w: rms_norm(a + 1, w, eps=0.1), fullgraph=True, dynamic=True, backend="aot_eager"
    )
    check_like(compiled, lambda a, w: plain_norm(a + 1, w, 0.1), leaves(device, (2, 3, 5), (5,)))
    with torch.compiler.set_stance("fail_on_recompile"):
        check_like(compiled, lambda a, w: plain_norm(a + 1, w, 0.1), leaves(device, (4, 6, 7), (7,)))


def test_torch_compile_with_static_arguments_and_sizes_from_numbers(device):
    @sv.jit(static=["power"])
    def head(a, count, power, bias=None, type=None):
        return line(getattr(sv, type)(a[x] ** power), count), line(sv.i32(a[x]), a.width())

    @torch.compile(fullgraph=True, backend="aot_eager")
    def compiled(a, power):
        return head(a, a.shape[0] - 1, power, type="f64")[0]

    for size, power in [(4, 2), (6, 3)]:
        check_like(
            lambda a, p=power: compiled(a, p), lambda a, p=power: (a[:-1] ** p).double(), leaves(device, (size,))
        )


def test_a_whole_model_in_one_graph():
    import layers
    import transformer

    text, results = torch.randint(16, (2, 5)), []
    for functions in (layers, transformer.PLAIN):
        torch.manual_seed(0)
        model = transformer.Transformer(8, 4, functions)
        loss = (torch.compile(model, fullgraph=True, backend="aot_eager") if functions is layers else model)(text)
        results.append((loss, torch.autograd.grad(loss, list(model.parameters()))))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("strict", [False, True])
def test_export(strict):
    module, file = Norm(), io.BytesIO()
    batch = {"a": {0: torch.export.Dim("batch")}}
    torch.export.save(torch.export.export(module, (torch.randn(2, 3, 5),), dynamic_shapes=batch, strict=strict), file)
    loaded, a = torch.export.load(file), torch.randn(4, 3, 5)
    assert "sylvite.rms_norm" in str(loaded.graph)
    torch.testing.assert_close(loaded.module()(a), module(a))


def test_a_module_that_holds_one_can_be_copied_and_saved():
    module, file, a = Norm(), io.BytesIO(), torch.randn(3, 5)
    torch.save(module, file)
    file.seek(0)
    for other in (copy.deepcopy(module), torch.load(file, weights_only=False)):
        assert torch.equal(other(a), module(a))


@pytest.mark.parametrize("compiles", [False, True])
def test_arguments_changed_in_place(device, compiles):
    def ours(total, step):
        accumulate(total, step, 2.0)
        return total

    ours = torch.compile(ours, fullgraph=True, backend="aot_eager") if compiles else ours
    total = torch.ones(3, device=device)
    assert ours(total, torch.ones(3, device=device)) is total
    assert total.tolist() == [3, 3, 3]
    tensors = leaves(device, (3,), (3,))
    check_like(lambda total, step: ours(total.clone(), step), lambda total, step: total + 2 * step * total, tensors)
    with pytest.raises(RuntimeError, match="leaf"):
        ours(*tensors)


@pytest.mark.filterwarnings("ignore:There is a performance drop", "ignore:`torch.jit.script` is deprecated")
def test_other_things_that_watch_operators():
    a, weight = leaves("cpu", (2, 3, 5), (5,))
    assert rms_norm(a.to("meta"), weight.to("meta")).is_meta
    traced = torch.fx.experimental.proxy_tensor.make_fx(lambda a, w: rms_norm(a, w))(a, weight)
    torch.testing.assert_close(traced(a * a, weight), plain_norm(a * a, weight))
    each = [
        torch.vmap(torch.func.grad(lambda w, a, f=function: f(a, w).sum()), (None, 0))(weight, a)
        for function in (rms_norm, plain_norm)
    ]
    torch.testing.assert_close(*each)
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="jvp"):
        rms_norm(forward_ad.make_dual(a.detach(), a.detach()), weight.detach())


@pytest.mark.parametrize("compiles", [False, True])
def test_a_hand_written_gradient(compiles):
    rounded = sv.jit(lambda a, gain: line(sv.round(a[x]), a.width()))
    rounded.register_backward(lambda gradient, a, gain: gradient * gain)
    (a,) = leaves("cpu", (4,))
    function = torch.compile(lambda a: rounded(a, 3.0), fullgraph=True, backend="aot_eager")
    (function(a) if compiles else rounded(a, 3.0)).sum().backward()
    assert a.grad.tolist() == [3] * 4


def test_what_has_no_derivative_is_an_error_only_for_those_that_need_it():
    mixed = sv.jit(lambda a, b: line(sv.call_extern(a.type(), "cbrtf", [a[x]], sv.Purity.Pure) * b[x], a.width()))
    a, b = leaves("cpu", (3,), (3,))
    mixed(a.detach().fill_(8), b).sum().backward()
    assert b.grad.tolist() == [2] * 3
    with pytest.raises(sv.CompileError, match=r"gradient of a is unknown: in out, the C function cbrtf"):
        mixed(a, b).sum().backward()


def test_dropout_has_one_mask_both_ways(device):
    dropout = sv.jit(lambda a, seed: line(sv.select(sv.random_float(seed) < 0.5, a[x], 0), a.width()))
    a = torch.ones(4, 64, device=device, requires_grad=True)
    result = dropout(a, 5)
    result.sum().backward()
    assert torch.equal(a.grad, result)
    assert 64 < result.sum() < 192


@pytest.mark.usefixtures("real_gpu")
def test_cuda_graphs():
    a, weight = leaves("cuda", (8, 256), (256,))
    graphed = torch.cuda.make_graphed_callables(lambda a, w: rms_norm(a, w), (a, weight))
    check_like(graphed, plain_norm, leaves("cuda", (8, 256), (256,)), atol=1e-4, rtol=1e-4)


def test_the_transformer_learns_as_pytorchs_does_on_two_ranks():
    launcher = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    script = ROOT / "python_bindings/examples/transformer.py"
    options = ["--steps=4", "--width=8", "--tokens=4", "--device=cpu"]
    result = subprocess.run([sys.executable, *launcher, script, *options], capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    assert "follows PyTorch's" in result.stdout
