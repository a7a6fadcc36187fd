#!/usr/bin/env bash
# Installs what is missing, builds everything into build/ and runs the tests, the Python package's
# too. Arguments go to CMake. CUDA is compiled wherever there is nvcc, unless DLOPS_CUDA is ON or OFF.
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/environment.sh"
source "$root/scripts/packages.sh"
source "$root/scripts/python.sh"

install_packages "${test_packages[@]}"

cuda=OFF
if has_nvcc; then cuda=AUTO; fi

cd "$root"
cmake --preset release -DDLOPS_CUDA="${DLOPS_CUDA:-$cuda}" "$@"
# PyTorch downloads during the build. The last script reports any failure.
for requirement in "${torch_requirements[@]}"; do python_with "$requirement"; done &>/dev/null &
download=$!
cmake --build --preset release
ctest --preset release
wait "$download" || true
DLOPS_CUDA=${DLOPS_CUDA:-$cuda} scripts/test_python.sh "$@"
