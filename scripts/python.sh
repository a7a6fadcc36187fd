# shellcheck shell=bash disable=SC2034,SC2154
# Sourced: the Python environments in the build folder. uv shares their packages, which are large.

python_folder=$(realpath -m -- "${DLOPS_BUILD_DIR:-$root/build}")/python
oldest_torch='torch==2.11.*'
read -ra torch_requirements <<<"${DLOPS_TORCH:-$oldest_torch torch}"

# Runs one of the tools in tool-requirements.txt.
python_tool() {
  local venv=$python_folder/tools requirements=$root/scripts/tool-requirements.txt
  if ! cmp -s "$requirements" "$venv/requirements.txt"; then
    python3 -m venv "$venv" &&
      "$venv/bin/pip" install --quiet --disable-pip-version-check -r "$requirements" >&2 &&
      cp "$requirements" "$venv/requirements.txt" || return
  fi
  "$venv/bin/$1" "${@:2}"
}

# Prints the interpreter of an environment with pytest and this requirement, such as torch==2.12.0.
python_with() {
  local venv=$python_folder/${1//[^[:alnum:]]/_}
  python_tool uv venv --quiet --allow-existing --python "$(command -v python3)" "$venv" &&
    python_tool uv pip install --quiet --python "$venv" --upgrade-package torch "$1" numpy pytest &&
    echo "$venv/bin/python"
}
