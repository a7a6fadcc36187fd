#include "cuda/lstm/lstm.hpp"

namespace dlops::cuda {

void list_cudnn_kernels(core::KernelList& /*kernels*/) {}
void list_cudnn_version(std::vector<LibraryVersion>& /*libraries*/) {}

}  // namespace dlops::cuda
