"""Copies the licence of everything that the portable build links in to one folder. Run by the build's own Python."""

import json
import shutil
import sys
from importlib.metadata import distribution
from pathlib import Path

PREFIX = Path(sys.prefix)

INTRODUCTION = """\
Sylvite's libraries contain the software below. Each folder here holds the terms of one part. None of them is a
licence for Sylvite itself.

This software is based in part on the work of the Independent JPEG Group.
"""

PROPRIETARY = """\
Not open source: libsylvite.so also contains libdevice, NVIDIA's library of GPU math functions. NVIDIA's own terms
cover it, and say how it may be passed on. No open-source licence applies to it.
"""


def conda_package(name: str) -> tuple[str, list[Path]]:
    """The version and the licence files of an installed package."""
    (path,) = (PREFIX / "conda-meta").glob(f"{name}-[0-9]*.json")
    record = json.loads(path.read_text())
    folder = Path(record["extracted_package_dir"]) / "info/licenses"
    return record["version"], [file for file in sorted(folder.rglob("*")) if file.is_file()]


def wheel(name: str) -> tuple[str, list[Path]]:
    """The version and the licence files of an installed wheel."""
    found = distribution(name)
    return found.version, [Path(file.locate()) for file in found.files or [] if "licenses" in file.parts]


def copy(root: Path, folder: str, version: str, files: list[Path]) -> str:
    """Returns the part's line of the list."""
    if not files:
        sys.exit(f"No licence was found for {folder}.")
    (root / folder).mkdir(parents=True)
    for file in files:
        shutil.copyfile(file, root / folder / file.name)
    return f"  {folder} ({version})\n"


def main(root: Path) -> None:
    shutil.rmtree(root, ignore_errors=True)
    # robin-map is part of nanobind, and has its licence only at the top of its headers.
    robin_map = Path(str(distribution("nanobind").locate_file("nanobind/ext/robin_map/include/tsl/robin_map.h")))
    parts = {
        "llvm": conda_package("llvmdev"),
        "zlib": conda_package("zlib"),
        "zstd": conda_package("zstd-static"),
        "libpng": conda_package("libpng"),
        "libjpeg-turbo": conda_package("libjpeg-turbo"),
        "gcc-runtime": (conda_package("gxx_impl_linux-64")[0], sorted(PREFIX.glob("share/licenses/libstdc++/*"))),
        "nanobind": wheel("nanobind"),
        "dlpack": wheel("apache-tvm-ffi"),
    }
    listing = "".join(copy(root, f"open-source/{name}", *part) for name, part in parts.items())
    (root / "open-source/nanobind/LICENSE.robin-map").write_text(robin_map.read_text().partition("*/")[0] + "*/\n")
    libdevice = copy(root, "nvidia-libdevice", *wheel("nvidia-nvvm"))
    (root / "README.txt").write_text("\n".join([INTRODUCTION, listing, PROPRIETARY, libdevice]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
