#!/usr/bin/env bash
# check_package.sh installed|fetched BUILD_FOLDER [CMAKE_OPTION...]
# Uses Sylvite as an outside project would. CC and CXX name the compilers.
set -euo pipefail
readonly mode=$1 build=$2 options=("${@:3}")
source=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
readonly consumer=$source/test/package/consumer
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export SYLVITE_DEVICE=sim CCACHE_BASEDIR=$work

# expect_none MESSAGE PATTERN COMMAND...: fails if a line of the command's output matches.
expect_none() {
  "${@:3}" >output
  if grep -E "$2" output; then
    echo "$1" >&2
    exit 1
  fi
}

installed() {
  cmake --install "$build" --prefix "$work/first" >/dev/null
  mv first moved
  local library
  library=$(find "$work/moved" -name libsylvite.so)
  expect_none "The package names a folder of this machine." "$source|$build|$work" \
    find moved \( -name '*.cmake' -o -name '*.pc' \) -exec cat {} +
  expect_none "The library exports LLVM." ' (_Z[A-Z]*N?K?4llvm|LLVM)' nm -D --defined-only "$library"
  expect_none "The library needs what a bare machine lacks." 'LLVM|z3|xml2|edit|tinfo|cuda|not found' ldd "$library"

  cmake -S "$consumer" -B found -DCMAKE_PREFIX_PATH="$work/moved" "${options[@]}"
  cmake --build found
  found/use_compiler
  found/use_runtime

  local flags
  read -ra flags <<<"$(PKG_CONFIG_PATH=$(dirname "$library")/pkgconfig pkg-config --cflags --libs sylvite)"
  "$CXX" -std=c++20 "$consumer/use_compiler.cpp" "${flags[@]}" -o through_pkg_config
  ./through_pkg_config

  if [[ -e $build/bin/matmul_bench ]]; then
    moved/bin/matmul_bench --check --schedule naive --size 32
  fi
}

# Configures all of Sylvite as a subproject, but builds only the runtime: the compiler would take minutes more.
fetched() {
  git init --quiet --initial-branch main repository
  cp -r "$source"/{CMakeLists.txt,cmake,include,src} repository
  git -C repository add .
  git -C repository -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit --quiet -m Snapshot

  cmake -S "$consumer" -B fetched -DSYLVITE_GIT_URL="file://$work/repository" "${options[@]}"
  cmake --build fetched --parallel "$(nproc)" --target use_runtime
  fetched/use_runtime
}

"$mode"
