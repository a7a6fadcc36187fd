#pragma once

#include <map>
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
  bool is_built_in = false;
  bool is_disabled = false;  ///< by DLOPS_DISABLE_KERNELS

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

class Choices;

struct OpKernels {
  KernelList kernels;
  /// Those of Fast among these kernels, so a new list starts with none.
  std::shared_ptr<Choices> choices;
};

/// One op's kernels. A change publishes a new list, and calls in progress keep the old.
/// Not an atomic shared_ptr, whose load races with a store in libstdc++ 12.
class PublishedKernels {
 public:
  [[nodiscard]] std::shared_ptr<const OpKernels> load() const {
    const std::scoped_lock lock(mutex_);
    return list_;
  }

  void store(std::shared_ptr<const OpKernels> list) {
    const std::scoped_lock lock(mutex_);
    list_.swap(list);
  }

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const OpKernels> list_;
};

const PublishedKernels& kernels_of(std::string_view op);
/// By the op's name.
std::map<std::string, std::shared_ptr<const OpKernels>> all_kernels();
void register_kernel(AnyKernel kernel);
void unregister_kernel(std::string_view op, std::string_view name);

}  // namespace dlops::core
