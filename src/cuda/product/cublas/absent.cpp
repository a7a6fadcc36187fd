#include "cuda/product/gemm.hpp"

namespace dlops::cuda {

void list_cublas_kernels(core::KernelList& /*kernels*/) {}
void list_cublas_version(std::vector<LibraryVersion>& /*libraries*/) {}

}  // namespace dlops::cuda
