#!/usr/bin/env bash
# check_program.sh PROGRAM
# Fails unless a program that calls generated code has no compiler in it, and is under 1 MB with the runtime.
set -euo pipefail
readonly program=$1 limit_bytes=1000000
stripped=$(mktemp)
trap 'rm -f "$stripped"' EXIT

libraries=$(ldd "$program" | awk '{ print $1, $3 }')
if grep -E '^lib(sylvite\.so|LLVM)' <<<"$libraries"; then
  echo "$program loads the compiler." >&2
  exit 1
fi
mapfile -t files < <(awk '/^libsylvite/ { print $2 }' <<<"$libraries")
bytes=0
for file in "$program" "${files[@]}"; do
  symbols=$(nm "$file")
  if grep -E ' (_Z[A-Z]*N?K?4llvm|LLVM)' <<<"$symbols"; then
    echo "$file has LLVM in it." >&2
    exit 1
  fi
  strip -o "$stripped" "$file"
  bytes=$((bytes + $(stat -c %s "$stripped")))
done
echo "$program takes $bytes bytes with the runtime."
((bytes < limit_bytes))
