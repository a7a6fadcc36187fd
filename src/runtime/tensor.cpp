#include <utility>

#include "core/backend.hpp"
#include "dlops/core/run.hpp"
#include "dlops/ops/copy.hpp"
#include "dlops/runtime/tensor.hpp"
#include "runtime/staging.hpp"

namespace dlops::inline v1 {

namespace {

/// Also checks the dtype, so that nothing throws after allocating.
std::size_t bytes_of(const Layout& layout, DType dtype) {
  detail::check_pointer(nullptr, dtype, Layout(Dims{0}));
  return layout.numel() * size_of(dtype);
}

}  // namespace

Tensor::Tensor(const Dims& shape, DType dtype, const Stream& stream) : stream_(stream) {
  const Layout layout(shape);
  const std::size_t bytes = bytes_of(layout, dtype);
  if (bytes > 0) memory_ = core::StreamTurn(stream)->allocate(bytes);
  TensorView::operator=({memory_, dtype, layout, stream.device()});
}

Tensor Tensor::pinned(const Dims& shape, DType dtype, Device device) {
  const Layout layout(shape);
  const std::size_t bytes = bytes_of(layout, dtype);
  Tensor tensor;
  tensor.pinned_pool_ = &core::backend_of(device).pinned_pool(device.index);
  if (bytes > 0) tensor.memory_ = core::allocate_pinned(*tensor.pinned_pool_, bytes);
  tensor.TensorView::operator=({tensor.memory_, dtype, layout, Device::cpu()});
  return tensor;
}

Tensor Tensor::zeros(const Dims& shape, DType dtype, const Stream& stream) {
  Tensor tensor(shape, dtype, stream);
  run(stream, Fill{.out = tensor});
  return tensor;
}

Tensor::Tensor(Tensor&& other) noexcept { *this = std::move(other); }

Tensor& Tensor::operator=(Tensor&& other) noexcept {
  if (this == &other) return *this;
  release();
  TensorView::operator=(std::exchange<TensorView>(other, {}));
  memory_ = std::exchange(other.memory_, nullptr);
  stream_ = std::exchange(other.stream_, std::nullopt);
  pinned_pool_ = std::exchange(other.pinned_pool_, nullptr);
  return *this;
}

Tensor::~Tensor() { release(); }

void Tensor::release() noexcept {
  if (stream_ && memory_ != nullptr) stream_->state().release(memory_);
  if (pinned_pool_ != nullptr) pinned_pool_->release(memory_, nullptr);
}

}  // namespace dlops::inline v1
