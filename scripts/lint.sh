#!/usr/bin/env bash
# Checks the format of the given files and lints them; by default, all that git does not ignore.
# clang-tidy takes its flags from a configured build/, or from DLOPS_BUILD_DIR, and checks a header
# through the sources that include it.
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/environment.sh"
source "$root/scripts/packages.sh"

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

python_tool() {
  local venv=$build/lint-venv requirements=scripts/lint-requirements.txt
  if ! cmp -s "$requirements" "$venv/requirements.txt"; then
    python3 -m venv "$venv" &&
      "$venv/bin/pip" install --quiet --disable-pip-version-check -r "$requirements" &&
      cp "$requirements" "$venv/requirements.txt" || return
  fi
  "$venv/bin/$1" "${@:2}"
}
ruff() { python_tool ruff "$@"; }
mypy() { python_tool mypy "$@"; }

clang_tidy() {
  if [[ ! -f $build/compile_commands.json ]]; then
    echo "clang-tidy needs $build/compile_commands.json. Run: cmake --preset release" >&2
    return 1
  fi
  python3 scripts/tidy.py --jobs "$CMAKE_BUILD_PARALLEL_LEVEL" "$build" "$@"
}

check '\.(cpp|hpp|cu|cuh|h)$' clang-format-19 --dry-run --Werror
check '\.sh$|^\.ci/run$' shellcheck --external-sources --source-path=scripts
check '\.py$' ruff format --check
check '\.py$' ruff check
check '^(?!tests/).*\.py$' mypy
check '\.(cpp|cu)$' clang_tidy

if ((${#failed[@]} > 0)); then
  echo "Failed: ${failed[*]}" >&2
  exit 1
fi
