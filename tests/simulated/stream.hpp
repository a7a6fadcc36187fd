#pragma once

#include <future>

#include "core/backend.hpp"
#include "core/regions.hpp"
#include "runtime/capture.hpp"
#include "runtime/pool.hpp"
#include "simulated/machine.hpp"
#include "simulated/queue.hpp"

namespace dlops::test {

class SimulatedFence final : public core::Fence {
 public:
  using Time = std::chrono::steady_clock::time_point;

  explicit SimulatedFence(std::shared_future<Time> when) : passed(std::move(when)) {}

  [[nodiscard]] bool done() const override {
    return passed.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }
  void wait() const override { passed.wait(); }
  [[nodiscard]] std::chrono::duration<double> since(const Fence& start) const override {
    return passed.get() - static_cast<const SimulatedFence&>(start).passed.get();
  }

  const std::shared_future<Time> passed;
};

template <class Void>
BasicView<Void> on_cpu(const BasicView<Void>& view) {
  return {view.data(), view.dtype(), view};
}

/// A GPU stream whose work is done later, by the CPU's kernels, on the queue's thread.
class SimulatedStream final : public detail::StreamState {
 public:
  SimulatedStream(detail::Pool& device_pool, detail::Pool& pinned_pool, bool is_legacy)
      : StreamState(Device::cuda(), 1, device_pool, pinned_pool), is_legacy_(is_legacy) {
    handle = this;
  }
  ~SimulatedStream() override {
    timeline->set_stream(nullptr);
    for (void* const memory : scratch_) release(memory);
    timeline->end(new_fence(false));
    pool.collect();
  }

  /// `task` gets a CPU stream to work with. A capture's order is one that its graph allows.
  void enqueue(const std::function<void(const Stream&)>& task) {
    Queue::Task bound = [task, worker = worker_] { task(worker->stream); };
    capture ? recorded().push_back(std::move(bound)) : submit(std::move(bound));
  }

  void* allocate(std::size_t bytes) override {
    if (!capture) {
      timeline->check_in();
      return pool.allocate(bytes, this);
    }
    void* const memory = pool.allocate(bytes, nullptr);
    pool.note_use(memory, {timeline, core::last_ticket});
    return memory;
  }
  void release(void* memory) noexcept override {
    const std::scoped_lock lock(mutex);
    pool.release(memory, capture ? nullptr : this);
  }
  std::byte* scratch(std::size_t /*level*/, std::size_t bytes) override {
    return static_cast<std::byte*>(scratch_.emplace_back(allocate(bytes)));
  }

  void check_values(const core::ViewedValues& /*values*/) override {}
  void throw_recorded_error() override {
    if (!worker_->failed || capture) return;
    new_fence(false)->wait();
    worker_->failed = false;
    throw VerificationError(worker_->failure);
  }

  void copy(const ConstTensorView& source, const TensorView& destination) override {
    enqueue([=](const Stream& cpu) { cpu.state().copy(on_cpu(source), on_cpu(destination)); });
  }
  void copy_rows(const core::RowCopy& rows) override {
    enqueue([=](const Stream& cpu) { cpu.state().copy_rows(rows); });
  }
  void process(core::RegionStep step, std::span<const core::Region> regions,
               const std::string& call) override {
    enqueue([step, &call, kept = std::vector(regions.begin(), regions.end()),
             worker = worker_](const Stream& cpu) {
      try {
        cpu.state().process(step, kept, call);
      } catch (const VerificationError& error) {
        if (!worker->failed) worker->failure = error.what();
        worker->failed = true;
      }
    });
  }

  [[nodiscard]] bool capturing() const override { return capture != nullptr; }
  core::SharedFence new_fence(bool /*timed*/) override {
    const auto passed = std::make_shared<std::promise<SimulatedFence::Time>>();
    auto fence = std::make_shared<SimulatedFence>(passed->get_future());
    queue_.put([passed] { passed->set_value(std::chrono::steady_clock::now()); });
    return fence;
  }
  [[nodiscard]] bool idle() const override { return worker_->unfinished == 0; }
  void wait_for(const core::Fence& fence) override {
    if (!capture)
      submit([passed = static_cast<const SimulatedFence&>(fence).passed] { passed.wait(); });
  }

  [[nodiscard]] core::MemoryKind kind_of(std::span<const std::byte> memory) const override {
    return Machine::get().kind_at(memory.data());
  }
  void transfer(const void* source, void* destination, std::size_t bytes) override {
    for (const void* const end : {source, static_cast<const void*>(destination)}) {
      if (Machine::get().kind_at(static_cast<const std::byte*>(end)) == core::MemoryKind::pageable)
        throw std::logic_error("CUDA would block on pageable memory");
    }
    submit([=] { core::copy_on_host(source, destination, bytes); });
  }
  bool try_prefetch(std::span<const std::byte> /*memory*/, bool /*to_host*/) override {
    return Machine::get().prefetches;
  }
  bool try_attach(std::span<const std::byte> /*memory*/) override { return !is_legacy_; }

  std::function<void()> end_capture() override {
    return [this, tasks = recorded()] {
      for (const Queue::Task& task : tasks) submit(task);
    };
  }

 private:
  struct Worker {
    Stream stream{Device::cpu(), {.threads = 1}};
    std::atomic<bool> failed = false;
    std::string failure;
    std::atomic<int> unfinished = 0;  ///< tasks other than fences
  };

  void submit(Queue::Task work) {
    ++worker_->unfinished;
    queue_.put([work = std::move(work), worker = worker_] {
      work();
      --worker->unfinished;
    });
  }

  std::vector<Queue::Task>& recorded() {
    void*& tasks = capture->keeper.shared(nullptr);
    if (tasks == nullptr) tasks = &capture->keeper.keep(std::vector<Queue::Task>{});
    return *static_cast<std::vector<Queue::Task>*>(tasks);
  }

  bool is_legacy_;
  std::shared_ptr<Worker> worker_ = std::make_shared<Worker>();
  std::vector<void*> scratch_;
  Queue queue_;
};

}  // namespace dlops::test
