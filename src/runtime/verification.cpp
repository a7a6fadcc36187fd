#include "runtime/verification.hpp"

#include <fmt/core.h>
#include <charconv>
#include <cmath>
#include <map>

#include "core/checker.hpp"
#include "core/log.hpp"
#include "core/regions.hpp"
#include "core/text.hpp"
#include "dlops/core/error.hpp"
#include "dlops/core/verification.hpp"
#include "dlops/runtime/tensor.hpp"
#include "runtime/ledger.hpp"

namespace dlops {

namespace {

constexpr double unset = -1;
std::atomic<double> chosen_fraction{unset};

double environment_fraction() {
  static const double fraction = [] {
    const std::string_view text = core::environment("DLOPS_VERIFY");
    double value = 0;
    if (text.empty()) return value;
    const auto [end, status] = std::from_chars(text.begin(), text.end(), value);
    if (status == std::errc() && end == text.end() && core::probability.holds(value)) return value;
    throw InvalidArgument(
        fmt::format("DLOPS_VERIFY must be a fraction between 0 and 1, such as 0.01, not {}",
                    core::quoted(text)));
  }();
  return fraction;
}

/// Never destroyed: the device reports a mismatch later, perhaps after the kernel has been removed.
const std::string& description_of(std::string_view op, std::string_view kernel, Device device) {
  using Key = std::tuple<std::string_view, std::string, DeviceKind, int>;
  static auto* const mutex = new std::mutex;
  static auto* const texts = new std::map<Key, std::string>;
  const std::scoped_lock lock(*mutex);
  std::string& text = (*texts)[Key(op, kernel, device.kind, device.index)];
  if (text.empty()) {
    text = fmt::format("{}: two runs of the kernel {} on {}", op, core::quoted(kernel),
                       to_string(device));
  }
  return text;
}

/// A call's outputs as regions. A strided one is packed into a copy before each step.
class Outputs {
 public:
  explicit Outputs(const Stream& stream) : stream_(stream.state()) {
    constexpr auto unit = static_cast<std::int64_t>(core::scratch_alignment);
    const auto room_for = [&](const core::Footprint& output) {
      return numerics::round_up(output.layout->numel() * output.element_bytes, unit);
    };
    std::int64_t bytes = 0;
    for (const core::Footprint& output : stream_.footprints) {
      if (output.is_result()) bytes += room_for(output) * (output.layout->contiguous() ? 1 : 2);
    }
    memory_ = Tensor({bytes / 8}, DType::i64, stream);
    auto* next = static_cast<std::byte*>(memory_.data());
    for (const core::Footprint& output : stream_.footprints) {
      if (!output.is_result()) continue;
      const auto take = [&] { return std::exchange(next, next + room_for(output)); };
      const Layout& layout = *output.layout;
      void* data =
          reinterpret_cast<void*>(output.begin - (layout.lowest_offset() * output.element_bytes));
      const bool updated = output.access == core::Access::update;
      if (!layout.contiguous()) {
        const TensorView view{data, output.dtype, layout, stream_.device};
        data = take();
        strided_.push_back(
            {view, {data, output.dtype, Layout(layout.shape()), stream_.device}, updated});
      }
      all_.push_back({data, take(), layout.numel(), output.list, output.field, output.index,
                      output.dtype, updated});
      if (updated) updated_.push_back(all_.back());
    }
  }

  void take_step(core::RegionStep step, const std::string& call) const {
    const bool updated_only = step == core::RegionStep::stash;
    for (const Strided& each : strided_) {
      if (each.updated || !updated_only) stream_.copy(each.view, each.packed);
    }
    stream_.process(step, updated_only ? updated_ : all_, call);
    for (const Strided& each : strided_) {
      if (each.updated && step == core::RegionStep::exchange) stream_.copy(each.packed, each.view);
    }
  }

 private:
  struct Strided {
    TensorView view, packed;
    bool updated;
  };

  detail::StreamState& stream_;
  Tensor memory_;
  std::vector<core::Region> all_, updated_;
  std::vector<Strided> strided_;
};

}  // namespace

void v1::set_verification(double fraction) {
  if (!core::probability.holds(fraction)) {
    throw InvalidArgument(
        fmt::format("set_verification: fraction must be between 0 and 1, not {}", fraction));
  }
  chosen_fraction = fraction;
}

double v1::verification() {
  const double fraction = chosen_fraction.load(std::memory_order_relaxed);
  return fraction == unset ? environment_fraction() : fraction;
}

bool core::is_chosen_for_verification(detail::StreamState& stream) {
  const double fraction = verification();
  if (fraction == 0) return false;
  // Steps of the golden ratio round a circle. Unlike every n-th call, they reach each op of a loop.
  const std::uint64_t phase = stream.ledger->verification_phase += 0x9e3779b97f4a7c15;
  return std::ldexp(static_cast<double>(phase >> 11), -53) < fraction && !stream.capturing();
}

void core::launch_verified(const Stream& stream, std::string_view op, std::string_view kernel,
                           const std::function<void()>& launch) {
  std::optional<Outputs> outputs;
  try {
    outputs.emplace(stream);
  } catch (const OutOfMemory& error) {
    static std::atomic<bool> warned = false;
    log(warned.exchange(true) ? LogLevel::debug : LogLevel::warn,
        fmt::format("{} was not verified: {}", op, error.what()));
    launch();
    return;
  }
  const std::string& call = description_of(op, kernel, stream.device());
  outputs->take_step(RegionStep::stash, call);
  launch();
  outputs->take_step(RegionStep::exchange, call);
  launch();
  outputs->take_step(RegionStep::compare, call);
}

void core::Mismatch::throw_error() const {
  throw VerificationError(fmt::format(
      "{} gave different results: element {} of {} had the bits {:#x}, and then {:#x}. The "
      "hardware may be faulty; `dlops selftest` tests it.",
      *call, position, Checker::name(region.list, region.index, region.field), first, second));
}

}  // namespace dlops
