"""Derived gradients against PyTorch's own, in float64."""

import pytest

import sylvite as sv

torch = pytest.importorskip("torch")
F = torch.nn.functional
x, y, z, n = sv.vars("x y z n")
CASES = {}


def case(reference, *shapes):
    """A shape stands for random numbers, and a function for the tensor that it returns."""

    def register(function):
        CASES[function.__name__] = sv.jit(function), reference, shapes

    return register


def over(value, *extents):
    out = sv.Func("out")
    point = (x, y, z, n)[: len(extents)]
    out[point] = value
    for var, extent in zip(point, extents, strict=True):
        out.bound(var, 0, extent)
    return out


def row(a):
    return sv.RDom([(0, a.width())])


def indices(limit, *shape):
    return lambda: torch.randint(limit, shape, dtype=torch.int32)


@case(lambda a, b: F.silu(a) * b, (2, 3, 5), (2, 3, 5))
def swiglu(a, b):
    sv.same_shape(a, b)
    return over(a[x] / (1 + sv.exp(-a[x])) * b[x], a.width())


@case(F.gelu, (7,))
def gelu(a):
    return over(a[x] * 0.5 * (1 + sv.erf(a[x] * 0.5**0.5)), a.width())


@case(lambda a, w: F.rms_norm(a, (5,), w, 1e-6), (2, 3, 5), (5,))
def rms_norm(a, weight, eps=1e-6):
    r = row(a)
    return over(a[x, y] / sv.sqrt(sv.sum(a[r, y] ** 2) / a.width() + eps) * weight[x], a.width(), a.height())


@case(lambda a, w, b: F.layer_norm(a, (5,), w, b), (3, 5), (5,), (5,))
def layer_norm(a, weight, bias):
    r, mean, variance = row(a), *sv.funcs("mean variance")
    mean[y] = sv.sum(a[r, y]) / a.width()
    variance[y] = sv.sum((a[r, y] - mean[y]) ** 2) / a.width()
    return over((a[x, y] - mean[y]) / sv.sqrt(variance[y] + 1e-5) * weight[x] + bias[x], a.width(), a.height())


@case(lambda a: a.softmax(-1), (3, 5))
def softmax(a):
    r, e = row(a), sv.Func("e")
    e[x] = sv.exp(a[x] - sv.maximum(a[r]))
    return over(e[x] / sv.sum(e[r]), a.width())


@case(lambda a, t: F.cross_entropy(a, t.long(), reduction="none"), (4, 6), indices(6, 4))
def cross_entropy(logits, labels):
    r, top = row(logits), sv.Func("top")
    top[x] = sv.stop_gradient(sv.maximum(logits[r, x]))
    picked = logits[sv.clamp(labels[x], 0, logits.width() - 1), x]
    return over(sv.log(sv.sum(sv.exp(logits[r, x] - top[x]))) + top[x] - picked, logits.height())


@case(lambda a, b, bias: (a @ b + bias).relu(), (2, 3, 4), (4, 5), (5,))
def linear(a, b, bias):
    k = row(a)
    return over(sv.max(sv.sum(a[k, y] * b[x, k]) + bias[x], 0), b.width(), a.height())


@case(lambda a, b: a @ b[:4, :], (3, 4), (6, 5))
def part_of_an_input(a, b):
    k = row(a)
    return over(sv.sum(a[k, y] * b[x, k]), b.width(), a.height())


@case(lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True, scale=1), *[(2, 2, 4, 3)] * 3)
def attention(q, k, v):
    sv.same_shape(q, k, v)
    d, j, logit, weight = row(q), sv.RDom([(0, k.height())]), *sv.funcs("logit weight")
    logit[x, y] = sv.select(x <= y, sv.sum(q[d, y] * k[d, x]), -float("inf"))
    weight[x, y] = sv.exp(logit[x, y] - sv.maximum(logit[j, y]))
    return over(sv.sum(weight[j, y] * v[x, j]) / sv.sum(weight[j, y]), v.width(), q.height())


@case(lambda a, c, s: a * c + torch.cat([-a[..., 3:], a[..., :3]], -1) * s, (2, 4, 6), (4, 6), (4, 6))
def rope(a, cos, sin):
    half = a.width() // 2
    turned = sv.select(x < half, -1, 1) * a[(x + half) % a.width(), y]
    return over(a[x, y] * cos[x, y] + turned * sin[x, y], a.width(), a.height())


@case(lambda a: a.view(3, 2).flip(1).flatten(), (6,))
def swapped_pairs(a):
    return over(a[sv.clamp(sv.select(x % 2 == 0, x + 1, x - 1), 0, a.width() - 1)], a.width())


@case(lambda a, w: F.conv2d(a, w, stride=2, padding=1), (2, 2, 5, 7), (3, 2, 3, 3))
def strided_convolution(a, w):
    padded, r = sv.BoundaryConditions.constant_exterior(a, 0), sv.RDom([(0, 3), (0, 3), (0, w.channels())])
    total = sv.sum(padded[2 * x + r.x - 1, 2 * y + r.y - 1, r.z] * w[r.x, r.y, r.z, z])
    return over(total, (a.width() + 1) // 2, (a.height() + 1) // 2, w.dim(3).extent())


@case(lambda a, w: F.conv1d(a[None], w[None, None], dilation=2)[0], (11,), (3,))
def dilated_convolution(a, w):
    r = row(w)
    return over(sv.sum(a[x + 2 * r] * w[r]), a.width() - 2 * (w.width() - 1))


@case(lambda a, w: F.conv1d(F.pad(a[None], (2, 2)), w[None, None])[0], (6,), (5,))
def padding_by_where(a, w):
    r = row(w)
    r.where((x + r - 2 >= 0) & (x + r - 2 < a.width()))
    return over(sv.sum(a[x + r - 2] ** 1 * w[r]), a.width())


def blur_case(condition, mode):
    def blur(a):
        extended, r = getattr(sv.BoundaryConditions, condition)(a), sv.RDom([(-2, 5), (-1, 3)])
        return over(sv.sum(extended[x + r.x, y + r.y] ** 2), a.width(), a.height())

    blur.__name__ = condition
    case(lambda a: F.avg_pool2d(F.pad(a, (2, 2, 1, 1), mode) ** 2, (3, 5), 1) * 15, (2, 4, 5))(blur)


blur_case("repeat_edge", "replicate")
blur_case("repeat_image", "circular")
blur_case("mirror_interior", "reflect")


@case(lambda a: F.max_pool2d(a, 2), (2, 5, 6))
def max_pool(a):
    r = sv.RDom([(0, 2), (0, 2)])
    return over(sv.maximum(a[2 * x + r.x, 2 * y + r.y]), a.width() // 2, a.height() // 2)


@case(lambda a: a.min(-1).values, (3, 5))
def value_of_argmin(a):
    return over(sv.argmin(a[row(a), x])[1], a.height())


@case(lambda a: a.repeat_interleave(3, 0).repeat_interleave(2, 1), (2, 3))
def upsample(a):
    return over(a[x // 2, y // 3], a.width() * 2, a.height() * 3)


@case(lambda a: a.flatten(), (2, 3, 4))
def flatten(a):
    w, h = a.width(), a.height()
    return over(a[x % w, x // w % h, sv.min(x // w // h, a.channels() - 1)], w * h * a.channels())


@case(lambda a, like: a.view(like.shape).T, (12,), indices(1, 3, 4))
def unflatten(a, like):
    return over(a[x * like.width() + y], like.height(), like.width())


@case(lambda a: a.diagonal() * a[0, 1], (4, 4))
def diagonal(a):
    return over(a[x, x] * a[1, 0], a.width())


@case(lambda table, ids: table[ids.long()], (5, 3), indices(5, 2, 7))
def embedding(table, ids):
    return over(table[x, sv.clamp(ids[y], 0, table.height() - 1)], table.width(), ids.width())


@case(lambda a, ids: torch.zeros(4, dtype=a.dtype).index_add(0, ids, a**2), (9,), indices(4, 9))
def segment_sum(a, ids):
    r, total = row(a), sv.Func("total")
    total[sv.clamp(ids[r], 0, 3)] += a[r] ** 2
    return over(total[x], 4)


@case(lambda a, b, _: torch.stack([b[1], a[1], b[2]]), (3,), (3,), lambda: torch.tensor([2, 0, 2], dtype=torch.int32))
def last_store_wins(a, b, ids):
    r, f = row(b), sv.Func("f")
    f[x] = a[x]
    f[sv.clamp(ids[r], 0, 2)] = b[r]
    return over(f[x], 3)


@case(lambda a, g: F.grid_sample(a, g, align_corners=True), (2, 3, 4, 5), lambda: torch.randn(2, 3, 6, 2).double())
def bilinear_warp(a, grid):
    image = sv.BoundaryConditions.constant_exterior(a, 0, [(0, a.width()), (0, a.height())])
    u, v = ((grid[d, x, y] + 1) * 0.5 * (a.dim(d).extent() - 1) for d in (0, 1))
    i, j, s, t = sv.i32(sv.floor(u)), sv.i32(sv.floor(v)), u - sv.floor(u), v - sv.floor(v)
    rows = [sv.lerp(image[i, j + dy, z], image[i + 1, j + dy, z], s) for dy in (0, 1)]
    return over(sv.lerp(*rows, t), grid.height(), grid.channels(), a.channels())


@case(lambda a: a.cumsum(-1).cumsum(-2) ** 2, (3, 4))
def summed_area(a):
    f, i, j = sv.Func("f"), sv.RDom([(1, a.width() - 1)]), sv.RDom([(1, a.height() - 1)])
    f[x, y] = a[x, y]
    f[i, y] += f[i - 1, y]
    f[x, j] += f[x, j - 1]
    return over(f[x, y] ** 2, a.width(), a.height())


def unrolled(step, first, count):
    states = [first]
    for t in range(1, count):
        states.append(step(states[-1], t))
    return torch.stack(states)


@case(lambda a, b: unrolled(lambda h, t: (a[t] * h + b[t]).tanh(), b[0], 4), (4, 3), (4, 3))
def gated_scan(a, b):
    h, t = sv.Func("h"), sv.RDom([(1, b.height() - 1)])
    h[x, y] = b[x, y]
    h[x, t] = sv.tanh(a[x, t] * h[x, t - 1] + h[x, t])
    return over(h[x, y], b.width(), b.height())


@case(lambda a, w: unrolled(lambda h, t: a[t] + w @ h.tanh(), a[0], 3), (3, 2), (2, 2))
def recurrent_layer(a, w):
    h, r = sv.Func("h"), sv.RDom([(0, a.width()), (0, a.width()), (1, a.height() - 1)])
    h[x, y] = a[x, y]
    h[r.y, r.z] += w[r.x, r.y] * sv.tanh(h[r.x, r.z - 1])
    return over(h[x, y], a.width(), a.height())


@case(lambda a: a.prod(-1), lambda: torch.tensor([[2, 0, 3.0], [1, 2, 4]]).double())
def product_with_a_zero(a):
    return over(sv.product(a[row(a), x]), a.height())


@case(lambda a: a.logsumexp(-1), (2, 4))
def online_log_sum_exp(a):
    s, r = sv.Func("s"), row(a)
    s[x] = (sv.f64(-1e30), sv.f64(0))
    top = sv.max(s[x][0], a[r, x])
    s[x] = (top, s[x][1] * sv.exp(s[x][0] - top) + sv.exp(a[r, x] - top))
    return over(s[x][0] + sv.log(s[x][1]), a.height())


@case(lambda a: (a.sum(-1), a * 2), (2, 3))
def two_results(a):
    return over(sv.sum(a[row(a), x]), a.height()), over(a[x, y] * 2, a.width(), a.height())


@case(lambda a: (a**2).sum(), (10,))
def factored_sum(a):
    r, total, outer, inner = row(a), sv.Func("total"), sv.RVar(), sv.RVar()
    total[()] += a[r] ** 2
    total.update().split(r, outer, inner, 4).rfactor(inner, x).compute_root()
    return total


def arguments_for(shapes):
    torch.manual_seed(0)
    tensors = [shape() if callable(shape) else torch.randn(shape, dtype=torch.float64) for shape in shapes]
    return [tensor.requires_grad_(tensor.is_floating_point()) for tensor in tensors]


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name):
    function, reference, shapes = CASES[name]
    arguments = arguments_for(shapes)
    ours, theirs = function(*arguments), reference(*arguments)
    torch.testing.assert_close(ours, theirs)
    weights = [torch.randn_like(result) for result in theirs] if isinstance(theirs, tuple) else torch.randn_like(theirs)
    floats = [tensor for tensor in arguments if tensor.requires_grad]
    torch.testing.assert_close(torch.autograd.grad(ours, floats, weights), torch.autograd.grad(theirs, floats, weights))


@pytest.mark.parametrize("name", ["rms_norm", "gated_scan", "embedding"])
def test_gradients_of_gradients(name):
    function, _, shapes = CASES[name]
    assert torch.autograd.gradgradcheck(function, arguments_for(shapes), fast_mode=True)
