"""Keeps the package in step with the C++ headers and the documentation."""

import ast
import enum
import re
import subprocess
import sys
from pathlib import Path

import pytest
from pipelines import ROOT

import sylvite as sv

# C++ names that Python spells otherwise, or has no use for.
RENAMED = {"in": "in_", "async": "async_", "lambda": "lambda_func", "None": "None_"}
ONLY_IN_CPP = {"hexagon", "jit_handlers", "get_jit_externs", "no_profiling", "lock"}
ONLY_IN_CPP |= {"func_name", "var_name", "get_stage_index"}  # Other names for func, var and stage_index.


def header(name):
    return re.sub(r"//.*", "", (ROOT / "include/sylvite" / name).read_text())


def missing(names, scope):
    assert names
    return {name for name in set(names) - ONLY_IN_CPP if not hasattr(scope, RENAMED.get(name, name))}


@pytest.mark.parametrize(
    ("file", "name", "scope"),
    [
        ("stage.h", "LoopDirectives", sv.Stage),
        ("stage.h", "LoopDirectives", sv.Func),
        ("stage.h", "Stage", sv.Stage),
        ("stage.h", "LoopLevel", sv.LoopLevel),
        ("func.h", "Func", sv.Func),
        ("pipeline.h", "Pipeline", sv.Pipeline),
        ("param.h", "ParamBase", sv.Param),
        ("param.h", "Dimension", sv.Dimension),
        ("param.h", "OutputImageParam", sv.OutputImageParam),
        ("param.h", "ImageParam", sv.ImageParam),
        ("derivative.h", "Derivative", sv.Derivative),
        ("linker.h", "Linker", sv.Linker),
        ("compiled_module.h", "CompiledModule", sv.CompiledModule),
    ],
)
def test_every_public_method_is_bound(file, name, scope):
    public = re.search(rf"^class {name} .*?^public:(.*?)^(private|protected):", header(file), re.M | re.S)[1]
    assert not missing(re.findall(r"^  (?!operator|explicit)\w[^(=\n]*[ &*](?!operator)(\w+)\(", public, re.M), scope)


@pytest.mark.parametrize(
    "file", ["operators", "math_functions", "fixed_point", "effects", "inline_reductions", "concise_casts", "cache"]
)
def test_every_function_is_bound(file):
    assert not missing(re.findall(r"^(?:inline )?[\w:]+ (?!operator|checked_)(\w+)\(", header(f"{file}.h"), re.M), sv)


@pytest.mark.parametrize(("file", "prefix"), [("schedule.h", ""), ("placement.h", ""), ("target.h", "Target")])
def test_every_enumerator_is_bound(file, prefix):
    for name, body in re.findall(r"enum (?:class )?(?!Processor)(\w+) \{(.*?)\}", header(file), re.S):
        assert not missing(re.findall(r"\w+", body), getattr(sv, prefix + name))


def public_members():
    for name, member in vars(sv).items():
        if not name.startswith("_") and callable(member):
            yield name, member
            if isinstance(member, type) and not issubclass(member, enum.Enum | Exception | sv.Generator):
                yield from ((f"{name}.{key}", getattr(member, key)) for key in vars(member) if not key.startswith("_"))


def test_everything_has_a_docstring():
    def prose(name, member):
        return re.sub(rf"^{name.rpartition('.')[2]}\(.*", "", member.__doc__ or "", flags=re.M).strip()

    assert not [name for name, member in public_members() if not prose(name, member)]


def test_the_stubs_are_whole_and_name_only_python_types():
    package = Path(sv.__file__).parent
    assert (package / "py.typed").exists()
    stub = (package / "_core.pyi").read_text()
    assert "::" not in stub
    assert "(*args, **kwargs)" not in stub
    declared = {node.name for node in ast.walk(ast.parse(stub)) if isinstance(node, ast.FunctionDef)}
    assert {name for name in vars(sv.Func) if not name.startswith("_")} - ONLY_IN_CPP <= declared


def test_the_self_check(monkeypatch):
    def run():
        return subprocess.run([sys.executable, "-m", "sylvite"], capture_output=True, text=True, timeout=300)

    monkeypatch.delenv("SYLVITE_DEVICE", raising=False)
    result = run()
    assert (result.returncode, result.stdout.count("is right")) == (0, 2), result
    assert re.search(r"^Driver: .+\n(GPU: .+\n)+Cache: +off$", result.stdout, re.M)
    monkeypatch.setenv("SYLVITE_DEVICE", "gpu")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = run()
    assert result.returncode == 1
    assert "on the GPU FAILED: This needs a GPU" in result.stdout


def test_the_readmes_matmul(tmp_path):
    (code,) = re.findall(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
    assert "assert" in code
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, timeout=300)
