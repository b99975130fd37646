"""Gradients of seeded random pipelines against finite differences. SYLVITE_GRADIENT_SEEDS=first:last tries others."""

import os
import random

import numpy as np
import pytest

import sylvite as sv

F64 = sv.Float(64)
x, y = sv.vars("x y")
FIRST, LAST = map(int, os.environ.get("SYLVITE_GRADIENT_SEEDS", "0:12").split(":"))


class RandomPipeline:
    """Each stage is a Func of x and y that may be read anywhere, made from earlier ones."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.images = [sv.ImageParam(F64, 2, name) for name in "ab"]
        self.gain, self.table = sv.Param(F64, "gain"), sv.ImageParam(sv.Int(32), 1, "table")
        self.stages = [self.extended(image) for image in self.images]
        for _ in range(self.random.randint(1, 3)):
            stage = sv.Func(f"stage{len(self.stages)}")
            self.random.choice([self.pointwise, self.reduction, self.scan, self.scatter, self.edit])(stage)
            self.stages.append(stage.compute_root())

    def extended(self, image):
        conditions = sv.BoundaryConditions
        zeros = lambda source: conditions.constant_exterior(source, 0.5)  # noqa: E731
        others = [conditions.repeat_edge, conditions.repeat_image, conditions.mirror_image, conditions.mirror_interior]
        return self.random.choice([zeros, *others])(image)

    def index(self, variables):
        a, b, k = self.random.choice(variables), self.random.choice(variables), self.random.randint(-2, 2)
        width = self.images[0].width()
        usual = [a, a, a + k, a + b, k - a, 2 * a + b + k, 2 * a + k, a - b, a + 3 * b, sv.Expr(k)]
        rare = [(a + k) // 2, (a + b) % 3, a % width, a // width, a * width + b, sv.min(a, k), sv.clamp(a + b, 0, 2)]
        rare += [sv.select(a < k + 1, a + 1, b - 2), sv.min(a, b), sv.clamp(self.table[sv.clamp(a, 0, 7)], -1, 3)]
        return self.random.choice(usual + rare)

    def read(self, variables):
        stage = self.stages[-1] if self.random.random() < 0.6 else self.random.choice(self.stages)
        return stage[self.index(variables), self.index(variables)]

    def value(self, variables, depth=2):
        if depth == 0:
            return self.read(variables)
        a, b = (self.value(variables, self.random.randrange(depth)) for _ in range(2))
        is_before = self.index(variables) < self.index(variables)
        smooth = [a + b, a - b * self.gain, a * b, a / (b * b + 1), sv.sin(a), sv.tanh(a) * b, a]
        return self.random.choice([*smooth, sv.select(is_before, a, b * b), sv.select(b > 0.1, a, a * a)])

    def domain(self, variables):
        shape = [(self.random.randint(-1, 1), self.random.randint(1, 3)) for _ in range(self.random.randint(1, 2))]
        r = sv.RDom([(0, self.images[1].height()), *shape[1:]] if self.random.random() < 0.3 else shape)
        rvars = [r[d] for d in range(r.dimensions())]
        if self.random.random() < 0.3:
            r.where(self.index(rvars) <= self.index(variables + rvars))
        return r, rvars

    def pointwise(self, f):
        f[x, y] = self.value([x, y])

    def reduction(self, f):
        _, rvars = self.domain([x, y])
        f[x, y] = self.value([x, y], 0)
        # The ramp keeps a maximum from having ties, where there is no derivative to compare with.
        term, old = (
            self.value([x, y, *rvars], 1) + sum(r * k for r, k in zip(rvars, (0.013, 0.047), strict=False)) + 0.1,
            f[x, y],
        )
        f[x, y] = self.random.choice(
            [old + term, old - term, sv.max(old, term), old * sv.cos(term), sv.sin(old) + term]
        )

    def scan(self, f):
        r, rvars = self.domain([])
        f[x, y] = self.value([x, y], 0)
        point = self.random.choice([r.x, -r.x, 2 * r.x])
        others = [f[point + self.random.randint(-2, 2), y] for _ in range(2)]
        term = self.value([y, *rvars], 1)
        if len(rvars) == 1:
            f[point, y] = self.random.choice([others[0] + term, sv.tanh(others[0] * term) + others[1]])
        else:
            f[r.x, r.y] = sv.sin(f[r.x - 1, r.y] * f[r.x + 1, r.y - 1]) + f[r.x, r.y + 1] * self.value(rvars, 0)

    def scatter(self, f):
        _, rvars = self.domain([y])
        f[x, y] = self.value([x, y], 0)
        point, term = (self.index(rvars), y), self.value([y, *rvars], 1) + rvars[0] * 0.013 + rvars[-1] * 0.047 + 0.1
        f[point] = self.random.choice([f[point] + term, sv.min(f[point], term), term])

    def edit(self, f):
        f[x, y] = self.value([x, y], 1)
        f[x, 1] = f[x, 0] * f[x, 1] + self.value([x], 0)
        f[x, y] = sv.sin(f[x, y])


@pytest.mark.parametrize("seed", range(FIRST, LAST))
def test_a_random_pipeline(seed):
    pipeline, numbers = RandomPipeline(seed), np.random.default_rng(seed)
    output, inputs = sv.lambda_func(x, y, pipeline.stages[-1][x, y]), [*pipeline.images, pipeline.gain]
    weights = numbers.normal(size=numbers.integers(1, 6, 2))
    derivative = sv.propagate_adjoints(output, sv.Buffer(weights))
    for func in derivative.funcs():
        func.compute_root()
    values = [numbers.normal(size=numbers.integers(2, 6, 2)) for _ in pipeline.images] + [np.float64(0.7)]
    table = numbers.integers(-2, 5, 8, dtype=np.int32)
    forward = output.compile_to_callable([*inputs, pipeline.table], "host")

    def loss(point):
        result = np.empty_like(weights)
        forward(*point, table, result)
        return (result * weights).sum()

    gradients = [np.zeros(np.shape(value)) for value in values]
    found = [(func, array) for func, array in zip(map(derivative, inputs), gradients, strict=True) if func.defined()]
    if found:
        backward = sv.Pipeline([func for func, _ in found]).compile_to_callable([*inputs, pipeline.table], "host")
        backward(*values, table, *(array for _, array in found))
    for i, gradient in enumerate(gradients):
        direction, step = numbers.normal(size=gradient.shape), 1e-7
        ends = [loss([*values[:i], values[i] + sign * step * direction, *values[i + 1 :]]) for sign in (1, -1)]
        assert (gradient * direction).sum() == pytest.approx((ends[0] - ends[1]) / (2 * step), rel=1e-4, abs=1e-4)


def test_the_components_of_a_vector_share_one_sum():
    generator = np.random.default_rng(1)
    vectors, weights = generator.normal(size=(5, 3)), generator.normal(size=(4, 5))
    source, out = sv.Buffer(vectors), sv.Func("out")
    column, row = sv.vars("column row")
    out[column, row] = source[0, column] * source[1, column] * row
    derivative = sv.propagate_adjoints(out, sv.Buffer(weights))
    assert [func.outputs() for func in derivative.funcs() if func.has_update_definition()] == [2]
    wanted = vectors[:, [1, 0, 2]] * [1, 1, 0] * (np.arange(4) @ weights)[:, None]
    np.testing.assert_allclose(derivative(source).realize([3, 5]), wanted)
