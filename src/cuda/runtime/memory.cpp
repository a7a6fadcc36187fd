// Where the pools get their memory, and what CUDA knows of an address.

#include <fmt/core.h>

#include "cuda/runtime/stream.hpp"
#include "runtime/pool.hpp"

namespace dlops::cuda {

namespace {

/// Null if CUDA has no more.
void* checked(cudaError_t status, void* const& memory, std::string_view action) {
  if (status != cudaErrorMemoryAllocation) check(status, action);
  ignore(status);
  return status == cudaSuccess ? memory : nullptr;
}

core::MemoryKind kind_at(const std::byte* address) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, address), "look up an address");
  switch (attributes.type) {
    case cudaMemoryTypeHost:
      return core::MemoryKind::pinned;
    case cudaMemoryTypeManaged:
      return core::MemoryKind::managed;
    case cudaMemoryTypeDevice:
      return core::MemoryKind::device;
    default:
      return core::MemoryKind::pageable;
  }
}

/// The allocation or registration that an address lies in. 0 if CUDA knows of none.
std::uint64_t buffer_at(const std::byte* address) {
  std::uint64_t id = 0;
  void* result = &id;
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_BUFFER_ID;
  check(driver().get_pointer_attributes(1, &attribute, &result,
                                        reinterpret_cast<CUdeviceptr>(address)),
        "look up an address");
  return id;
}

}  // namespace

void* Gpu::try_allocate(std::size_t bytes) const {
  void* memory = nullptr;
  return checked(system_pool_ == nullptr
                     ? cudaMalloc(&memory, bytes)
                     : cudaMallocFromPoolAsync(&memory, bytes, system_pool_, side_stream_),
                 memory, "allocate memory");
}

// From a pool of CUDA's, because cudaFree waits for the whole GPU. Maxwell has no such pools.
void Gpu::create_pool(const cudaDeviceProp& card) {
  if (card.memoryPoolsSupported != 0) {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, index};
    check(cudaMemPoolCreate(&system_pool_, &properties), "create a memory pool");
  }
  const auto allocate = [this](std::size_t bytes, void* /*stream*/) { return try_allocate(bytes); };
  const auto release = [this](void* memory, std::size_t /*bytes*/, void* /*stream*/) {
    check(system_pool_ == nullptr ? cudaFree(memory) : cudaFreeAsync(memory, side_stream_),
          "free memory");
  };
  const auto on_device = [this](const std::function<void()>& call, bool waits) {
    const CurrentGpu current(*this);
    const RelaxedCapture relaxed;
    call();
    // This is also when CUDA's pool gives what has been freed back to the system.
    if (waits) check(cudaStreamSynchronize(side_stream_), "finish an allocation");
  };
  pool = new detail::Pool({.name = fmt::format("memory on cuda:{}", index),
                           .cap = card.totalGlobalMem,
                           .system = {allocate, release},
                           .frees_slowly = system_pool_ == nullptr,
                           .side_stream = side_stream_,
                           .on_device = on_device});
}

detail::Pool& Gpu::pinned_pool() const {
  const auto allocate = [](std::size_t bytes, void* /*stream*/) {
    void* memory = nullptr;
    return checked(cudaHostAlloc(&memory, bytes, cudaHostAllocPortable), memory,
                   "allocate pinned memory");
  };
  const auto release = [](void* memory, std::size_t /*bytes*/, void* /*stream*/) {
    check(cudaFreeHost(memory), "free pinned memory");
  };
  // Any GPU will do, and this one has been started.
  const auto on_device = [this](const std::function<void()>& call, bool /*waits*/) {
    const CurrentGpu current(*this);
    const RelaxedCapture relaxed;
    call();
  };
  static auto* const shared = new detail::Pool({.name = "pinned memory",
                                                .cap = core::default_pinned_cap(),
                                                .system = {allocate, release},
                                                .pinned = true,
                                                .frees_slowly = true,
                                                .on_device = on_device});
  return *shared;
}

void* Gpu::allocate_for_ever(std::size_t bytes) const {
  const RelaxedCapture relaxed;
  void* const memory = try_allocate(bytes);
  if (memory == nullptr) throw_failure(cudaErrorMemoryAllocation, "allocate memory");
  check(cudaStreamSynchronize(side_stream_), "finish an allocation");
  return memory;
}

void Gpu::zero_now(void* memory, std::size_t bytes) const {
  const RelaxedCapture relaxed;
  check(cudaMemsetAsync(memory, 0, bytes, side_stream_), "clear memory");
  check(cudaStreamSynchronize(side_stream_), "clear memory");
}

core::MemoryKind CudaStream::kind_of(std::span<const std::byte> memory) const {
  const core::MemoryKind first = kind_at(memory.data());
  // A program may have registered its buffer in part or in pieces, which one copy cannot span.
  const bool is_partly_pinned =
      first == core::MemoryKind::pinned && buffer_at(memory.data()) != buffer_at(&memory.back());
  return is_partly_pinned ? core::MemoryKind::pageable : first;
}

void CudaStream::transfer(const void* source, void* destination, std::size_t bytes) {
  check(cudaMemcpyAsync(destination, source, bytes, cudaMemcpyDefault, native()),
        "copy between host and GPU");
}

bool CudaStream::try_prefetch(std::span<const std::byte> memory, bool to_host) {
  if (!gpu.prefetches) return false;
  const RelaxedCapture relaxed;
  const cudaMemLocation location{to_host ? cudaMemLocationTypeHost : cudaMemLocationTypeDevice,
                                 gpu.index};
#if CUDART_VERSION >= 13000
  const auto prefetch = cudaMemPrefetchAsync;
#else
  const auto prefetch = cudaMemPrefetchAsync_v2;
#endif
  check(prefetch(memory.data(), memory.size(), location, 0, native()), "prefetch managed memory");
  return true;
}

bool CudaStream::try_attach(std::span<const std::byte> memory) {
  if (is_legacy()) return false;
  const RelaxedCapture relaxed;
  CUdeviceptr start = 0;
  check(driver().get_address_range(&start, nullptr, reinterpret_cast<CUdeviceptr>(memory.data())),
        "find a managed allocation");
  check(cudaStreamAttachMemAsync(native(), reinterpret_cast<void*>(start), 0, cudaMemAttachSingle),
        "attach managed memory to a stream");
  return true;
}

}  // namespace dlops::cuda
