dlops_join(dlops cuda_large_tiles.cu cuda/product/tiles/large.cu cuda/product/tiles/medium.cu)
dlops_join(dlops cuda_small_tiles.cu cuda/product/tiles/flat.cu cuda/product/tiles/small.cu)
dlops_join(dlops cuda_mma.cu
  cuda/product/tensor/direct_kernel.cu
  cuda/product/tensor/mma_kernel.cu
  cuda/product/tensor/raw_kernels.cu)
dlops_join(dlops cuda_embedding.cu
  cuda/embedding/atomic.cu
  cuda/embedding/backward.cu
  cuda/embedding/bag_forward.cu
  cuda/embedding/bag_index.cu
  cuda/embedding/few_ids.cu
  cuda/embedding/gather.cu
  cuda/embedding/renorm.cu
  cuda/embedding/row_sums.cu
  cuda/embedding/sort.cu)
dlops_join(dlops cuda_lstm.cu
  cuda/lstm/fragments.cu
  cuda/lstm/held_weights.cu
  cuda/lstm/per_sample/backward.cu
  cuda/lstm/per_sample/forward.cu
  cuda/lstm/persistent/backward.cu
  cuda/lstm/persistent/forward.cu
  cuda/lstm/rows.cu
  cuda/lstm/stepwise/backward.cu
  cuda/lstm/stepwise/forward.cu
  cuda/lstm/stepwise/product.cu
  cuda/lstm/tensor/backward.cu
  cuda/lstm/tensor/forward.cu)
dlops_join(dlops cuda_elements.cu
  cuda/copy/checksum.cu
  cuda/copy/copy.cu
  cuda/loss/labels.cu
  cuda/loss/mse.cu
  cuda/optimizer/clip.cu
  cuda/optimizer/update.cu
  cuda/product/activation_backward.cu
  cuda/product/finish.cu
  cuda/product/finish_mixed.cu
  cuda/product/outer.cu
  cuda/product/repack.cu
  cuda/product/tiny.cu
  cuda/product/vector.cu
  cuda/random/dropout.cu
  cuda/random/random.cu
  cuda/runtime/check_values.cu
  cuda/runtime/delay.cu
  cuda/runtime/regions.cu)
dlops_join(dlops cuda_lines.cu
  cuda/activation/activation.cu
  cuda/lines/log_softmax.cu
  cuda/lines/log_softmax_rows.cu
  cuda/lines/sum.cu
  cuda/loss/bce.cu
  cuda/loss/cross_entropy.cu
  cuda/loss/nll.cu)

# For CI, which builds the library for Hopper: the other default architectures' code, in a quarter of
# the time that optimising it would take.
get_target_property(gpu_units dlops SOURCES)
list(FILTER gpu_units INCLUDE REGEX "\\.cu$")
add_library(dlops_older_gpus OBJECT EXCLUDE_FROM_ALL ${gpu_units})
set_target_properties(dlops_older_gpus PROPERTIES CUDA_ARCHITECTURES "75-real;80-real")
target_compile_options(dlops_older_gpus PRIVATE --Ofast-compile=max)
target_include_directories(dlops_older_gpus PRIVATE . ../include)
dlops_compile_options(dlops_older_gpus)

set(host_sources
  cuda/backend.cpp
  cuda/embedding/kernels.cpp
  cuda/lstm/kernels.cpp
  cuda/product/cost.cpp
  cuda/product/gemm.cpp
  cuda/product/hopper/launch.cpp
  cuda/product/kernels.cpp
  cuda/product/plan.cpp
  cuda/product/tensor/cost.cpp
  cuda/product/tensor/feeding.cpp
  cuda/product/tensor/kernels.cpp
  cuda/product/tensor/multiply.cpp
  cuda/product/tensor/plan.cpp
  cuda/product/tensor/split.cpp
  cuda/product/tiles.cpp
  cuda/product/widened.cpp
  cuda/runtime/capture.cpp
  cuda/runtime/driver.cpp
  cuda/runtime/error_record.cpp
  cuda/runtime/fence.cpp
  cuda/runtime/gpu.cpp
  cuda/runtime/launch.cpp
  cuda/runtime/memory.cpp
  cuda/runtime/stream.cpp)
# The static runtime opens the driver only when asked, so the library loads without one.
set_target_properties(dlops PROPERTIES CUDA_RUNTIME_LIBRARY Static)
target_link_libraries(dlops PRIVATE CUDA::cudart_static)

# wgmma exists only on sm_90a. Every build for 80 or later has it, so that a Hopper GPU gets all its
# kernels.
set(from_ampere_on ${CMAKE_CUDA_ARCHITECTURES})
list(FILTER from_ampere_on EXCLUDE REGEX "^[5-7][0-9](-|$)")
if(NOT "${from_ampere_on}" STREQUAL "")
  add_library(dlops_hopper OBJECT)
  dlops_join(dlops_hopper wgmma.cu
    cuda/product/hopper/split_kernel.cu cuda/product/hopper/tile_kernel.cu)
  set_target_properties(dlops_hopper PROPERTIES
    CUDA_ARCHITECTURES OFF CUDA_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)
  target_compile_options(dlops_hopper PRIVATE -gencode=arch=compute_90a,code=sm_90a)
  target_include_directories(dlops_hopper PRIVATE . ../include)
  dlops_compile_options(dlops_hopper)
  target_sources(dlops PRIVATE $<TARGET_OBJECTS:dlops_hopper>)
else()
  list(APPEND host_sources cuda/product/hopper/absent.cpp)
endif()

if(DLOPS_HAS_CUBLAS)
  list(APPEND host_sources
    cuda/product/cublas/calls.cpp
    cuda/product/cublas/classic.cpp
    cuda/product/cublas/lt.cpp
    cuda/product/cublas/matmul.cpp)
  dlops_opens("${CUDA_cublas_LIBRARY}")
else()
  list(APPEND host_sources cuda/product/cublas/absent.cpp)
endif()

if(DLOPS_HAS_CUDNN)
  list(APPEND host_sources
    cuda/lstm/cudnn/calls.cpp
    cuda/lstm/cudnn/kernels.cpp
    cuda/lstm/cudnn/passes.cpp
    cuda/lstm/cudnn/plan.cpp)
  target_include_directories(dlops SYSTEM PRIVATE "${CUDNN_INCLUDE_DIR}")
  dlops_opens("${CUDNN_LIBRARY}")
else()
  list(APPEND host_sources cuda/lstm/cudnn/absent.cpp)
endif()
dlops_join(dlops cuda.cpp ${host_sources})
