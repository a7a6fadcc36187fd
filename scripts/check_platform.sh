#!/usr/bin/env bash
# Builds dlops for another platform into build-PLATFORM/, with warnings as errors, and runs the tests
# that this machine can run. It installs what is missing. Further arguments go to CTest.
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/environment.sh"
source "$root/scripts/packages.sh"

usage() {
  cat >&2 <<END
Usage: scripts/check_platform.sh PLATFORM [CTest's arguments]
  ptx75    Turing's PTX alone; with a GPU, the GPU tests
  cuda12   the library for Maxwell and Volta, only compiled
  aarch64  the CPU tests under QEMU
  clang    the CPU tests, built by clang
END
  exit 2
}

fail() {
  echo "$1" >&2
  exit 1
}

install_cuda12() {
  if [[ -x $folder/toolkit/bin/nvcc ]]; then return; fi
  command -v micromamba >/dev/null ||
    fail "This needs micromamba (mamba.readthedocs.io), to install CUDA 12 from conda-forge."
  micromamba create --yes --prefix "$folder/toolkit" --override-channels --channel conda-forge \
    "${cuda12_conda_packages[@]}"
}

build() {
  cmake --preset "$platform"
  cmake --build --preset "$platform"
}

platform=${1:-}
shift || usage
folder=$root/build-$platform
export CCACHE_BASEDIR=$folder
cd "$root"

case $platform in
  ptx75)
    has_nvcc || fail "This needs nvcc, from the CUDA Toolkit."
    install_packages "${test_packages[@]}"
    build
    if has_gpu; then
      ctest --preset ptx75 "$@"
    else
      echo "Compiled, but not run: there is no GPU."
    fi
    ;;
  cuda12)
    install_packages "${example_packages[@]}"
    install_cuda12
    build
    ;;
  aarch64)
    install_packages "${aarch64_packages[@]}"
    unpack_packages arm64 "$folder/sysroot" "${aarch64_sysroot_packages[@]}"
    build
    ctest --preset aarch64 "$@"
    ;;
  clang)
    install_packages "${clang_packages[@]}"
    build
    ctest --preset clang "$@"
    ;;
  *) usage ;;
esac
