#pragma once

#include <cupti.h>

#include <functional>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>

namespace benchmarks {

struct CudaCalls {
  std::map<std::string, int> on_this_thread, on_others;
};

/// Counts by name the calls to CUDA's driver, which the runtime's come down to, during `work`.
inline CudaCalls cuda_calls_in(const std::function<void()>& work) {
  // Static, because another thread may still be in the callback after it has been removed.
  static std::mutex mutex;
  static CudaCalls calls;
  static std::thread::id caller;
  const auto require = [](CUptiResult status) {
    if (status != CUPTI_SUCCESS)
      throw std::runtime_error("CUPTI's error " + std::to_string(status));
  };
  const auto count = [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void* data) {
    const auto& call = *static_cast<const CUpti_CallbackData*>(data);
    if (call.callbackSite != CUPTI_API_ENTER) return;
    const std::scoped_lock lock(mutex);
    ++(std::this_thread::get_id() == caller ? calls.on_this_thread
                                            : calls.on_others)[call.functionName];
  };
  caller = std::this_thread::get_id();
  CUpti_SubscriberHandle subscriber = nullptr;
  require(cuptiSubscribe(&subscriber, count, nullptr));
  require(cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API));
  work();
  require(cuptiUnsubscribe(subscriber));
  const std::scoped_lock lock(mutex);
  return std::exchange(calls, {});
}

}  // namespace benchmarks
