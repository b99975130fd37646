#!/usr/bin/env bash
# check_portable.sh TOOLS_FOLDER WHEEL ARCHIVE
# Uses what `./dev wheel` wrote as a newcomer would, outside the checkout and on the oldest system that it is meant for.
set -euo pipefail
source=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
wheel=$(realpath "$2") archive=$(realpath "$3")
readonly tools=$1 wheel_limit_bytes=40000000
readonly old_glibc=$tools/new/x86_64-conda-linux-gnu/sysroot/lib64
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export SYLVITE_DEVICE=sim SYLVITE_CACHE=0

fail() {
  echo "$*" >&2
  exit 1
}

# Runs a program with glibc 2.28 and GCC 7's libraries. Preloading them overrules the run path of conda's Python.
on_old_system() {
  # shellcheck disable=SC2016 # The inner shell expands these, so that only the program gets the preload.
  LD_BIND_NOW=1 sh -c 'LD_PRELOAD="$0/libgcc_s.so.1 $0/libstdc++.so.6" exec "$@"' "$tools/old/lib" \
    "$old_glibc/ld-linux-x86-64.so.2" --inhibit-cache --library-path "$old_glibc:$tools/old/lib" "$@"
}

readme_example() {
  sed -n "/^\`\`\`$1/,/^\`\`\`/{/^\`\`\`/!p}" "$source/README.md"
}

# check_installation FOLDER
check_installation() {
  if grep -rlF -e "$source" -e "$tools" "$1"; then
    fail "Those files name a folder of the build machine."
  fi
  if readelf --dynamic "$1"/lib/*.so.* "$1"/lib/libsylvite_sim.so | grep NEEDED |
    grep -vE '\[(libsylvite[a-z_]*|lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s)|ld-linux-x86-64)\.so'; then
    fail "A bare machine may lack those libraries."
  fi
  [[ -s $1/share/sylvite/notices/nvidia-libdevice/License.txt ]] || fail "$1 lacks its notices."

  local flags
  read -ra flags <<<"$(PKG_CONFIG_PATH=$1/lib/pkgconfig pkg-config --cflags --libs sylvite)"
  g++ example.o "${flags[@]}" -o example
  ./example
}

check_archive() {
  tar -xf "$archive"
  mv sylvite-* moved
  readme_example cpp >example.cpp
  g++ -std=c++20 -Imoved/include -c example.cpp
  check_installation "$work/moved"

  # Exceptions and streams cross between the libraries, under this machine's libstdc++ and under the oldest.
  local flags program=$source/test/package/use_archive.cpp
  read -ra flags <<<"$(PKG_CONFIG_PATH=moved/lib/pkgconfig pkg-config --cflags --libs sylvite sylvite-image-io)"
  "$tools/new/bin/x86_64-conda-linux-gnu-g++" -std=c++20 "$program" "${flags[@]}" -o use_archive \
    -nostdlib++ "$tools/old/lib/libstdc++.so.6" "$tools/link/libstdc++.a" -lm -pthread
  ./use_archive
  on_old_system ./use_archive

  # The static runtime is linked against the user's libstdc++, which may be older than the one that it was compiled for.
  gcc -Imoved/include "$source/test/package/consumer/use_runtime.c" -o use_static_runtime \
    -Wl,--whole-archive moved/lib/libsylvite_runtime.a -Wl,--no-whole-archive -lstdc++ -lm -ldl -pthread
  LD_LIBRARY_PATH=moved/lib ./use_static_runtime
}

check_wheel() {
  (($(stat -c %s "$wheel") < wheel_limit_bytes)) || fail "$wheel has more than $wheel_limit_bytes bytes."
  "$tools/new/bin/abi3audit" --strict "$wheel"
  "$tools/new/bin/python" -m venv --without-pip fresh
  "$tools/new/bin/python" -m pip --python fresh/bin/python install --quiet --no-compile "$wheel"
  local packages=("$work"/fresh/lib/python3*/site-packages)
  check_installation "${packages[0]}/sylvite"
  readme_example python >example.py
  on_old_system fresh/bin/python -c 'import os; assert os.confstr("CS_GNU_LIBC_VERSION") == "glibc 2.28"'
  on_old_system fresh/bin/python example.py
  on_old_system fresh/bin/python -m sylvite
}

check_archive
check_wheel
