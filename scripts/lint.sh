#!/usr/bin/env bash
# Checks the format of the given files and lints them; by default, all that git does not ignore.
# clang-tidy takes its flags from a configured build/, or from DLOPS_BUILD_DIR, and checks a header
# through the sources that include it.
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/environment.sh"
source "$root/scripts/packages.sh"
source "$root/scripts/python.sh"

build=$(realpath -m -- "${DLOPS_BUILD_DIR:-$root/build}")
install_packages "${lint_packages[@]}"

files=()
for file in "$@"; do
  if [[ ! -f $file ]]; then
    echo "$file: no such file" >&2
    exit 2
  fi
  files+=("$(realpath --relative-to="$root" -- "$file")")
done
cd "$root"
if (($# == 0)); then
  listing=$(git ls-files --cached --others --exclude-standard)
  while IFS= read -r file; do
    if [[ -f $file ]]; then files+=("$file"); fi
  done <<<"$listing"
fi

# Runs a command on the files whose names match a pattern, if there are any.
failed=()
check() {
  local pattern=$1 start=$SECONDS matches
  shift
  mapfile -t matches < <(printf '%s\n' "${files[@]}" | grep -P "$pattern")
  if ((${#matches[@]} == 0)); then return; fi
  "$@" "${matches[@]}" || failed+=("$1")
  echo "$*: ${#matches[@]} files, $((SECONDS - start)) s"
}

ruff() { python_tool ruff "$@"; }
mypy() {
  local python
  python=$(python_with "$oldest_torch") && python_tool mypy --python-executable "$python" "$@"
}

clang_tidy() {
  if [[ ! -f $build/compile_commands.json ]]; then
    echo "clang-tidy needs $build/compile_commands.json. Run: cmake --preset release" >&2
    return 1
  fi
  # The binding is not in that build.
  CPLUS_INCLUDE_PATH=$root/python:$(python_tool python -c 'import nanobind, sysconfig
print(nanobind.include_dir(), sysconfig.get_path("include"), sep=":")') \
    python3 scripts/tidy.py --jobs "$CMAKE_BUILD_PARALLEL_LEVEL" "$build" "$@"
}

check '\.(cpp|hpp|cu|cuh|h)$' clang-format-19 --dry-run --Werror
check '\.sh$|^\.ci/run$' shellcheck --external-sources --source-path=scripts
check '\.pyi?$' ruff format --check
check '\.pyi?$' ruff check
check '^(?!tests/).*\.pyi?$' mypy
check '\.(cpp|cu)$' clang_tidy

if ((${#failed[@]} > 0)); then
  echo "Failed: ${failed[*]}" >&2
  exit 1
fi
