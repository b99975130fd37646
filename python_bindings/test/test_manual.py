"""Runs the manual's examples, and follows its links."""

import os
import re
import shutil
import sys
from pathlib import Path

import manual
import numpy as np
import pytest
from checks import link_arguments
from pipelines import ROOT

import sylvite as sv

# These pages are whole programs. CTest builds the tutorial.
CPP_PROGRAMS = {"README.md", "docs/tutorials/first-pipeline.md"}


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", manual.prose(page)))
    for path, _, anchor in (target.partition("#") for target in targets if "://" not in target):
        yield (((ROOT / page).parent / path) if path else ROOT / page).resolve(), anchor


@pytest.mark.parametrize("page", manual.PAGES)
def test_links_resolve(page):
    for path, anchor in links(page):
        assert path.exists()
        if anchor:
            assert anchor in map(manual.anchor_of, re.findall(manual.HEADING, manual.prose(path), re.M)), path


def test_the_readme_lists_every_page():
    assert {(ROOT / page).resolve() for page in manual.PAGES[1:]} <= {path for path, _ in links("README.md")}


@pytest.mark.parametrize("page", manual.python_pages(with_torch=False))
def test_python_examples(page, tmp_path):
    manual.check_python_examples(page, tmp_path)


def run_cpp(source, folder):
    """Builds it against the libraries that the package has loaded, and runs it on the simulator."""
    compiler = shutil.which(os.environ.get("CXX", "c++")) or shutil.which("clang++-22")
    if compiler is None:
        pytest.skip("This test needs a C++ compiler.")
    (folder / "example.cpp").write_text(source)
    flags = ["-std=c++20", f"-I{ROOT / 'include'}", "-rdynamic"]
    linked = link_arguments("libsylvite", "libsylvite_runtime", "libsylvite_sim")
    manual.run([compiler, "example.cpp", *flags, *linked, "-o", "example"], folder)
    manual.run(["env", "SYLVITE_DEVICE=sim", "./example"], folder)


def test_the_readmes_cpp_program(tmp_path):
    run_cpp("".join(block.code for block in manual.blocks("README.md", "cpp")), tmp_path)


def test_cpp_examples(tmp_path):
    unused = {(page, block) for page in set(manual.PAGES) - CPP_PROGRAMS for block in manual.blocks(page, "cpp")}

    def paste(match):
        page = f"docs/{match['page']}.md"
        blocks = [block for block in manual.blocks(page, "cpp") if block.anchor == match["anchor"]]
        chosen = blocks[int(match["nth"]) - 1 :][:1] if match["nth"] else blocks
        assert chosen, f"There is no block for {match[0]}"
        unused.difference_update((page, block) for block in chosen)
        after = match.string.count("\n", 0, match.end()) + 2
        pasted = "".join(f'#line {block.line} "{page}"\n{block.code}' for block in chosen)
        return f'{pasted}#line {after} "{frame.name}"'

    frame = Path(__file__).with_name("manual_examples.cpp.in")
    source = re.sub(r"^ *@(?P<page>\S+)#(?P<anchor>\S+)(?: (?P<nth>\d+))?$", paste, frame.read_text(), flags=re.M)
    assert not unused, f"Name these blocks in {frame.name}."
    run_cpp(source, tmp_path)


def test_the_schedule_file():
    x, y = sv.vars("x y")
    image = sv.ImageParam(sv.Float(32), 2, "image")
    across, out = sv.funcs("across out")
    across[x, y] = image[x, y] + image[x + 1, y]
    out[x, y] = across[x, y] + across[x, y + 1]
    (block,) = manual.blocks("docs/reference/schedule-files.md", "schedule")
    out.apply(sv.Schedule.from_text(block.code))
    image.set(np.ones((9, 201), np.float32))
    assert (np.asarray(out.realize([200, 8], "host-cuda")) == 4).all()


def test_the_common_errors():
    x, xi = sv.vars("x xi")
    r = sv.RDom([(0, 8)])
    image = sv.ImageParam(sv.Float(32), 1, "image")
    floats = np.ones(8, np.float32)

    def func(value):
        return sv.lambda_func(x, value)

    def call(f, array):
        f.compile_to_callable([image], "host")(array, np.empty(8, np.float32))

    def change_type():
        func(0)[x] = image[x]

    def race():
        f = func(0)
        f[0] += r
        f.update().parallel(r)

    def read_another_register():
        f = func(image[x])
        g = func(f[x] + f[x + 1]).gpu_tile(x, xi, 32)
        f.compute_at(g, x).store_in(sv.MemoryType.Register).gpu_threads(x)
        g.compile_to_ptx("host-cuda")

    mistakes = [
        lambda: func(x).gpu_tile(x, xi, 32).realize([8], "host"),
        lambda: call(func(image[x + 1]), floats),
        lambda: call(func(image[sv.i32(image[x])]), floats),
        change_type,
        lambda: call(func(image[x]), np.ones(8)),
        lambda: call(func(image[x]), np.ones(16, np.float32)[::2]),
        lambda: func(image[x]).compile_to_callable([], "host"),
        lambda: func(x).unroll(x).realize([8], "host"),
        race,
        read_another_register,
        lambda: max(x, 0),
        lambda: sv.jit(lambda a: func(a[x]))(floats),
    ]
    # The first is for a machine with no GPU, which test_package.py covers.
    _, *quoted = re.findall(r"^\| `([a-zA-Z][^`]* [^`]*)` \|", manual.read("docs/reference/errors.md"), re.M)
    for text, mistake in zip(quoted, mistakes, strict=True):
        with pytest.raises(Exception, match=re.escape(text)):
            mistake()


def test_the_api_reference(tmp_path):
    manual.run([sys.executable, ROOT / "docs/write_reference.py", tmp_path], tmp_path)
    cpp, python = (tmp_path / "cpp.md").read_text(), (tmp_path / "python.md").read_text()
    for text in ("### `Func`", "Stage &online(const RVar &step);", "Expr sigmoid(", "sylvite_last_error(", "///"):
        assert text in cpp
    assert not re.search(r"^ *(private:|#include|return )|ir::Access", cpp, re.M)
    for text in ("## `Func`", "### `Stage.online`", "### `jit`", "### `custom_op`", "SplitFloat32"):
        assert text in python
