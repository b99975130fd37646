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

# run_consumer BUILD_FOLDER LIBRARY_FOLDER: builds the outside project and runs each of its programs.
run_consumer() {
  cmake --build "$1" --parallel "$(nproc)"
  "$1"/use_compiler
  "$1"/use_runtime
  local program
  for program in use_libraries halide/brighten_from_c halide/brighten_from_cpp; do
    "$1/$program"
    "$source/test/package/check_program.sh" "$1/$program"
  done
  LD_LIBRARY_PATH=$2 "$1"/use_libraries_static
  "$source/test/package/check_program.sh" "$1"/use_libraries_static
  expect_none "The static program loads the runtime." sylvite ldd "$1"/use_libraries_static

  local status=0
  SYLVITE_DEVICE=gpu CUDA_VISIBLE_DEVICES='' "$1"/use_libraries 2>errors || status=$?
  if ((status != 29)) || ! grep -q 'needs a GPU.*NVIDIA driver' errors; then
    echo "With no GPU, the program exits with $status and says: $(cat errors)" >&2
    exit 1
  fi
}

# without_cmake LIBRARY_FOLDER: what a Makefile would do.
without_cmake() {
  export PKG_CONFIG_PATH=$1/pkgconfig
  local flags
  read -ra flags <<<"$(pkg-config --cflags --libs sylvite)"
  "$CXX" -std=c++20 "$consumer/use_compiler.cpp" "${flags[@]}" -o through_pkg_config
  ./through_pkg_config square
  nm square.a | grep ' T square$'

  found/generators -g scale -o made -r runtime target=host-cuda
  found/generators -g differences -o made -e h,o target=host-cuda
  local sources=(-std=c99 -Wall -Wextra -pedantic -Werror -Imade "$consumer/use_libraries.c" made/{scale.a,differences.o})
  read -ra flags <<<"$(pkg-config --cflags --libs sylvite-runtime)"
  "$CC" "${sources[@]}" "${flags[@]}" -o with_shared_runtime
  ./with_shared_runtime
  read -ra flags <<<"$(pkg-config --cflags sylvite-compat)"
  "$CC" "${sources[@]}" "${flags[@]}" made/runtime.a -lstdc++ -lm -o with_static_runtime
  LD_LIBRARY_PATH=$1 ./with_static_runtime
}

installed() {
  cmake --install "$build" --prefix "$work/first" >/dev/null
  mv first moved
  local library
  library=$(find "$work/moved" -name libsylvite.so)
  expect_none "The package names a folder of this machine." "$source|$build|$work" \
    find moved \( -name '*.cmake' -o -name '*.pc' \) -exec cat {} +
  readelf --dynamic "$library" | grep 'SONAME.*\[libsylvite\.so\.[0-9]'
  expect_none "The library exports LLVM." ' (_Z[A-Z]*N?K?4llvm|LLVM)' nm -D --defined-only "$library"
  expect_none "The library needs what a bare machine lacks." 'LLVM|z3|xml2|edit|tinfo|cuda|not found' ldd "$library"

  cmake -S "$consumer" -B found -DCMAKE_PREFIX_PATH="$work/moved" "${options[@]}"
  run_consumer found "$(dirname "$library")"
  without_cmake "$(dirname "$library")"

  if [[ -e $build/bin/matmul_bench ]]; then
    moved/bin/matmul_bench --check --schedule naive --size 32
  fi
}

fetched() {
  git init --quiet --initial-branch main repository
  cp -r "$source"/{CMakeLists.txt,cmake,include,src} repository
  git -C repository add .
  git -C repository -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit --quiet -m Snapshot
  local fetch=(cmake -S "$consumer" -DSYLVITE_GIT_URL="file://$work/repository" "${options[@]}")
  "${fetch[@]}" -B fetched

  # Built from the same place relative to its sources, the clone needs only compiles that ccache has already seen.
  local clone=$work/fetched/_deps/sylvite-src folder
  folder=$clone/build
  [[ $build != "$source"/* ]] || folder=$clone/${build#"$source"/}
  "${fetch[@]}" -B "$folder" -DFETCHCONTENT_SOURCE_DIR_SYLVITE="$clone"
  run_consumer "$folder" "$folder/_deps/sylvite-build/lib"
}

"$mode"
