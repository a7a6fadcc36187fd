#!/usr/bin/env bash
# Installs what is missing, builds everything into build/ and runs the tests, the Python package's
# too. Arguments go to CMake. CUDA is compiled wherever there is nvcc, unless DLOPS_CUDA is ON or OFF.
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/environment.sh"
source "$root/scripts/packages.sh"

install_packages "${test_packages[@]}"

cuda=OFF
if has_nvcc; then cuda=AUTO; fi

cd "$root"
cmake --preset release -DDLOPS_CUDA="${DLOPS_CUDA:-$cuda}" "$@"
cmake --build --preset release
ctest --preset release
DLOPS_CUDA=${DLOPS_CUDA:-$cuda} scripts/test_python.sh "$@"
