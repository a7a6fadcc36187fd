#!/usr/bin/env bash
# Runs the GPU tests' light pass under compute-sanitizer. Arguments name its tools: by default
# memcheck and racecheck. It needs a GPU, and the tests in build/ or in DLOPS_BUILD_DIR.
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/environment.sh"

tests=${DLOPS_BUILD_DIR:-$root/build}/tests/dlops_tests
if (($# == 0)); then set -- memcheck racecheck; fi

for tool in "$@"; do
  chosen='[gpu]'
  filter=(--suppressions "$root/scripts/expected_cuda_errors.xml")
  barred=
  if [[ $tool == racecheck ]]; then
    # It is slow, and these tests alone reach every kernel. Those of the vendors are left out.
    chosen='[conformance][gpu]~[gemm],[contract][gpu],[tiles][gpu]'
    filter=(--kernel-name kns=dlops)
    # cuDNN 9.19's LSTM in TF32 faults under racecheck, even in a program without dlops.
    barred=cuda.cudnn_tf32
  fi
  DLOPS_TEST_LIGHT=1 DLOPS_DISABLE_KERNELS=$barred \
    compute-sanitizer --tool "$tool" "${filter[@]}" --error-exitcode 1 "$tests" "$chosen"
done
