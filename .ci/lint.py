"""Runs the formatters and linters, with warnings as errors. `./dev lint` installs them and calls this.

clang-tidy takes seconds a file, so a pass is remembered under a hash of all that could change it: the file, the
project headers that it includes, its compile command, the configuration and the tool's version.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
INCLUDE_FOLDERS = [ROOT / folder for folder in ("include", "include/sylvite/compat", "src", "test", "apps", "fuzz")]
INCLUDE_FOLDERS.append(ROOT / "python_bindings/src")
PACKAGE = Path("python_bindings/sylvite")
INCLUDE_LINE = re.compile(rb'^\s*#\s*include\s*[<"]([^>"]+)[>"]', re.MULTILINE)
TYPE_OR_NAMESPACE = re.compile(r"^namespace ([\w:]+) \{|^(?:struct|class) (\w+)(?: final)? [{:]", re.MULTILINE)
CLANG_TIDY = "clang-tidy-22"


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def project_files() -> list[Path]:
    names = output_of("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")
    return [Path(name) for name in sorted(set(names)) if Path(name).is_file()]


def is_shell_script(path: Path) -> bool:
    with path.open("rb") as file:
        return re.match(rb"#!.*\b(ba)?sh\b", file.readline(100)) is not None


def check(command: list[str], files: list[Path]) -> bool:
    if not files:
        return True
    passed = subprocess.run([*command, *map(str, files)], check=False).returncode == 0
    print(f"{command[0]}: {'ok' if passed else 'FAILED'} ({len(files)} files)", flush=True)
    return passed


def check_type_names(headers: list[Path]) -> bool:
    """Two types of one name compile, and then the linker gives one of them the other's inline functions.

    A type is taken to be in the last namespace that its header opened, which does not hold for the public headers.
    """
    places: dict[tuple[str, str], list[str]] = {}
    for header in headers:
        namespace = ""
        for opened, name in TYPE_OR_NAMESPACE.findall(header.read_text(encoding="utf-8")):
            namespace = opened or namespace
            if name:
                places.setdefault((namespace, name), []).append(str(header))
    clashes = {key: found for key, found in places.items() if len(set(found)) > 1}
    for (namespace, name), found in clashes.items():
        print(f"{namespace}::{name} is defined in {' and '.join(found)}. Rename one.")
    return not clashes


@functools.cache
def direct_includes(path: Path) -> list[Path]:
    """Ignores #if and the search order, so it may list too many headers but never too few."""
    names = [name.decode() for name in INCLUDE_LINE.findall(path.read_bytes())]
    candidates = [folder / name for name in names for folder in (path.parent, *INCLUDE_FOLDERS)]
    return [candidate.resolve() for candidate in candidates if candidate.is_file()]


def with_includes(source: Path) -> set[Path]:
    found = {source}
    pending = [source]
    while pending:
        new = set(direct_includes(pending.pop())) - found
        found |= new
        pending.extend(new)
    return found


def configurations(source: Path) -> list[Path]:
    """The nearest first."""
    files = [folder / ".clang-tidy" for folder in source.parents if folder.is_relative_to(ROOT)]
    return [file for file in files if file.exists()]


class Tidy:
    def __init__(self, build: Path, cache: Path) -> None:
        self.build = build
        self.cache = cache
        cache.mkdir(parents=True, exist_ok=True)
        entries = json.loads((build / "compile_commands.json").read_text())
        self.commands = {Path(entry["file"]).resolve(): entry["command"] for entry in entries}
        self.version = re.findall(r"version \S+", output_of(CLANG_TIDY, "--version"))

    def stamp(self, unit: Path, source: Path) -> Path:
        """The file whose existence records that `unit`, as it is now, has passed."""
        command = self.commands[unit].replace(str(ROOT), "")
        digest = hashlib.sha256(f"{self.version}\0{command}".encode())
        for file in sorted(with_includes(unit)) + configurations(source):
            digest.update(f"\0{os.path.relpath(file, ROOT)}\0".encode() + file.read_bytes())
        return self.cache / digest.hexdigest()

    def check_unit(self, unit: Path, source: Path) -> bool:
        stamp = self.stamp(unit, source)
        command = [
            CLANG_TIDY,
            "-p",
            str(self.build),
            f"--config-file={configurations(source)[0]}",
            "--quiet",
            str(unit),
        ]
        result = subprocess.run(command, check=False, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        if result.returncode != 0:
            print(result.stdout, end="", flush=True)
            return False
        stamp.touch()
        return True

    def check(self, sources: list[Path]) -> bool:
        """A source that another includes, as in a unity build, is checked as part of that one."""
        unit_of = {source: unit for unit in self.commands if unit.exists() for source in with_includes(unit)}
        sources = [source.resolve() for source in sources]
        # Such as the image codecs, where libpng is missing.
        if unbuilt := [source.relative_to(ROOT) for source in sources if source not in unit_of]:
            print(f"{CLANG_TIDY}: skipping what this build does not compile:", *unbuilt, flush=True)
        units = {unit_of[source]: source for source in sources if source in unit_of}
        changed = {unit: source for unit, source in units.items() if not self.stamp(unit, source).exists()}
        print(f"{CLANG_TIDY}: checking {len(changed)} units; {len(units) - len(changed)} passed before", flush=True)
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            failures = list(pool.map(self.check_unit, changed, changed.values())).count(False)
        print(f"{CLANG_TIDY}: {f'FAILED ({failures} units)' if failures else 'ok'}")
        return failures == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev lint", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="the folder with compile_commands.json")
    parser.add_argument("--cache", type=Path, required=True, help="where passes are remembered")
    parser.add_argument("--python", type=Path, required=True, help="an interpreter that has NumPy, for mypy")
    parser.add_argument("paths", type=Path, nargs="*", help="files or folders to check (default: all)")
    arguments = parser.parse_args()

    files = project_files()
    if arguments.paths:
        chosen = {path: [f for f in files if f.resolve().is_relative_to(path.resolve())] for path in arguments.paths}
        if unknown := [str(path) for path, found in chosen.items() if not found]:
            parser.error(f"no project file matches {', '.join(unknown)}")
        files = sorted({file for found in chosen.values() for file in found})

    sources = [file for file in files if file.suffix in (".c", ".cpp")]
    headers = [file for file in files if file.suffix == ".h"]
    python = [file for file in files if file.suffix in (".py", ".pyi")]
    python_outside_tests = [file for file in python if not {"test", "tests"} & set(file.parts)]
    # The package is checked where the build stages it, beside the stubs of its compiled part.
    staged = arguments.build / "python"
    os.environ["MYPYPATH"] = str(staged)
    typed = [staged / "sylvite" / file.name if file.parent == PACKAGE else file for file in python_outside_tests]
    results = [
        check(["clang-format-22", "--dry-run", "--Werror"], sources + headers),
        check_type_names([header for header in headers if header.parts[0] != "include"]),
        check(["ruff", "format", "--quiet", "--check"], python),
        check(["ruff", "check", "--quiet"], python),
        check(["mypy", "--no-error-summary", f"--python-executable={arguments.python}"], typed),
        check(["shellcheck"], [file for file in files if is_shell_script(file)]),
        Tidy(arguments.build, arguments.cache).check(sources),
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
