#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "core/bad_index.hpp"
#include "core/regions.hpp"
#include "core/viewed_values.hpp"

namespace dlops::cuda {

/// At most one of its two parts is filled in. Their pointers lead to the host's constants.
struct Finding {
  core::BadIndex bad_index{};
  struct BadValue {
    const std::string_view* op;
    core::ViewedValue argument;
    double value;
  } bad_value{};
};

/// What the host reads. It lies in pinned memory, so that looking costs no CUDA call.
struct HostError {
  Finding finding;
  core::Mismatch mismatch;  ///< counts if `finding` is empty
  int flagged;              ///< written last

  [[noreturn]] void throw_error() const;
};

struct DeviceErrorState {
  int flagged;
};

/// A stream's error state. The graphs that were captured on the stream share it.
struct ErrorRecord {
  DeviceErrorState* device;
  HostError* host;

  [[nodiscard]] bool flagged() const {
    return std::atomic_ref(host->flagged).load(std::memory_order_acquire) != 0;
  }
};

#ifdef __CUDACC__
/// True for the first error only, whose finder then fills in the host's record and publishes it.
inline __device__ bool claim(const ErrorRecord& record) {
  return atomicCAS(&record.device->flagged, 0, 1) == 0;
}

inline __device__ void publish(const ErrorRecord& record, const Finding& finding) {
  record.host->finding = finding;
  __threadfence_system();
  *static_cast<volatile int*>(&record.host->flagged) = 1;
}

inline __device__ void raise(const ErrorRecord& record, const Finding& finding) {
  if (claim(record)) publish(record, finding);
}
#endif

/// The records of graphs that have outlived their stream. Any stream of the GPU reports these, as
/// otherwise such a graph would skip its updates for ever, unnoticed.
class OrphanedRecords {
 public:
  void adopt(std::shared_ptr<const ErrorRecord> record);
  /// Null if none is flagged.
  std::shared_ptr<const ErrorRecord> find_flagged() {
    return any_.load(std::memory_order_relaxed) ? search() : nullptr;
  }

 private:
  std::shared_ptr<const ErrorRecord> search();

  std::atomic<bool> any_ = false;
  std::mutex mutex_;
  std::vector<std::shared_ptr<const ErrorRecord>> records_;
};

}  // namespace dlops::cuda
