#!/usr/bin/env bash
# Packages build/ and runs the packaged command. Then builds and runs tests/consumer outside the
# tree: once with find_package on the unpacked archive, and once with FetchContent. Arguments go to
# the latter's CMake; with build/'s options it reuses build/'s objects through ccache.
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/environment.sh"
source "$root/scripts/packages.sh"

build=${DLOPS_BUILD_DIR:-$root/build}
if [[ ! -f $build/CPackConfig.cmake ]]; then
  echo "There is no build in $build. Run scripts/test.sh first." >&2
  exit 1
fi
install_packages "${packaging_packages[@]}"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$root/tests/consumer" "$work/source"

run_consumer() {
  local folder=$work/$1
  shift
  cmake -S "$work/source" -B "$folder" -DCMAKE_BUILD_TYPE=Release "$@"
  CCACHE_BASEDIR=$folder cmake --build "$folder"
  # The library must find its own dependencies.
  env -u LD_LIBRARY_PATH "$folder/consumer"
}

cpack --config "$build/CPackConfig.cmake" -B "$work/packages"
mkdir "$work/archive"
tar -xzf "$work"/packages/dlops-*.tar.gz -C "$work/archive" --strip-components=1
dpkg-deb --extract "$work"/packages/dlops_*.deb "$work/deb"
diff -r "$work/archive" "$work/deb/usr"

if grep -qiE '^DLOPS_COMMAND:BOOL=(ON|TRUE|YES|Y|1)$' "$build/CMakeCache.txt"; then
  # It must find the library beside it, wherever the archive is unpacked.
  env -u LD_LIBRARY_PATH "$work/archive/bin/dlops" selftest --device cpu
fi

run_consumer found -DCMAKE_PREFIX_PATH="$work/archive"
run_consumer fetched -DFETCH_DLOPS_FROM="$root" "$@"
