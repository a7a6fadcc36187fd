# shellcheck shell=bash
# Sourced: sets `root` to the source folder, and the environment in which the scripts run CMake.

# shellcheck disable=SC2034
root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd -P)

# One job for each core, as far as there are 2 GiB of memory for each.
job_count() {
  local cores bytes limit
  cores=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)
  bytes=$(($(awk '/^MemAvailable:/ { print $2 }' /proc/meminfo) * 1024))
  limit=$(cat /sys/fs/cgroup/memory.max 2>/dev/null || true)
  if [[ $limit =~ ^[0-9]+$ ]] && ((limit < bytes)); then bytes=$limit; fi
  local fitting=$((bytes >> 31))
  echo $((fitting < 1 ? 1 : fitting < cores ? fitting : cores))
}

has_nvcc() { command -v "${CUDACXX:-nvcc}" >/dev/null; }
has_gpu() { nvidia-smi --list-gpus 2>/dev/null | grep '^GPU ' >/dev/null; }

export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(job_count)}
export CTEST_PARALLEL_LEVEL=${CTEST_PARALLEL_LEVEL:-$CMAKE_BUILD_PARALLEL_LEVEL}
# Unlike -G, this leaves a build folder that has another generator usable.
export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}
# NVIDIA's packages do not put nvcc on PATH.
if ! has_nvcc && [[ -x /usr/local/cuda/bin/nvcc ]]; then PATH+=:/usr/local/cuda/bin; fi
if command -v ccache >/dev/null; then
  export CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_CUDA_COMPILER_LAUNCHER=ccache
  # The joined sources lie there, and must look the same from any other build folder.
  export CCACHE_BASEDIR=$root/build
fi
