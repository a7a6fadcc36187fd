#include "runtime/verification.hpp"

#include <fmt/core.h>
#include <charconv>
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
                    core::in_quotes(text)));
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
    text = fmt::format("{}: two runs of the kernel {} on {}", op, core::in_quotes(kernel),
                       to_string(device));
  }
  return text;
}

/// A call's outputs as regions. A strided one, or a table's touched rows, is packed into a copy
/// before each step.
class Outputs {
 public:
  explicit Outputs(const Stream& stream) : stream_(stream.state()) {
    const std::span<const core::Footprint> footprints = stream_.footprints();
    std::int64_t bytes = 0;
    for (const core::Footprint& output : footprints) {
      if (output.is_result()) bytes += room_for(output) * (is_packed(output) ? 2 : 1);
      if (gathers(output) && !output.only_rows->contiguous() && !ids_.present()) {
        ids_ = Tensor(output.only_rows->shape(), output.only_rows->dtype(), stream);
        stream_.copy(*output.only_rows, ids_);
      }
    }
    if (bytes > most_kept_bytes) memory_ = Tensor({bytes / 8}, DType::i64, stream);
    next_ = memory_.present() ? static_cast<std::byte*>(memory_.data()) : stream_.scratch(0, bytes);
    all_.reserve(footprints.size());
    for (const core::Footprint& output : footprints) {
      if (output.is_result() && elements_of(output) > 0) add(output);
    }
  }

  void take_step(core::RegionStep step, const std::string& call) const {
    const bool updated_only = step == core::RegionStep::stash;
    for (const Strided& each : strided_) {
      if (each.updated || !updated_only) stream_.copy(each.view, each.packed);
    }
    for (const core::RowCopy& rows : gathered_) stream_.copy_rows(rows);
    stream_.process(step, updated_only ? updated_ : all_, call);
    if (step != core::RegionStep::exchange) return;
    for (const Strided& each : strided_) {
      if (each.updated) stream_.copy(each.packed, each.view);
    }
    for (core::RowCopy rows : gathered_) {
      rows.to_table = true;
      stream_.copy_rows(rows);
    }
  }

 private:
  /// The stream keeps this much as scratch. Going to the pool would be a small call's main cost.
  static constexpr std::int64_t most_kept_bytes = 8 << 20;

  struct Strided {
    TensorView view, packed;
    bool updated;
  };

  /// Gathering doubles the traffic, so it pays only for fewer ids than half of the rows.
  static bool gathers(const core::Footprint& output) {
    return output.only_rows != nullptr && 2 * output.only_rows->numel() < output.layout->size(0);
  }
  static bool is_packed(const core::Footprint& output) {
    return gathers(output) || !output.layout->contiguous();
  }
  static std::int64_t elements_of(const core::Footprint& output) {
    return gathers(output) ? output.only_rows->numel() * output.layout->size(1)
                           : output.layout->numel();
  }
  static std::int64_t room_for(const core::Footprint& output) {
    return numerics::round_up(elements_of(output) * output.element_bytes,
                              static_cast<std::int64_t>(core::scratch_alignment));
  }

  void add(const core::Footprint& output) {
    const auto take = [&] { return std::exchange(next_, next_ + room_for(output)); };
    const Layout& layout = *output.layout;
    void* const own =
        reinterpret_cast<void*>(output.begin - (layout.lowest_offset() * output.element_bytes));
    void* const data = is_packed(output) ? take() : own;
    const bool updated = output.access == core::Access::update;
    if (gathers(output)) {
      const ConstTensorView& ids = *output.only_rows;
      gathered_.push_back({own, layout.size(0), layout.size(1), layout.stride(0), layout.stride(1),
                           ids_.present() ? ids_.data() : ids.data(), ids.dtype() == DType::i64,
                           ids.numel(), data, output.element_bytes, false});
    } else if (data != own) {
      strided_.push_back({{own, output.dtype, layout, stream_.device},
                          {data, output.dtype, Layout(layout.shape()), stream_.device},
                          updated});
    }
    all_.push_back({data, take(), elements_of(output), output.list, output.field, output.index,
                    output.dtype, updated, gathers(output)});
    if (updated) updated_.push_back(all_.back());
  }

  detail::StreamState& stream_;
  Tensor memory_, ids_;
  std::byte* next_ = nullptr;
  std::vector<core::Region> all_, updated_;
  std::vector<Strided> strided_;
  std::vector<core::RowCopy> gathered_;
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
  return static_cast<double>(phase >> 11) * 0x1p-53 < fraction && !stream.capturing();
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
      "{} gave different results: element {} of {}{} had the bits {:#x}, and then {:#x}. The "
      "hardware may be faulty; `dlops selftest` tests it.",
      *call, position, Checker::name(region.list, region.index, region.field),
      region.gathered ? "[ids]" : "", first, second));
}

}  // namespace dlops
