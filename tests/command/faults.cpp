// Linked with the command's own objects, this makes the machine look broken. The environment
// variable FAULT picks the kernels that it adds.

#include <cstdlib>
#include <dlops/core/error.hpp>
#include <dlops/core/run.hpp>
#include <dlops/ops/copy.hpp>
#include <dlops/ops/dense.hpp>
#include <dlops/ops/gemm.hpp>
#include <dlops/ops/lstm.hpp>
#include <dlops/runtime/cpu_target.hpp>
#include <dlops/runtime/health.hpp>

// These two take the place of the library's. With no GPU visible, this one cannot be opened.
namespace dlops::inline v1 {

int cuda_device_count() { return 1; }

DeviceHealth device_health(Device device) {
  if (device == Device::cpu()) return {};
  return {.ecc_enabled = false,
          .since_driver_load = {.corrected = 0, .uncorrected = 3},
          .remapped_rows = RemappedRows{.corrected = 2, .failed = true},
          .notes = {"This GPU keeps no lifetime counts."}};
}

}  // namespace dlops::inline v1

namespace {

using namespace dlops;

void add_fill(const char* name, decltype(Kernel<Fill>::launch) launch,
              decltype(Kernel<Fill>::refusal) refusal = {}) {
  add_kernel<Fill>({.name = name,
                    .guarantee = Guarantee::portable,
                    .refusal = std::move(refusal),
                    .launch = std::move(launch)});
}

void fill(const Fill& op, bool flips_a_bit) {
  auto* const values = op.out.data<float>();
  for (std::int64_t index = 0; index < op.out.numel(); ++index)
    values[index] = static_cast<float>(op.value);
  if (flips_a_bit) *reinterpret_cast<unsigned char*>(values + op.out.numel() - 1) ^= 1U;
}

void do_nothing(const Fill&, const Stream&, std::span<std::byte>) {}

template <class... Ops>
void remove_cpu_kernels() {
  (remove_kernel<Ops>("cpu.vector"), ...);
}

bool add_faulty_kernels() {
  // These take nearly all of a pass's time.
  remove_cpu_kernels<Gemm, DenseForward, DenseBackward, LstmForward, LstmBackward>();

  const char* const variable = std::getenv("FAULT");
  const std::string_view fault = variable == nullptr ? "" : variable;
  if (fault == "wrong") {
    // Tested after the next, so only poison hides that one's right answer from it.
    add_fill("idle", do_nothing);
    add_fill("right", [](const Fill& op, auto&&...) { fill(op, false); });
    add_fill("wrong.on.last.target",
             [](const Fill& op, auto&&...) { fill(op, cpu_target() == cpu_targets().back()); });
  } else if (fault == "refuses") {
    add_fill("fussy", do_nothing, [](auto&&...) { return "it takes nothing"; });
  } else if (fault == "throws") {
    add_fill("throwing", [](auto&&...) { throw DeviceError("it fell off the bus"); });
  } else if (fault == "late") {
    add_fill("tiring", [calls = std::size_t{0}](const Fill& op, auto&&...) mutable {
      fill(op, ++calls > cpu_targets().size());
    });
  }
  return true;
}

[[maybe_unused]] const bool added = add_faulty_kernels();

}  // namespace
