# shellcheck shell=bash disable=SC2034
# Sourced: the Debian and Ubuntu packages that each job needs, and how to install them.

example_packages=(g++ cmake ninja-build libfmt-dev libspdlog-dev libhwy-dev libcli11-dev
  nlohmann-json3-dev zlib1g-dev dataset-fashion-mnist)
test_packages=("${example_packages[@]}" catch2 libdlpack-dev ccache python3-dev python3-venv)
lint_packages=(git clang-format-19 clang-tidy-22 libomp-22-dev shellcheck python3-venv)
sanitizer_packages=(clang-22 libclang-rt-22-dev libomp-22-dev)
packaging_packages=(dpkg-dev file)
clang_packages=("${test_packages[@]}" clang-22 libomp-22-dev)
aarch64_packages=(cmake ninja-build g++-aarch64-linux-gnu qemu-user)
aarch64_sysroot_packages=(libfmt-dev libspdlog-dev libhwy-dev nlohmann-json3-dev catch2 libdlpack-dev)
cuda12_conda_packages=(cuda-version=12.9 cuda-nvcc-impl cuda-nvtx-dev)

# Installs those of its arguments that are missing.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "There is no apt-get here, so assuming that the equivalents of these are installed: $*" >&2
    return
  fi

  local package missing=()
  for package in "$@"; do
    if ! dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null |
      grep -x installed >/dev/null; then
      missing+=("$package")
    fi
  done
  if ((${#missing[@]} == 0)); then return; fi

  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=120)
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "Packages are missing, and there is no sudo. As root, run:" >&2
      echo "  apt-get update && apt-get install ${missing[*]}" >&2
      return 1
    fi
    apt=(sudo "${apt[@]}")
  fi
  echo "Installing ${missing[*]}"
  # One unreachable third-party repository fails the update, but need not fail the installation.
  "${apt[@]}" update || echo "apt-get update failed; trying with the lists as they are." >&2
  "${apt[@]}" install --yes --no-install-recommends "${missing[@]}"
}

# unpack_packages ARCHITECTURE FOLDER PACKAGES...: unpacks another architecture's packages, and all
# that they need, unless the folder exists. The system's own packages and lists stay as they are.
unpack_packages() {
  local architecture=$1 sysroot=$2 state=$2.apt archive
  shift 2
  if [[ -d $sysroot ]]; then return; fi

  mkdir -p "$state"/{lists,archives}/partial
  touch "$state/status"
  local apt=(apt-get -q -o APT::Architecture="$architecture" -o APT::Architectures="$architecture"
    -o Dir::State="$state" -o Dir::State::status="$state/status" -o Dir::Cache="$state"
    -o Debug::NoLocking=true)
  "${apt[@]}" update || echo "apt-get update failed; trying with the lists as they are." >&2
  "${apt[@]}" install --yes --download-only --no-install-recommends "$@"
  for archive in "$state"/archives/*.deb; do dpkg-deb --extract "$archive" "$state/unpacked"; done
  mv "$state/unpacked" "$sysroot"
  rm -r "$state"
}
