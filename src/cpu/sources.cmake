target_link_libraries(dlops PRIVATE hwy::hwy OpenMP::OpenMP_CXX)

# SSE has no FMA, the variants of AVX-512 add nothing for fp32, and the kernels keep vectors in
# arrays, which SVE does not allow. HWY_SSSE3*4 is SSE2, which older Highways have no name for.
set(sse "HWY_SSE4|HWY_SSSE3|(HWY_SSSE3*4)")
set(targets "HWY_DISABLED_TARGETS=(${sse}|(HWY_AVX3-1)|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
# Or Highway would leave out `scalar` on AArch64, though it denies NEON to a CPU without AES.
list(APPEND targets HWY_COMPILE_ALL_ATTAINABLE)

# Neither flag changes a value; they let square roots and selections vectorise.
set(vector_options -fno-math-errno -fno-trapping-math)
if(NOT DLOPS_SANITIZE)
  # A parent project without a build type would otherwise get kernels 50 times slower.
  list(APPEND vector_options $<$<NOT:$<CONFIG:Debug>>:-O3>)
endif()

dlops_join(dlops cpu_products.cpp
  cpu/embedding/backward.cpp
  cpu/embedding/bags.cpp
  cpu/embedding/gather.cpp
  cpu/lstm/backward.cpp
  cpu/lstm/forward.cpp
  cpu/lstm/panel.cpp
  cpu/product/activation_backward.cpp
  cpu/product/epilogue.cpp
  cpu/product/packed.cpp
  cpu/product/pairs.cpp
  cpu/product/replay.cpp
  cpu/product/small.cpp
  cpu/product/streaming.cpp
  PER_CPU_TARGET DEFINITIONS ${targets} OPTIONS ${vector_options})
dlops_join(dlops cpu_elements.cpp
  cpu/copy/checksum_terms.cpp
  cpu/embedding/along_rows.cpp
  cpu/floats.cpp
  cpu/loss/mse.cpp
  cpu/optimizer/optimizer.cpp
  cpu/random/random.cpp
  PER_CPU_TARGET DEFINITIONS ${targets} OPTIONS ${vector_options})
dlops_join(dlops cpu_lines.cpp
  cpu/activation/activation.cpp
  cpu/lines/log_softmax.cpp
  cpu/lines/sum.cpp
  cpu/loss/bce.cpp
  cpu/loss/cross_entropy.cpp
  cpu/loss/nll.cpp
  PER_CPU_TARGET DEFINITIONS ${targets} OPTIONS ${vector_options})
dlops_join(dlops cpu.cpp
  cpu/backend.cpp
  cpu/copy/checksum.cpp
  cpu/copy/copy.cpp
  cpu/embedding/kernels.cpp
  cpu/embedding/scatter.cpp
  cpu/embedding/sort.cpp
  cpu/lstm/kernels.cpp
  cpu/lstm/stepper.cpp
  cpu/parallel.cpp
  cpu/product/gemm.cpp
  cpu/product/kernels.cpp
  cpu/product/plan.cpp
  cpu/stream.cpp
  cpu/stretch.cpp
  cpu/target.cpp
  DEFINITIONS ${targets})
