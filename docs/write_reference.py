"""Writes the API reference into a folder: cpp.md from the public headers, and python.md from the package's docstrings.

The headers are read by their layout, which clang-format keeps regular.
"""

import argparse
import ast
import enum
import inspect
import re
import textwrap
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sylvite

ROOT = Path(__file__).resolve().parents[1]
HEADERS = ROOT / "include/sylvite"

# Comments and literals come first, so that the braces inside them do not count.
TOKEN = re.compile(r"""//.*|/\*(?s:.*?)\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'|\w+|\s+|.""")
TYPE = re.compile(r"^(?:typedef )?(?:class|struct|enum(?: class)?) (\w+)[^;\n]*\{$", re.M)


def is_comment(token: str) -> bool:
    return token.startswith(("//", "/*"))


def without_bodies(source: str) -> str:
    """Ends each function at its signature."""
    kept, declaration = "", ""
    tokens = iter(TOKEN.findall(source))
    for token in tokens:
        is_outside_parentheses = declaration.count("(") == declaration.count(")")
        is_function = re.search(r"\)[\w\s&]*$|\) ->|\)[\w\s]*\s(requires|:)\W", declaration)
        if token == "{" and is_outside_parentheses and is_function:
            depth = 1
            while depth > 0:
                depth += {"{": 1, "}": -1}.get(next(tokens), 0)
            initializers = re.search(r"(?<=[\w)>])\s+: \w.*", declaration, re.S)
            kept = kept.removesuffix(initializers[0] if initializers else "").rstrip() + ";"
            declaration = ""
        else:
            kept += token
            if token in ";{}" and is_outside_parentheses:
                declaration = ""
            elif not is_comment(token):
                declaration += token
    return kept


def public_part(source: str) -> str:
    for hidden in (
        r"^#ifdef __cplusplus\n(extern \"C\" \{|\}.*)\n#endif\n",
        r"^namespace ir \{\n.*\n\}\n",
        r"^namespace (?:sylvite::)?(ir|detail) \{\n(?s:.*?)^\} // namespace (?:sylvite::)?\1\n",
        r"^ *// NOLINT.*\n",
        r"^#ifdef __cplusplus\n#include.*\n(?s:.*?)^#endif\n",
        r"^(#include|#pragma|namespace sylvite \{|\} // namespace sylvite$).*\n",
        r"^ *(//.*\n *)*friend (class|struct) .*\n",
        r"^( *)(private|protected):\n(?s:.*?)(?=^\1(public:|#endif|\};))",
        r"^(?:(?://|template|  requires).*\n)*(class|struct) \w+;\n",
    ):
        source = re.sub(hidden, "", source, flags=re.M)
    # A macro keeps its name and parameters.
    source = re.sub(r"^(#define \w+(?:\(.*?\))?).*\\\n(?:.*\\\n)*.*", r"\1 ...", source, flags=re.M)
    parts = re.split(r"^(#.*)", source, flags=re.M)
    marked = "".join(f"//@{part}" if i % 2 else part for i, part in enumerate(parts))
    source = without_bodies(marked).replace("//@", "")
    return re.sub(r"\n{3,}|\n\n(?=\};)", lambda gap: gap[0][: min(len(gap[0]) - 1, 2)], source).strip()


def fenced(language: str, code: str) -> str:
    return f"```{language}\n{code.strip()}\n```"


def describe_header(path: Path) -> Iterator[str]:
    comment, _, rest = path.read_text().partition("#pragma once")
    code = public_part(rest)
    if not code:
        return
    yield f"## `{path.relative_to(HEADERS.parent)}`"
    yield re.sub(r"^(//|/\*| \*) ?| \*/$", "", comment, flags=re.M).strip()
    # Each type that has a paragraph to itself gets a heading, and what lies between those is listed as it comes.
    loose: list[str] = []
    is_after_type = False
    for paragraph in re.split(r"\n\n(?=[^ \n])(?!public:)", code):
        name = TYPE.search(paragraph)
        if name is None:
            loose.append(paragraph)
            continue
        yield from describe_loose(loose, is_after_type)
        yield f"### `{name[1]}`"
        yield fenced("c++", paragraph)
        loose, is_after_type = [], True
    yield from describe_loose(loose, is_after_type)


def describe_loose(paragraphs: list[str], needs_heading: bool) -> Iterator[str]:
    if paragraphs:
        if needs_heading:
            yield "### Other declarations"
        yield fenced("c++", "\n\n".join(paragraphs))


def cpp_reference() -> Iterator[str]:
    yield "# The C++ API"
    yield "All is in the namespace `sylvite`, but for the C interface. `<sylvite/sylvite.h>` has the whole language."
    for path in sorted(HEADERS.rglob("*.h")):
        if path.parent.name != "compat":
            yield from describe_header(path)


def describe(title: str, member: Any) -> Iterator[str]:
    """A function, a property or a constructor. nanobind starts a docstring with the signatures."""
    name = title.rpartition(".")[2]
    text = inspect.getdoc(member) or ""
    signature = rf"^(?:\d+\. ``)?({re.escape(name)}\(.*?)(?:``)?$"
    signatures = re.findall(signature, text, re.M)
    if inspect.isfunction(member):
        signatures = signatures or [f"{name}{inspect.signature(member)}"]
    paragraphs = re.sub(rf"{signature}|^Overloaded function\.$", "", text, flags=re.M).split("\n\n")
    yield f"### `{title}`"
    if signatures:
        yield fenced(
            "python",
            re.sub(r"(sylvite\.(_\w+|typing)|collections\.abc|typing)\.", "", "\n".join(dict.fromkeys(signatures))),
        )
    yield from dict.fromkeys(filter(None, map(str.strip, paragraphs)))


def describe_class(name: str, kind: type) -> Iterator[str]:
    yield f"## `{name}`"
    if bases := [f"`{base.__name__}`" for base in kind.__bases__ if getattr(sylvite, base.__name__, None) is base]:
        yield f"A kind of {' and '.join(bases)}."
    yield inspect.getdoc(kind) or ""
    if issubclass(kind, enum.Enum):
        yield textwrap.fill(", ".join(f"`{member}`" for member in kind.__members__), 120)
        return
    for key in sorted(vars(kind)):
        member = getattr(kind, key, None)
        is_special = key in ("__init__", "__call__") and not isinstance(member, types.WrapperDescriptorType)
        if is_special or not key.startswith("_"):
            yield from describe(f"{name}.{key}", member)


def describe_torch() -> Iterator[str]:
    """From its source, so that this needs no PyTorch."""
    yield "## `sylvite.torch`"
    for node in ast.parse(Path(sylvite.__file__).with_name("torch.py").read_text()).body:
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
            yield f"### `{node.name}`"
            yield fenced("python", f"{node.name}({ast.unparse(node.args)})")
            yield ast.get_docstring(node) or ""


def python_reference() -> Iterator[str]:
    members = {name: value for name, value in sorted(vars(sylvite).items()) if not name.startswith("_")}
    yield "# The Python API"
    yield inspect.getdoc(sylvite) or ""
    yield "## Functions"
    for name, member in members.items():
        if callable(member) and not isinstance(member, type):
            yield from describe(name, member)
    for name, member in members.items():
        if isinstance(member, type) and member.__name__ == name:
            yield from describe_class(name, member)
    yield from describe_torch()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, paragraphs in (("cpp.md", cpp_reference()), ("python.md", python_reference())):
        (folder / name).write_text("\n\n".join(filter(None, paragraphs)) + "\n")
        print(f"Wrote {folder / name}")


if __name__ == "__main__":
    main()
