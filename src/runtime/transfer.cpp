#include "dlops/runtime/transfer.hpp"

#include <fmt/core.h>

#include "core/backend.hpp"
#include "core/checker.hpp"
#include "dlops/core/error.hpp"
#include "runtime/future.hpp"
#include "runtime/ledger.hpp"

namespace dlops::inline v1 {

namespace {

using core::MemoryKind;

/// So that a host that runs ahead of its stream does not pin all the memory that it may.
constexpr std::size_t most_queued_upload_bytes = 256 << 20;
/// A download that is waited for at once needs no more to keep the bus busy.
constexpr std::size_t chunks_in_flight = 2;

std::size_t bytes_of(const ConstTensorView& view) { return view.numel() * size_of(view.dtype()); }

/// Checks a transfer, and on the CPU makes it. Returns the kind of the host's memory if the device
/// has anything to copy.
std::optional<MemoryKind> begin_transfer(const Stream& stream, const ConstTensorView& source,
                                         const TensorView& destination, bool to_host) {
  const core::StreamTurn turn(stream);
  const std::string_view name = to_host ? "download" : "upload";
  const char* source_name = to_host ? "device" : "host";
  const char* destination_name = to_host ? "host" : "device";
  const ConstTensorView host = to_host ? destination : source;
  if (host.device() != Device::cpu()) {
    throw InvalidArgument(
        fmt::format("{}: host is on {}, not on the CPU", name, to_string(host.device())));
  }
  core::Checker(name, to_host ? stream.device() : Device::cpu(), turn->footprints())
      .input(source_name, source);
  core::Checker checker(name, to_host ? Device::cpu() : stream.device(), turn->footprints());
  checker.output(destination_name, destination);
  checker.shape(destination_name, destination, source.shape());
  if (source.dtype() != destination.dtype()) {
    checker.fail(destination_name, "is {}, but {} is {}", to_string(destination.dtype()),
                 source_name, to_string(source.dtype()));
  }
  if (source.device() == destination.device()) {
    checker.input(source_name, source);
    checker.finish(turn->by_address);
  }
  if (turn->capturing())
    throw InvalidArgument(fmt::format("{}: a transfer cannot be captured in a graph", name));
  if (source.numel() == 0) return std::nullopt;
  if (!turn->timeline) {
    turn->copy(source, destination);
    return std::nullopt;
  }
  const MemoryKind kind = turn->kind_of(core::reach_of(host));
  if (kind == MemoryKind::device) checker.fail("host", "points to a GPU's memory");
  turn->ledger->note_use(to_host ? source : ConstTensorView(destination));
  return kind;
}

struct Enqueued {
  core::SharedFence end;
  bool host_is_pooled;
};

/// The one place where bytes cross the bus.
Enqueued enqueue(const Stream& stream, const void* source, void* destination, std::size_t bytes,
                 bool to_host) {
  const core::StreamTurn turn(stream);
  turn->transfer(source, destination, bytes);
  const core::Work copy{turn->timeline, turn->timeline->ticket()};
  const bool pooled = turn->pinned.note_use(to_host ? destination : source, copy).found;
  return {turn->timeline->record(), pooled};
}

void wait_for_room(const Stream& stream, std::size_t bytes) {
  while (true) {
    core::SharedFence oldest;
    {
      const core::StreamTurn turn(stream);
      core::Ledger& ledger = *turn->ledger;
      for (; !ledger.uploads.empty() && ledger.uploads.front().first->done();
           ledger.uploads.pop_front())
        ledger.upload_bytes -= ledger.uploads.front().second;
      if (ledger.upload_bytes + bytes <= most_queued_upload_bytes) return;
      oldest = ledger.uploads.front().first;
    }
    oldest->wait();
  }
}

core::SharedFence upload_staged(const Stream& stream, const ConstTensorView& host, void* device) {
  Tensor packed;
  if (!host.contiguous()) {
    const Stream cpu;
    packed = Tensor(host.shape(), host.dtype(), cpu);
    core::StreamTurn(cpu)->copy(host, packed);
  }
  const auto* source =
      static_cast<const std::byte*>(packed.present() ? packed.data() : host.data());
  const std::size_t total = bytes_of(host);
  const std::size_t step = core::chunk_size(total, stream.state().pinned);
  core::SharedFence end;
  for (std::size_t offset = 0; offset < total; offset += step) {
    const std::size_t bytes = std::min(step, total - offset);
    wait_for_room(stream, bytes);
    const core::Chunk chunk(stream.state().pinned, bytes);
    core::copy_on_host(source + offset, chunk.data(), bytes);
    end = enqueue(stream, chunk.data(), static_cast<std::byte*>(device) + offset, bytes, false).end;
    const core::StreamTurn turn(stream);
    turn->ledger->uploads.emplace_back(end, bytes);
    turn->ledger->upload_bytes += bytes;
  }
  return end;
}

/// Whether `upload` should let the device read the memory where it lies, and wait for that.
bool is_worth_waiting_for(const Stream& stream, MemoryKind kind, std::size_t bytes) {
  // The host may not touch managed memory while the GPU works on it.
  if (kind == MemoryKind::managed) return true;
  constexpr std::size_t cheap_to_stage = 1 << 20;
  return bytes > cheap_to_stage && core::StreamTurn(stream)->idle();
}

Future<> start_upload(const Stream& stream, const ConstTensorView& host, const TensorView& device,
                      bool host_stays) {
  const core::ProfilerRange range("upload");
  const std::optional<MemoryKind> kind = begin_transfer(stream, host, device, false);
  if (!kind) return {};
  const auto transfer = std::make_shared<detail::Transfer>(stream);
  Tensor packed;
  if (!device.contiguous()) packed = Tensor(device.shape(), device.dtype(), stream);
  void* const destination = packed.present() ? packed.data() : device.data();
  if (kind != MemoryKind::pageable && host.contiguous() &&
      (host_stays || is_worth_waiting_for(stream, *kind, bytes_of(host)))) {
    const Enqueued copy = enqueue(stream, host.data(), destination, bytes_of(host), false);
    transfer->end = copy.end;
    transfer->finishes_when_dropped = !host_stays || !copy.host_is_pooled;
  } else {
    if (kind == MemoryKind::managed) stream.record().wait();
    transfer->end = upload_staged(stream, host, destination);
  }
  if (packed.present()) {
    const core::StreamTurn turn(stream);
    turn->copy(packed, device);
    transfer->end = turn->timeline->record();
  }
  return Future<>(transfer);
}

/// At most `most_chunks` are left for later to land.
Future<> start_download(const Stream& stream, const ConstTensorView& device, const TensorView& host,
                        std::shared_ptr<void> owner, std::size_t most_chunks) {
  const core::ProfilerRange range("download");
  const std::optional<MemoryKind> kind = begin_transfer(stream, device, host, true);
  const auto transfer = std::make_shared<detail::Transfer>(stream);
  if (!kind) return Future<>(transfer);
  Tensor packed;
  if (!device.contiguous()) {
    packed = Tensor(device.shape(), device.dtype(), stream);
    core::StreamTurn(stream)->copy(device, packed);
  }
  const auto* source =
      static_cast<const std::byte*>(packed.present() ? packed.data() : device.data());
  const std::size_t total = bytes_of(host);
  const bool is_callers = !owner;
  using Target = core::Landing::Target;
  Target target = kind == MemoryKind::pageable ? Target::pageable : Target::reachable_by_device;
  if (!is_callers) target = Target::owned;
  // A direct copy would overtake the landings before it.
  if (target == Target::reachable_by_device && host.contiguous() &&
      !core::Landing::any_of(stream.state(), target)) {
    transfer->end = enqueue(stream, source, host.data(), total, true).end;
  } else {
    transfer->landing =
        std::make_shared<core::Landing>(stream.state(), host, target, std::move(owner));
    const std::size_t step = core::chunk_size(total, stream.state().pinned);
    for (std::size_t offset = 0; offset < total; offset += step) {
      const std::size_t bytes = std::min(step, total - offset);
      core::Chunk chunk(stream.state().pinned, bytes);
      transfer->end = enqueue(stream, source + offset, chunk.data(), bytes, true).end;
      transfer->landing->add(std::move(chunk), transfer->end, offset, bytes);
      transfer->landing->land(most_chunks);
    }
  }
  transfer->finishes_when_dropped = is_callers;
  return Future<>(transfer);
}

constexpr std::size_t any_number = std::numeric_limits<std::size_t>::max();

}  // namespace

void upload(const Stream& stream, const ConstTensorView& host, const TensorView& device) {
  start_upload(stream, host, device, false);
}

Future<> upload_async(const Stream& stream, const ConstTensorView& host, const TensorView& device) {
  return start_upload(stream, host, device, true);
}

void download(const Stream& stream, const ConstTensorView& device, const TensorView& host) {
  start_download(stream, device, host, nullptr, chunks_in_flight).get();
}

Future<> download_async(const Stream& stream, const ConstTensorView& device,
                        const TensorView& host) {
  return start_download(stream, device, host, nullptr, any_number);
}

Future<> detail::download_owned(const Stream& stream, const ConstTensorView& device,
                                const TensorView& host, std::shared_ptr<void> owner) {
  return start_download(stream, device, host, std::move(owner), any_number);
}

}  // namespace dlops::inline v1
