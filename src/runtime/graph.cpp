#include "dlops/runtime/graph.hpp"

#include "core/backend.hpp"
#include "dlops/core/error.hpp"
#include "runtime/capture.hpp"
#include "runtime/ledger.hpp"

namespace dlops {

bool core::join_capture(const Stream& stream, const std::shared_ptr<Capture>& capture) {
  detail::StreamState& state = stream.state();
  const std::scoped_lock lock(capture->mutex);
  if (!capture->open) return false;
  capture->streams.push_back(stream);
  state.capture = capture;
  state.ledger->forget_uses();
  if (state.timeline) {
    state.timeline->record();  // the last chance to learn when the earlier work ends
    state.timeline->set_stream(nullptr);
  }
  return true;
}

inline namespace v1 {

namespace {

void close(core::Capture& capture) {
  std::vector<Stream> streams;
  {
    const std::scoped_lock lock(capture.mutex);
    capture.open = false;
    streams.swap(capture.streams);
  }
  for (const Stream& stream : streams) {
    detail::StreamState& state = stream.state();
    const std::scoped_lock lock(state.mutex);
    state.capture.reset();
    state.ledger->forget_uses();
    if (state.timeline) state.timeline->set_stream(&state);
  }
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
  detail::StreamState& state = stream.state();
  // Throughout, so that other threads' calls wait instead of being captured.
  const std::scoped_lock lock(state.mutex);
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
