#include "binding/host.hpp"

#include <sys/mman.h>
#include <unistd.h>
#include <memory>

#include "dlops/core/error.hpp"

namespace dlops::python {

namespace {

/// Up to this, the CPU's scratch comes from the heap: making a tensor costs more than such an op.
constexpr std::size_t small_scratch = 64 << 10;

const ExchangeApi* exchange_api_of(nb::handle tensor_type) {
  const nb::object capsule = nb::getattr(tensor_type, "__dlpack_c_exchange_api__", nb::none());
  const char* const name = "dlpack_exchange_api";
  const auto* api = PyCapsule_IsValid(capsule.ptr(), name) != 0
                        ? static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), name))
                        : nullptr;
  while (api != nullptr && api->major_version != 1) api = api->earlier;
  if (api == nullptr || api->describe == nullptr) {
    throw nb::import_error(
        "dlops needs tensors with DLPack's exchange API 1.x, as in PyTorch 2.11 and newer");
  }
  return api;
}

}  // namespace

Host::Host(nb::handle tensor_type, nb::callable allocate, nb::callable threads)
    : tensor_type_(nb::borrow(tensor_type)),
      allocate_(std::move(allocate)),
      threads_(std::move(threads)),
      api_(exchange_api_of(tensor_type)),
      framework_(hooks()) {}

TensorView Host::view_of(nb::handle tensor) const {
  nb::dlpack::dltensor description;
  if (api_->describe(tensor.ptr(), &description) != 0) nb::raise_python_error();
  return from_dlpack(description);
}

void Host::prefer_huge_pages(nb::handle tensor) const {
  const TensorView view = view_of(tensor);
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  void* start = view.data();
  std::size_t bytes = view.numel() * size_of(view.dtype());
  if (std::align(page, page, start, bytes) != nullptr)
    madvise(start, bytes / page * page, MADV_HUGEPAGE);
}

FrameworkHooks Host::hooks() const {
  return {.current_stream =
              [this](Device gpu) {
                const nb::gil_scoped_acquire gil;
                void* stream = nullptr;
                if (api_->current_stream(nb::device::cuda::value, gpu.index, &stream) != 0)
                  nb::raise_python_error();
                return stream;
              },
          .threads =
              [this] {
                const nb::gil_scoped_acquire gil;
                return nb::cast<int>(threads_());
              },
          .allocate = [this](std::size_t bytes, Device device) -> std::shared_ptr<void> {
            if (device == Device::cpu() && bytes <= small_scratch)
              return std::make_shared_for_overwrite<std::byte[]>(bytes);
            const nb::gil_scoped_acquire gil;
            nb::object tensor = allocate_((bytes + sizeof(float) - 1) / sizeof(float),
                                          device == Device::cpu() ? -1 : device.index);
            void* const memory = view_of(tensor).data();
            return std::shared_ptr<void>(memory, [held = tensor.release()](void*) {
              const nb::gil_scoped_acquire again;
              held.dec_ref();
            });
          }};
}

}  // namespace dlops::python
