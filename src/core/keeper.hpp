#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

namespace dlops::core {

/// Owns what a recorded op points to, which its caller may drop after the call.
class Keeper {
 public:
  template <class T>
  T& keep(T value) {
    const auto held = std::make_shared<T>(std::move(value));
    kept_.push_back(held);
    return *held;
  }

  template <class T>
  void keep_list(std::span<const T>& list) {
    list = keep(std::vector<T>(list.begin(), list.end()));
  }

  /// What one recorded op leaves for later ones, by a key of their choice. Null at first.
  void*& shared(const void* key) { return shared_[key]; }

 private:
  std::vector<std::shared_ptr<void>> kept_;
  std::map<const void*, void*> shared_;
};

}  // namespace dlops::core
