"""The examples in kernels.py and products.py against PyTorch, at sizes that fill no tile."""

import functools

import kernels
import products
import pytest
from checks import CPU, GPU, matrix_instructions

import sylvite as sv

torch = pytest.importorskip("torch")
functional = torch.nn.functional
ROWS, WIDTH = 37, 203


@pytest.fixture(params=[CPU, GPU])
def on_target(request):
    """Gives an example another target. The tensors stay on the CPU, so any build of PyTorch will do."""
    torch.manual_seed(0)
    return functools.cache(lambda example: sv.jit(example.__wrapped__, target=request.param))


def random(*shape, dtype=torch.float32):
    return torch.randn(shape).to(dtype)


def assert_close(found, wanted, dtype=torch.float32):
    """Within a part of the largest value that suits the type."""
    assert found.dtype == dtype
    tolerance = (2**-7 if dtype == torch.bfloat16 else 1e-5) * wanted.abs().max().item()
    torch.testing.assert_close(found.double(), wanted.double(), rtol=0, atol=tolerance)


def test_add_and_rms_norm(on_target):
    a, residual, weight = (random(*shape, dtype=torch.bfloat16) for shape in [(ROWS, WIDTH)] * 2 + [(WIDTH,)])
    out, kept = on_target(kernels.add_and_rms_norm)(a, residual, weight, 0.5)
    assert torch.equal(kept, a + residual)
    assert_close(out, functional.rms_norm(a.double() + residual, [WIDTH], weight.double(), 0.5), torch.bfloat16)


def test_layer_norm_and_its_backward_pass(on_target):
    a, weight, bias, gradient = random(ROWS, WIDTH) + 3, random(WIDTH), random(WIDTH), random(ROWS, WIDTH)
    leaves = [each.double().requires_grad_() for each in (a, weight, bias)]
    wanted = torch.native_layer_norm(leaves[0], [WIDTH], *leaves[1:], 1e-5)
    out, mean, scale = on_target(kernels.layer_norm)(a, weight, bias)
    for found, expected in zip((out, mean, scale), wanted, strict=True):
        assert_close(found, expected.detach().squeeze(1))
    gradients = on_target(kernels.layer_norm_backward)(gradient, a, weight, mean, scale)
    for found, expected in zip(gradients, torch.autograd.grad(wanted[0], leaves, gradient.double()), strict=True):
        assert_close(found, expected)


def test_rotate_halves(on_target):
    a, angles = random(ROWS, 3, 2, 21, dtype=torch.bfloat16), random(ROWS, 21)
    turned = torch.complex(*a.float().unbind(2)) * torch.exp(1j * angles[:, None])
    found = on_target(kernels.rotate_halves)(a, angles.cos(), angles.sin())
    assert_close(found, torch.stack((turned.real, turned.imag), 2), torch.bfloat16)


def test_adamw(on_target):
    weights, mean, square = random(1003), torch.zeros(1003), torch.zeros(1003)
    wanted = weights.double().requires_grad_()
    optimizer = torch.optim.AdamW([wanted], 0.1, foreach=False)
    for step in (1, 2, 3):
        gradient = random(1003)
        wanted.grad = gradient.double()
        optimizer.step()
        on_target(kernels.adamw)(weights, mean, square, gradient, step, 0.1)
    assert_close(weights, wanted.detach())
    assert_close(mean, optimizer.state[wanted]["exp_avg"])
    assert_close(square, optimizer.state[wanted]["exp_avg_sq"])


def test_embedding_and_its_backward_pass(on_target):
    # There are more tokens than rows, so ids repeat, and the last row has none.
    table, ids, gradient = random(11, WIDTH), torch.randint(10, (ROWS,)), random(ROWS, WIDTH)
    assert torch.equal(on_target(kernels.embedding)(table, ids), table[ids])
    wanted = torch.zeros(11, WIDTH).index_add(0, ids, gradient)
    assert_close(on_target(kernels.embedding_backward)(gradient, ids, 11), wanted)


@pytest.mark.parametrize("shape", [(ROWS, WIDTH), (2, 20011)])
def test_cumulative_sum(on_target, shape):
    a = random(*shape)
    assert_close(on_target(kernels.cumulative_sum)(a), a.double().cumsum(1))


def test_argmax_takes_the_first_of_equals(on_target):
    a = random(5, 3001).clamp(max=2.5).bfloat16()
    a[1, -1], a[2, 1500], a[3] = 9, torch.nan, -torch.inf
    assert torch.equal(on_target(kernels.argmax)(a), a.argmax(1))


def test_transpose(on_target):
    a = random(ROWS, WIDTH, dtype=torch.bfloat16)
    assert torch.equal(on_target(kernels.transpose)(a), a.T)


def check_product(function, arguments, wanted, operand):
    assert_close(function(*arguments), wanted, torch.bfloat16)
    compiled = function.compiled(*arguments)
    if compiled.target().get_cuda_capability_lower_bound() == 90:
        assert matrix_instructions(compiled.ptx()) == {f"wgmma {operand}"}


def test_scaled_linear(on_target):
    a, weights = (random(rows, 272, dtype=torch.float8_e4m3fn) for rows in (ROWS, WIDTH))
    rows, columns = random(ROWS), random(WIDTH)
    wanted = a.double() @ weights.double().T * rows[:, None] * columns
    check_product(on_target(products.scaled_linear), (a, weights, rows, columns), wanted, "e4m3")


@pytest.mark.parametrize("rows", [1, 13])
def test_int4_linear(on_target, rows):
    depth = 3 * products.GROUP
    a, scales = random(rows, depth, dtype=torch.bfloat16), random(WIDTH, 3, dtype=torch.bfloat16)
    nibbles = torch.randint(16, (WIDTH, depth), dtype=torch.uint8)
    weights = (nibbles.bfloat16() - 8) * scales.repeat_interleave(products.GROUP, 1)
    arguments, wanted = (a, nibbles[:, 0::2] | nibbles[:, 1::2] << 4, scales), a.double() @ weights.double().T
    if rows == 1:
        assert_close(on_target(products.int4_linear)(*arguments), wanted, torch.bfloat16)
    else:
        check_product(on_target(products.int4_linear), arguments, wanted, "bf16")


def test_grouped_linear(on_target):
    experts = torch.tensor([0, 2, 2], dtype=torch.int32)
    a, weights = random(3 * products.TILE - 5, 72, dtype=torch.bfloat16), random(3, 75, 72, dtype=torch.bfloat16)
    tiles = zip(a.double().split(products.TILE), weights.double()[experts], strict=True)
    wanted = torch.cat([tile @ weight.T for tile, weight in tiles])
    check_product(on_target(products.grouped_linear), (a, weights, experts), wanted, "bf16")
