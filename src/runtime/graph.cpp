#include "dlops/runtime/graph.hpp"

#include "core/backend.hpp"
#include "dlops/core/error.hpp"
#include "runtime/capture.hpp"
#include "runtime/ledger.hpp"

namespace dlops {

void core::join_capture(const Stream& stream, const std::shared_ptr<Capture>& capture) {
  detail::StreamState& state = stream.state();
  capture->streams.push_back(stream);
  state.mutex.lock();
  state.capture = capture;
  state.ledger->forget_uses();
  if (state.timeline) {
    state.timeline->record();  // the last chance to learn when the earlier work ends
    state.timeline->set_stream(nullptr);
  }
}

inline namespace v1 {

namespace {

/// Held while a thread gathers several streams' locks, so that two cannot wait for each other.
std::recursive_mutex gathering;

void close(core::Capture& capture) {
  capture.open = false;
  for (const Stream& stream : capture.streams) {
    detail::StreamState& state = stream.state();
    state.capture.reset();
    state.ledger->forget_uses();
    if (state.timeline) state.timeline->set_stream(&state);
    state.mutex.unlock();
  }
  if (capture.calls.empty()) capture.streams.clear();
}

std::vector<std::unique_lock<std::recursive_mutex>> lock_if_several(
    const std::vector<Stream>& streams) {
  std::vector<std::unique_lock<std::recursive_mutex>> locks;
  if (streams.size() < 2) return locks;
  const std::scoped_lock lock(gathering);
  for (const Stream& stream : streams) locks.emplace_back(stream.state().mutex);
  return locks;
}

}  // namespace

struct Graph::State {
  explicit State(const Stream& on) : stream(on) {}
  ~State() { capture->timeline->end(last_replay); }
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  Stream stream;
  std::shared_ptr<core::Capture> capture = std::make_shared<core::Capture>();
  std::function<void()> launch;
  mutable core::SharedFence last_replay;
};

Graph Graph::capture(const Stream& stream, const std::function<void()>& enqueue) {
  if (!enqueue) throw InvalidArgument("Graph::capture: enqueue is empty");
  const auto graph = std::make_shared<State>(stream);
  const std::scoped_lock only_capture(gathering);
  const std::scoped_lock lock(stream.state().mutex);
  if (core::StreamTurn(stream)->capturing())
    throw InvalidArgument("Graph::capture: the stream is already being captured");
  stream.check();
  try {
    {
      const core::StreamTurn turn(stream);
      core::join_capture(stream, graph->capture);
      turn->begin_capture();
    }
    try {
      enqueue();
    } catch (...) {
      core::StreamTurn(stream)->abandon_capture();
      throw;
    }
    graph->launch = core::StreamTurn(stream)->end_capture();
  } catch (...) {
    close(*graph->capture);
    throw;
  }
  close(*graph->capture);
  return Graph(graph);
}

void Graph::replay() const {
  const core::ProfilerRange range("Graph::replay");
  const auto locks = lock_if_several(state_->capture->streams);
  const core::StreamTurn turn(state_->stream);
  if (turn->capturing())
    throw InvalidArgument("Graph::replay: the stream is being captured, and graphs do not nest");
  turn->throw_recorded_error();
  for (const std::function<void()>& call : state_->capture->calls) call();
  if (!state_->launch) return;
  turn->timeline->check_in();
  state_->launch();
  state_->last_replay = turn->timeline->record();
}

}  // namespace v1

}  // namespace dlops
