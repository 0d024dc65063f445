#!/usr/bin/env bash
# Usage: install_test.sh SOURCE BUILD
# Builds the README's program as a user would, with $CXX or else g++: by pkg-config from the build
# folder, and by pkg-config and by CMake from an installation.
set -euo pipefail
source=$1
build=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset LD_LIBRARY_PATH
export CXX=${CXX:-g++}
export TARRY_DEVICE=cpu TARRY_CACHE=on TARRY_CACHE_DIR=$scratch/cache

fail() {
  echo "$*" >&2
  exit 1
}

# The README's first block of that kind.
readme_block() {
  awk -v opening="\`\`\`$1" '
    /^```$/ && inside { exit }
    inside
    $0 == opening { inside = 1 }
    END { exit !inside }' "$source/README.md"
}

expect_library_under() {
  local loaded
  loaded=$(ldd "$2" | awk '$1 == "libtarry.so" { print $3 }')
  [[ $(realpath "$loaded") == "$(realpath "$1")"/* ]] || fail "$2 loads $loaded, which is not under $1"
}

expect_program_works() {
  expect_library_under "$1" "$2"
  rm -rf "$TARRY_CACHE_DIR"
  "$2" | diff - "$scratch/shown"
}

build_by_pkg_config() {
  local flags
  read -ra flags < <(PKG_CONFIG_PATH=$1 pkg-config "${@:2}" --cflags --libs tarry)
  $CXX -std=c++20 -Wall -Wextra -Werror "$scratch/main.cc" "${flags[@]}" -o "$scratch/main"
}

cmake_finds() {
  local project
  project=$(mktemp -d -p "$scratch")
  printf '%s\n' "cmake_minimum_required(VERSION 3.16)" "project(asking NONE)" \
    "find_package(tarry $1 REQUIRED PATHS $library_folder/cmake NO_DEFAULT_PATH)" >"$project/CMakeLists.txt"
  cmake -G Ninja -S "$project" -B "$project/build" &>/dev/null
}

readme_block cpp >"$scratch/main.cc"
readme_block output >"$scratch/shown"
build_by_pkg_config "$build/meson-uninstalled"
expect_program_works "$build" "$scratch/main"

meson install -C "$build" --no-rebuild --quiet --destdir "$scratch/root"
pc_file=$(find "$scratch/root" -name tarry.pc)
library_folder=${pc_file%/pkgconfig/*}
prefix=$scratch/root$(pkg-config --variable=prefix "$pc_file")
cmp "$source/LICENSE" "$prefix/share/doc/tarry/LICENSE"

build_by_pkg_config "$library_folder/pkgconfig" --define-variable=prefix="$prefix"
expect_program_works "$prefix" "$scratch/main"

readme_block cmake >"$scratch/CMakeLists.txt"
cmake -G Ninja -S "$scratch" -B "$scratch/cmake" -DCMAKE_PREFIX_PATH="$prefix"
cmake --build "$scratch/cmake"
expect_program_works "$prefix" "$scratch/cmake/main"

version=$(pkg-config --modversion "$pc_file")
for wanted in "" "${version%.*}" "$version EXACT"; do
  cmake_finds "$wanted" || fail "CMake does not take version $version for '$wanted'"
done
for wanted in 0.0 "${version%.*}.999" 999; do
  ! cmake_finds "$wanted" || fail "CMake takes version $version for '$wanted'"
done

expect_library_under "$prefix" "$prefix/bin/tarry"
"$prefix/bin/tarry" info | grep LLVM
# The program counts two graphs, after one that makes its tensors.
"$prefix/bin/tarry" cache stats --json | grep -E '"graphs":3\b'

if ldd "$library_folder/libtarry.so" | grep -iE 'llvm|mlir|clang'; then
  fail "libtarry.so needs the libraries above"
fi

# A process may hold another LLVM or protobuf, so nothing of ours may be seen but the interface.
symbols=$(nm --dynamic --defined-only --demangle "$build/libtarry.so")
grep -q 'tarry::mark_step' <<<"$symbols"
if grep -E 'llvm|mlir|proto' <<<"$symbols" || grep -v 'tarry::' <<<"$symbols"; then
  fail "libtarry.so exports the symbols above"
fi
