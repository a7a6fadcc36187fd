#!/usr/bin/env bash
# Builds the wheel and runs tests/python on it, with the oldest supported PyTorch and the newest, or
# with the requirements in DLOPS_TORCH. Arguments go to CMake; with build/'s options the wheel reuses
# build/'s objects through ccache.
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/environment.sh"
source "$root/scripts/packages.sh"
source "$root/scripts/python.sh"

install_packages "${test_packages[@]}"
cd "$root"
wheels=$python_folder/wheels
rm -rf "$wheels"
# The compiler gets the name that CMake would give it, which ccache goes by.
CXX=${CXX:-c++} CMAKE_ARGS="${*@Q}" CCACHE_BASEDIR=$python_folder/cmake \
  python_tool pip wheel --quiet --no-deps --wheel-dir "$wheels" -Cbuild-dir="$python_folder/cmake" .

pythons=()
for requirement in "${torch_requirements[@]}"; do
  python=$(python_with "$requirement")
  python_tool uv pip install --quiet --reinstall --python "$python" "$wheels"/dlops-*.whl
  pythons+=("$python")
done

# Side by side, since most of the time goes to starting PyTorch, on one core.
unset PYTHONDONTWRITEBYTECODE  # each start would take three times as long
runs=()
for python in "${pythons[@]}"; do
  OMP_WAIT_POLICY=passive "$python" -m pytest --tb=short >"$python.log" 2>&1 &
  runs+=($!)
done
status=0
for index in "${!runs[@]}"; do
  wait "${runs[index]}" || status=1
  cat "${pythons[index]}.log"
done
exit $status
