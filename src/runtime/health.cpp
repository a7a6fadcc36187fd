#include "dlops/runtime/health.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <mutex>
#include <set>

#include "core/backend.hpp"
#include "core/log.hpp"
#include "runtime/health.hpp"

namespace dlops {

namespace {

/// NVML comes with the driver, and some toolkits lack its header, so it is loaded when needed and
/// its few types are spelled out here.
class Nvml {
 public:
  using Gpu = void*;
  enum ErrorType : int { corrected, uncorrected };
  enum Counter : int { since_driver_load, lifetime };

  explicit Nvml(std::vector<std::string>& notes) : notes_(notes) {
    static const auto* const loaded = new Loaded;
    library_ = loaded->library;
    if (library_ == nullptr) notes_.push_back("NVML could not be loaded: " + loaded->failure);
    started_ = library_ != nullptr && call("NVML", "nvmlInit_v2");
  }
  // NVML counts its users, so the program's own use of it goes on.
  ~Nvml() {
    if (const auto stop = started_ ? find<>("nvmlShutdown") : nullptr) stop();
  }
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;

  [[nodiscard]] bool started() const { return started_; }

  /// If it fails, a note says why `subject` is missing.
  template <class... Arguments>
  bool call(std::string_view subject, const char* function, Arguments... arguments) {
    constexpr int success = 0;
    constexpr int not_supported = 3;
    const auto found = find<Arguments...>(function);
    const int status = found != nullptr ? found(arguments...) : not_supported;
    if (status == success) return true;
    const auto describe =
        reinterpret_cast<const char* (*)(int)>(dlsym(library_, "nvmlErrorString"));
    notes_.push_back(status == not_supported
                         ? fmt::format("{}: not supported.", subject)
                         : fmt::format("{}: could not be read ({}, NVML's error {}).", subject,
                                       describe != nullptr ? describe(status) : function, status));
    return false;
  }

 private:
  struct Loaded {
    void* library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    std::string failure = library == nullptr ? dlerror() : "";
  };

  template <class... Arguments>
  auto find(const char* function) const -> int (*)(Arguments...) {
    return reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, function));
  }

  std::vector<std::string>& notes_;
  void* library_ = nullptr;
  bool started_ = false;
};

ErrorCounts read_counts(Nvml& nvml, Nvml::Gpu gpu, Nvml::Counter counter, std::string_view period) {
  const auto read = [&](Nvml::ErrorType type, std::string_view name) {
    unsigned long long count = 0;
    const bool known =
        nvml.call(fmt::format("{} errors {}", name, period), "nvmlDeviceGetTotalEccErrors", gpu,
                  int{type}, int{counter}, &count);
    return known ? std::optional<std::uint64_t>(count) : std::nullopt;
  };
  return {read(Nvml::corrected, "Corrected"), read(Nvml::uncorrected, "Uncorrected")};
}

void read_health(const std::string& bus_id, DeviceHealth& health) {
  Nvml nvml(health.notes);
  Nvml::Gpu gpu = nullptr;
  // By its place on the bus, because NVML numbers the GPUs differently.
  if (!nvml.started() ||
      !nvml.call("The GPU at " + bus_id, "nvmlDeviceGetHandleByPciBusId_v2", bus_id.c_str(), &gpu))
    return;
  int mode = 0, next_mode = 0;
  if (nvml.call("ECC", "nvmlDeviceGetEccMode", gpu, &mode, &next_mode)) {
    health.ecc_enabled = mode != 0;
    health.ecc_enabled_after_reboot = next_mode != 0;
  }
  health.since_driver_load =
      read_counts(nvml, gpu, Nvml::since_driver_load, "since the driver was loaded");
  health.lifetime = read_counts(nvml, gpu, Nvml::lifetime, "in the card's life");
  unsigned corrected = 0, uncorrected = 0, pending = 0, failed = 0;
  if (nvml.call("Remapped rows", "nvmlDeviceGetRemappedRows", gpu, &corrected, &uncorrected,
                &pending, &failed))
    health.remapped_rows = {corrected, uncorrected, pending != 0, failed != 0};
}

enum class Occasion : std::uint8_t { look, warning };

bool is_first(Occasion occasion, Device device) {
  static auto* const mutex = new std::mutex;
  static auto* const past = new std::set<std::pair<Occasion, int>>;
  const std::scoped_lock lock(*mutex);
  return past->emplace(occasion, device.index).second;
}

}  // namespace

DeviceHealth v1::device_health(Device device) {
  DeviceHealth health;
  const core::Hardware hardware = core::backend_of(device).hardware(device.index);
  if (hardware.bus_id.empty()) {
    health.notes.emplace_back("Only a GPU reports its health.");
    return health;
  }
  read_health(hardware.bus_id, health);
  if (health.ecc_enabled == false && is_first(Occasion::warning, device)) {
    core::log(LogLevel::warn,
              fmt::format("ECC is off on {}, so a flipped bit in its memory would go unnoticed. "
                          "Checksums, DLOPS_VERIFY and `dlops selftest` can find faults.",
                          to_string(device)));
  }
  return health;
}

void core::warn_if_ecc_is_off(Device device) {
  if (device.kind == DeviceKind::cuda && is_first(Occasion::look, device) &&
      !backend_of(device).hardware(device.index).ecc_enabled)
    device_health(device);
}

}  // namespace dlops
