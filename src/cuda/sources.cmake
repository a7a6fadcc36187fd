target_sources(dlops PRIVATE
  cuda/backend.cpp
  cuda/copy/checksum.cu
  cuda/copy/copy.cu
  cuda/embedding/atomic.cu
  cuda/embedding/backward.cu
  cuda/embedding/bag_forward.cu
  cuda/embedding/bag_index.cu
  cuda/embedding/gather.cu
  cuda/embedding/kernels.cpp
  cuda/embedding/renorm.cu
  cuda/embedding/row_sums.cu
  cuda/embedding/sort.cu
  cuda/loss/cross_entropy.cu
  cuda/loss/mse.cu
  cuda/lstm/held_weights.cu
  cuda/lstm/kernels.cpp
  cuda/lstm/persistent/backward.cu
  cuda/lstm/persistent/forward.cu
  cuda/lstm/rows.cu
  cuda/lstm/stepwise/backward.cu
  cuda/lstm/stepwise/forward.cu
  cuda/lstm/stepwise/product.cu
  cuda/optimizer/clip.cu
  cuda/optimizer/update.cu
  cuda/product/activation_backward.cu
  cuda/product/cost.cpp
  cuda/product/finish.cu
  cuda/product/gemm.cpp
  cuda/product/kernels.cpp
  cuda/product/plan.cpp
  cuda/product/tiles.cpp
  cuda/product/tiles/flat.cu
  cuda/product/tiles/large.cu
  cuda/product/tiles/medium.cu
  cuda/product/tiles/small.cu
  cuda/product/vector.cu
  cuda/random/random.cu
  cuda/runtime/capture.cpp
  cuda/runtime/check_values.cu
  cuda/runtime/driver.cpp
  cuda/runtime/error_record.cpp
  cuda/runtime/fence.cpp
  cuda/runtime/gpu.cpp
  cuda/runtime/memory.cpp
  cuda/runtime/regions.cu
  cuda/runtime/stream.cpp)
# The static runtime opens the driver only when asked, so the library loads without one.
set_target_properties(dlops PROPERTIES CUDA_RUNTIME_LIBRARY Static)
target_link_libraries(dlops PRIVATE CUDA::cudart_static)

if(DLOPS_HAS_CUBLAS)
  target_sources(dlops PRIVATE cuda/product/cublas.cpp)
  target_link_libraries(dlops PRIVATE CUDA::cublas)
else()
  target_sources(dlops PRIVATE cuda/product/no_cublas.cpp)
endif()

if(DLOPS_HAS_CUDNN)
  target_sources(dlops PRIVATE
    cuda/lstm/cudnn/calls.cpp
    cuda/lstm/cudnn/kernels.cpp
    cuda/lstm/cudnn/passes.cpp
    cuda/lstm/cudnn/plan.cpp)
  target_link_libraries(dlops PRIVATE CUDNN::cudnn)
else()
  target_sources(dlops PRIVATE cuda/lstm/cudnn/absent.cpp)
endif()
