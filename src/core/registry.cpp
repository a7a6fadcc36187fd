#include <fmt/core.h>
#include <algorithm>
#include <map>
#include <mutex>
#include <sstream>

#include "core/backend.hpp"
#include "core/registry.hpp"
#include "core/text.hpp"
#include "dlops/core/error.hpp"
#include "dlops/core/tuning.hpp"
#include "tuning/choices.hpp"

namespace dlops {

namespace core {
namespace {

/// DLOPS_DISABLE_KERNELS holds names, or op:name, between commas.
bool is_disabled(const KernelInfo& kernel) {
  const std::string name = lowercase(kernel.name);
  const std::string qualified = lowercase(kernel.op) + ':' + name;
  std::istringstream list{lowercase(environment("DLOPS_DISABLE_KERNELS"))};
  for (std::string entry; std::getline(list >> std::ws, entry, ',');) {
    entry.erase(entry.find_last_not_of(" \t\r\n") + 1);
    if (entry == name || entry == qualified) return true;
  }
  return false;
}

struct Registry {
  std::mutex mutex;
  std::map<std::string, PublishedKernels, std::less<>> current;

  Registry() {
    KernelList built_in;
    cpu_backend.list_kernels(built_in);
    cuda_backend.list_kernels(built_in);
    std::map<std::string, KernelList> by_op;
    for (AnyKernel& kernel : built_in) {
      kernel.is_built_in = true;
      kernel.is_disabled = is_disabled(kernel.info);
      by_op[kernel.info.op].push_back(kernel);
    }
    for (auto& [op, kernels] : by_op) publish(op, std::move(kernels));
  }

  PublishedKernels& of(std::string_view op) { return current.at(std::string(op)); }

  void publish(std::string_view op, KernelList kernels) {
    current[std::string(op)].store(std::make_shared<const OpKernels>(
        OpKernels{std::move(kernels), std::make_shared<Choices>()}));
  }
};

/// Never destroyed, so that the destructors of global objects can still run ops.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

KernelList::iterator find(KernelList& kernels, std::string_view name) {
  return std::ranges::find_if(kernels,
                              [&](const AnyKernel& each) { return each.info.name == name; });
}

}  // namespace

const PublishedKernels& kernels_of(std::string_view op) {
  const std::scoped_lock lock(registry().mutex);
  return registry().of(op);
}

std::map<std::string, std::shared_ptr<const OpKernels>> all_kernels() {
  std::map<std::string, std::shared_ptr<const OpKernels>> all;
  const std::scoped_lock lock(registry().mutex);
  for (const auto& [op, kernels] : registry().current) all[op] = kernels.load();
  return all;
}

void register_kernel(AnyKernel kernel) {
  const std::scoped_lock lock(registry().mutex);
  const std::string op = kernel.info.op;
  KernelList kernels = registry().of(op).load()->kernels;
  const std::string& name = kernel.info.name;
  if (name.empty() || in_quotes(name) != '"' + name + '"') {
    throw InvalidArgument(
        fmt::format("add_kernel: a {} kernel needs a name of printable characters, not {}", op,
                    in_quotes(name)));
  }
  if (find(kernels, name) != kernels.end()) {
    throw InvalidArgument(
        fmt::format("add_kernel: {} already has a kernel named {}", op, in_quotes(name)));
  }
  kernel.is_disabled = is_disabled(kernel.info);
  kernels.insert(kernels.begin(), std::move(kernel));
  registry().publish(op, std::move(kernels));
}

void unregister_kernel(std::string_view op, std::string_view name) {
  std::shared_ptr<const OpKernels> old;  // so that the kernel's state is destroyed after unlocking
  const std::scoped_lock lock(registry().mutex);
  old = registry().of(op).load();
  KernelList kernels = old->kernels;
  const auto found = find(kernels, name);
  if (found == kernels.end()) {
    throw InvalidArgument(
        fmt::format("remove_kernel: {} has no kernel named {}", op, in_quotes(name)));
  }
  kernels.erase(found);
  registry().publish(op, std::move(kernels));
}

}  // namespace core

std::vector<KernelInfo> v1::list_kernels() {
  std::vector<KernelInfo> all;
  for (const auto& [op, list] : core::all_kernels()) {
    for (const core::AnyKernel& kernel : list->kernels) all.push_back(kernel.info);
  }
  return all;
}

void v1::clear_tuning() {
  const std::scoped_lock lock(core::registry().mutex);
  for (const auto& [op, list] : core::registry().current)
    core::registry().publish(op, list.load()->kernels);
}

}  // namespace dlops
