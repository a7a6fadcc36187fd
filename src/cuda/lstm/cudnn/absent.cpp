#include "cuda/lstm/lstm.hpp"

namespace dlops::cuda {

void list_cudnn_kernels(core::KernelList& /*kernels*/) {}

}  // namespace dlops::cuda
