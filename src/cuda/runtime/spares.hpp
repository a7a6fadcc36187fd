#pragma once

#include <mutex>
#include <optional>
#include <vector>

namespace dlops::cuda {

/// Things that are kept for reuse, because making them is slow or destroying them needs CUDA.
template <class T>
class Spares {
 public:
  void put(T spare) {
    const std::scoped_lock lock(mutex_);
    spares_.push_back(spare);
  }

  std::optional<T> take() {
    const std::scoped_lock lock(mutex_);
    if (spares_.empty()) return std::nullopt;
    const T spare = spares_.back();
    spares_.pop_back();
    return spare;
  }

 private:
  std::mutex mutex_;
  std::vector<T> spares_;
};

}  // namespace dlops::cuda
