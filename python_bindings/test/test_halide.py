"""A program that was written for Halide changes only its import."""

import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import sylvite as hl

x, y = hl.Var("x"), hl.Var("y")


def values_of(value: Any, count: int) -> np.ndarray:
    f = hl.Func()
    f[x] = value
    return np.asarray(f.realize([count]))


def test_keywords_have_halides_names() -> None:
    padded = hl.BoundaryConditions.constant_exterior(f=hl.Buffer(np.arange(3, dtype=np.int32)), exterior=9)
    assert values_of(padded[x - 1], 5).tolist() == [9, 0, 1, 2, 9]


def test_a_buffer_may_keep_numpys_axes() -> None:
    array = np.arange(6, dtype=np.int32).reshape(2, 3)
    kept = hl.Buffer(array, "kept", reverse_axes=False)
    assert (kept.width(), kept[1, 2], kept.reverse_axes()[2, 1]) == (2, 5, 5)
    assert np.shares_memory(kept.numpy_view(reverse_axes=False), array)
    assert [row.tolist() for row in hl.Buffer(array)] == array.tolist()
    seen: list[list[int]] = []
    hl.Buffer(array[:, :1]).for_each_element(seen.append)
    assert seen == [[0, 0], [0, 1]]


def test_classes_have_halides_members() -> None:
    assert not any(empty.defined() for empty in (hl.ImageParam(), hl.RDom(), hl.Pipeline()))
    assert hl.Type().is_handle()
    assert (hl.Int(8).is_max(127), hl.Int(8).is_min(-127), hl.Handle().same_handle_type(hl.Handle())) == (1, 0, 1)
    assert hl.target_feature_for_device_api(hl.DeviceAPI.CUDA) == hl.TargetFeature.CUDA
    assert getattr(hl.TargetProcessorTune, "TuneK8") == hl.TargetProcessorTune.K8  # noqa: B009
    assert (hl.Expr(2**40).type(), hl.Expr(2**63).type()) == (hl.Int(64), hl.UInt(64))
    with pytest.raises(KeyError):
        hl.RDom([(0, 2)])[1]
    f = hl.Func()
    f[x] = x > 0
    assert f[x].types() == [hl.Bool()]
    assert values_of(f[x].logical_not(), 2).tolist() == [True, False]


def test_a_first_definition_may_read_itself() -> None:
    f = hl.Func()
    f[x] = f[x] + x
    assert np.asarray(f.realize([3])).tolist() == [0, 1, 2]


def test_derivatives_are_subscripted() -> None:
    weights, loss = hl.Buffer(np.array([1, 2], np.float32), "weights"), hl.Func()
    r = hl.RDom([(0, 2)])
    loss[()] = hl.sum(weights[r.x] * weights[r.x])
    adjoints: Any = hl.propagate_adjoints(loss)
    assert np.asarray(adjoints[weights].realize([2])).tolist() == [2, 4]


def test_lerp_rounds_once() -> None:
    weights = np.random.default_rng(0).integers(0, 2**32, 1000, dtype=np.uint32)
    mixed = values_of(hl.lerp(hl.u16(0), hl.u16(65535), hl.Buffer(weights)[x]), 1000)
    assert (mixed == np.floor(weights / (2**32 - 1) * 65535 + 0.5)).all()
    halves = np.arange(1, 1001, dtype=np.float16)
    mixed = values_of(hl.lerp(hl.Buffer(halves)[x], hl.f16(3.0), hl.f16(0.1875)), 1000)
    assert (mixed == (halves.astype(float) * 0.8125 + 3 * 0.1875).astype(np.float16)).all()


def test_a_saturating_cast_keeps_infinities() -> None:
    cast = values_of(hl.saturating_cast(hl.Float(32), hl.Buffer(np.array([np.inf, -np.inf, 1e300]))[x]), 3)
    assert cast.tolist() == [np.inf, -np.inf, np.finfo(np.float32).max]


@pytest.mark.parametrize("kind", ["saturating sum", "maximum that keeps a NaN"])
def test_rfactor_knows(kind: str) -> None:
    is_sum = kind == "saturating sum"
    data = np.full((4, 4), 20, np.uint8 if is_sum else np.float32)
    data[2, 1] = 20 if is_sum else np.nan
    f, r = hl.Func(), hl.RDom([(0, 4), (0, 4)])
    f[()] = hl.cast(hl.Buffer(data).type(), 0)
    old, new = hl.Expr(f[()]), hl.Buffer(data)[r.x, r.y]
    f[()] = hl.u8(hl.min(hl.u16(old) + new, 255)) if is_sum else hl.select(hl.is_nan(old) | (old > new), old, new)
    f.update().rfactor(r.y, y).compute_root().update().parallel(y)
    np.testing.assert_equal(np.asarray(f.realize()), 255 if is_sum else np.nan)


def test_debug_to_file_writes_what_numpy_reads(tmp_path: Path) -> None:
    f = hl.Func("f")
    f[x, y] = hl.i16(x + 10 * y)
    f.compute_root().debug_to_file(tmp_path / "f.npy")
    values_of(f[x, 0] + f[x, 1], 3)
    assert np.load(tmp_path / "f.npy").tolist() == [[0, 1, 2], [10, 11, 12]]
    f.debug_to_file(tmp_path / "missing" / "f.tiff")
    with pytest.raises(hl.HalideError, match="cannot be written"):
        values_of(f[x, 0], 3)


SCRIPT = """
import sylvite as hl

@hl.alias(tripled={"gain": 3})
@hl.generator("scaled")
class Scaled:
    gain = hl.GeneratorParam(2)
    source = hl.InputBuffer(None, 1)
    result = hl.OutputBuffer(None, None)

    def generate(self):
        self.result[hl._] = self.source[hl._] * self.gain

if __name__ == "__main__":
    hl.main()
"""


def test_generators_are_called_aliased_and_run_as_scripts(tmp_path: Path) -> None:
    script: dict[str, Any] = {"__name__": "scaled"}
    exec(SCRIPT, script)
    data, result = np.arange(3, dtype=np.int16), np.zeros(3, np.int16)
    with hl.GeneratorContext(hl.get_host_target()) as context:
        assert np.asarray(script["Scaled"].call(data).realize([3])).tolist() == [0, 2, 4]
        hl.create_callable_from_generator(context, "tripled", {"source.type": "int16"})(data, result)
    assert result.tolist() == [0, 3, 6]
    flags = ["-g", "tripled", "-o", str(tmp_path), "target=host", "source.type=float32"]
    subprocess.run([sys.executable, "-c", SCRIPT, *flags], check=True, timeout=300)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["tripled.a", "tripled.h"]
