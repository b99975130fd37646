"""Reads the pages of the manual, and runs their Python examples."""

import re
import subprocess
import sys
from typing import NamedTuple

from pipelines import ROOT

PAGES = ["README.md", "CHANGELOG.md", *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/**/*.md"))]
FENCED = r"^ *```(?P<language>\S*)\n(?P<code>(?s:.*?))^ *```$"
HEADING = r"^#+ (?P<heading>.*)"


class Block(NamedTuple):
    anchor: str
    line: int
    code: str


def read(page):
    return (ROOT / page).read_text()


def prose(page):
    return re.sub(FENCED, "", read(page), flags=re.M)


def anchor_of(heading):
    """As GitHub makes it."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def blocks(page, language):
    text, anchor, found = read(page), "", []
    for match in re.finditer(f"{FENCED}|{HEADING}", text, re.M):
        if match["heading"]:
            anchor = anchor_of(match["heading"])
        elif match["language"] == language:
            found.append(Block(anchor, text.count("\n", 0, match.start("code")) + 1, match["code"]))
    return found


def python_program(page):
    """The page's blocks, each at its own line, so that a traceback has the page's numbers."""
    program = ""
    for block in blocks(page, "python"):
        program += "\n" * (block.line - 1 - program.count("\n")) + block.code
    return program


def python_pages(with_torch):
    return [page for page in PAGES if (code := python_program(page)) and ("import torch" in code) == with_torch]


def run(command, folder):
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def check_python_examples(page, folder):
    assert "assert" in python_program(page)
    (folder / "example.py").write_text(python_program(page))
    printed = run([sys.executable, "example.py"], folder).stdout
    for block in blocks(page, "printed"):
        assert block.code in re.sub(r"^ +", "", printed, flags=re.M)
