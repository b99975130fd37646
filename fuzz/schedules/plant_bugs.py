"""Checks the schedule fuzzer: plants one bug at a time in a copy of the compiler, which the fuzzer must catch."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]


class Bug(NamedTuple):
    file: str
    right: str
    wrong: str
    description: str


BUGS = {
    "bounds": Bug(
        "src/lower/nest/regions.cpp",
        "Interval{r.min, r.min + r.extent - 1}",
        "Interval{r.min, max(r.min + r.extent - 2, r.min)}",
        "A producer's region leaves out the last step of a reduction.",
    ),
    "shared": Bug(
        "src/gpu/layout/pack_shared.cpp",
        "first <= other.last && other.first <= last",
        "first < other.last && other.first < last",
        "Allocations share bytes although one is read while the other is first written.",
    ),
    "waits": Bug(
        "src/codegen/kernel/kernel_instructions.cpp",
        "builder_.getInt32(wait.pending)",
        "builder_.getInt32(wait.pending > 0 ? wait.pending + 1 : 0)",
        "A ring's wait leaves one group too many in flight.",
    ),
    "barriers": Bug(
        "src/gpu/sync/elide_barriers.cpp",
        "timeline.are_private(collision.earlier.effect, collision.effect)",
        "(!timeline.effects()[collision.earlier.effect].is.writes || "
        "timeline.are_private(collision.earlier.effect, collision.effect))",
        "A barrier between a read and a later write is removed.",
    ),
    "constants": Bug(
        "src/gpu/constants/pack_constants.cpp",
        "place.slot = group.slot;",
        "place.slot = group.slot > 0 ? group.slot / 2 * 2 : group.slot;",
        "Every second table gets the slot of the one before it.",
    ),
}


def build(tree: Path) -> None:
    subprocess.run([tree / "dev", "build", "fuzz_schedules"], check=True, stdout=subprocess.DEVNULL)


def first_failure(tree: Path, *options: str) -> str:
    command = [str(tree / "build/bin/fuzz_schedules"), *options]
    report = subprocess.run(command, check=False, capture_output=True, text=True).stdout
    failure = re.search(r"^# FAILED: .*?\n\n", report, re.DOTALL | re.MULTILINE)
    return failure[0] if failure else ""


def is_caught(bug: Bug, tree: Path, scripts: int) -> bool:
    source = tree / bug.file
    original = source.read_text()
    if original.count(bug.right) != 1:
        sys.exit(f"{bug.file} no longer has `{bug.right}` once. Update {Path(__file__).name}.")
    source.write_text(original.replace(bug.right, bug.wrong))
    build(tree)
    failure = first_failure(tree, "--only", "gpu", "--scripts", str(scripts))
    print(failure or f"Not caught in {scripts} scripts.", flush=True)

    source.write_text(original)
    build(tree)
    script = tree / "failure.txt"
    script.write_text(failure)
    if failure and first_failure(tree, "--no-shrink", "--replay", str(script)):
        sys.exit("That script fails without the planted bug too. Fix its cause first.")
    return bool(failure)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz planted", description=__doc__)
    parser.add_argument("--scripts", type=int, default=2000, help="how many scripts may run for each bug")
    parser.add_argument("bugs", nargs="*", help=f"some of {', '.join(BUGS)} (default: all)")
    arguments = parser.parse_args()
    if unknown := set(arguments.bugs) - set(BUGS):
        parser.error(f"no bug is called {', '.join(unknown)}")
    os.environ.pop("SYLVITE_BUILD_DIR", None)
    missed = []
    with tempfile.TemporaryDirectory() as folder:
        tree = Path(folder) / "sylvite"
        shutil.copytree(ROOT, tree, ignore=shutil.ignore_patterns("build", "build-*", ".*"))
        for name in arguments.bugs or BUGS:
            print(f"== {name}: {BUGS[name].description}", flush=True)
            if not is_caught(BUGS[name], tree, arguments.scripts):
                missed.append(name)
    print(f"Missed: {', '.join(missed)}" if missed else "Every bug was caught.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
