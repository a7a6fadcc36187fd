#include "cpu/kernels.hpp"
#include "core/lowering/product.hpp"
#include "cpu/product/gemm.hpp"

namespace dlops::cpu {

namespace {

template <class Op>
void list(core::KernelList& kernels, DType replayed) {
  Kernel<Op> kernel = core::make_product_kernel<Op>(
      product_kernel_name(replayed), DeviceKind::cpu, multiplier(replayed), activation_backward,
      [replayed](const numerics::MixedProduct& product, const Stream& stream) {
        return describe_multiply(product, replayed, stream);
      });
  if (is_narrow(replayed)) core::claim_hopper_math(kernel, replayed);
  kernels.emplace_back(std::move(kernel));
}

}  // namespace

void list_product_kernels(core::KernelList& kernels) {
  for (const DType replayed : {DType::f32, DType::bf16, DType::f16}) {
    list<Gemm>(kernels, replayed);
    list<DenseForward>(kernels, replayed);
    list<DenseBackward>(kernels, replayed);
  }
}

}  // namespace dlops::cpu
