#include <fmt/core.h>
#include <map>

#include "cuda/runtime/gpu.hpp"
#include "dlops/core/error.hpp"

namespace dlops::cuda {

void throw_failure(cudaError_t status, std::string_view action) {
  ignore(status);
  const std::string message = fmt::format("CUDA failed to {}: {} ({})", action,
                                          cudaGetErrorString(status), cudaGetErrorName(status));
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory(message);
  throw DeviceError(message);
}

int gpu_count() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  ignore(status);
  return status == cudaSuccess ? count : 0;
}

Gpu& Gpu::at(int index) {
  struct All {
    std::mutex mutex;
    std::map<int, Gpu*> gpus;
  };
  static auto* const all = new All;
  const std::scoped_lock lock(all->mutex);
  if (const auto found = all->gpus.find(index); found != all->gpus.end()) return *found->second;

  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  check(status, status == cudaErrorInsufficientDriver
                    ? "find a GPU, as NVIDIA's driver is missing or too old"
                    : "find a GPU");
  if (index < 0 || index >= count) {
    throw DeviceError(fmt::format("there is no GPU cuda:{}; this machine has {}", index, count));
  }
  return *all->gpus.emplace(index, new Gpu(index)).first->second;
}

Gpu::Gpu(int device) : index(device) {
  const RelaxedCapture relaxed;
  check(driver().retain_primary_context(&context_, index), "start the GPU");
  const CurrentGpu current(*this);
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "describe the GPU");
  name = properties.name;
  multiprocessors = properties.multiProcessorCount;
  max_shared_bytes = static_cast<int>(properties.sharedMemPerBlockOptin);
  multiprocessor_shared_bytes = static_cast<int>(properties.sharedMemPerMultiprocessor);
  capability = (10 * properties.major) + properties.minor;
  launches_at_once = properties.cooperativeLaunch != 0;

  cudaFuncAttributes probe{};
  check(cudaFuncGetAttributes(&probe, probe_kernel()),
        fmt::format("load kernels for the {} (does CMAKE_CUDA_ARCHITECTURES cover {}{}?)", name,
                    properties.major, properties.minor));
  has_mma = probe.ptxVersion >= 80;
  launches_early = probe.ptxVersion >= 90;

  bus_id = fmt::format("{:08x}:{:02x}:{:02x}.0", properties.pciDomainID, properties.pciBusID,
                       properties.pciDeviceID);
  ecc_enabled = properties.ECCEnabled != 0;
  prefetches = properties.concurrentManagedAccess != 0;
  side_stream_ = create_stream(Priority::normal);
  create_pool(properties);
}

cudaStream_t Gpu::create_stream(Priority priority) const {
  // Lower numbers go first, and the default is the least.
  int least = 0, greatest = 0;
  check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "create a stream");
  const int number = priority == Priority::normal ? least
                     : priority == Priority::high ? (least + greatest - 1) / 2
                                                  : greatest;
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, number), "create a stream");
  return stream;
}

// Contexts and not cudaSetDevice, which would start GPU 0 just to go back to it.
CUcontext Gpu::activate() const {
  CUcontext previous = nullptr;
  check(driver().get_current_context(&previous), "get the current device");
  if (previous != context_)
    check(driver().set_current_context(context_), "select the stream's device");
  return previous;
}

void Gpu::restore(CUcontext previous) const noexcept {
  if (previous != context_) driver().set_current_context(previous);
}

ErrorRecord Gpu::take_error_record() {
  ErrorRecord record = spare_records.take().value_or(ErrorRecord{});
  if (record.device == nullptr) {
    const RelaxedCapture relaxed;
    void* host = nullptr;
    check(cudaHostAlloc(&host, sizeof(HostError), cudaHostAllocMapped), "allocate pinned memory");
    record = {static_cast<DeviceErrorState*>(allocate_for_ever(sizeof(DeviceErrorState))),
              static_cast<HostError*>(host)};
  }
  clear(record);
  return record;
}

void Gpu::clear(ErrorRecord record) {
  // The host's flag first: while the device's is up, no kernel raises another.
  std::atomic_ref(record.host->flagged).store(0, std::memory_order_release);
  zero_now(record.device, sizeof(DeviceErrorState));
}

}  // namespace dlops::cuda
