#pragma once

#include <memory>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

#include "dlops/core/kernel.hpp"

namespace dlops::core {

/// A Kernel<Op> with its type erased. `info.op` says which Op.
struct AnyKernel {
  KernelInfo info;
  std::shared_ptr<const void> kernel;

  template <class Op>
  explicit AnyKernel(Kernel<Op> typed)
      : info{std::string(Op::name), typed.name, typed.device, typed.guarantee, typed.math},
        kernel(std::make_shared<const Kernel<Op>>(std::move(typed))) {}

  template <class Op>
  [[nodiscard]] const Kernel<Op>& as() const {
    return *static_cast<const Kernel<Op>*>(kernel.get());
  }
};

using KernelList = std::vector<AnyKernel>;

/// One op's kernels. A change publishes a new list, and calls in progress keep the old.
/// Not an atomic shared_ptr, whose load races with a store in libstdc++ 12.
class PublishedKernels {
 public:
  [[nodiscard]] std::shared_ptr<const KernelList> load() const {
    const std::scoped_lock lock(mutex_);
    return list_;
  }

  void store(std::shared_ptr<const KernelList> list) {
    const std::scoped_lock lock(mutex_);
    list_.swap(list);
  }

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const KernelList> list_;
};

const PublishedKernels& kernels_of(std::string_view op);
void register_kernel(AnyKernel kernel);
void unregister_kernel(std::string_view op, std::string_view name);

}  // namespace dlops::core
