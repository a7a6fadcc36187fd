#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "dlops/runtime/stream.hpp"

namespace dlops::inline v1 {

/// Ops that were recorded once and can be run many times, with the bits of direct calls. On a GPU
/// it is a CUDA graph. Copies refer to the same graph.
class DLOPS_API Graph {
 public:
  /// Calls `enqueue` once. The ops that it runs on `stream`, and on streams that wait for that
  /// one's events, are checked and recorded but not computed. Their numbers and addresses are
  /// frozen, so what changes between replays has to lie in a tensor. The tensors that they use keep
  /// their memory as long as the graph lives, temporaries too. Other threads' captures, and their
  /// calls on these streams, wait until `enqueue` has returned.
  static Graph capture(const Stream& stream, const std::function<void()>& enqueue);

  // Declared so that a move copies, and no Graph is ever empty.
  Graph(const Graph&) = default;
  Graph& operator=(const Graph&) = default;
  ~Graph() = default;

  /// Runs the ops on the stream that captured them. Like `run`, it first does the stream's `check`.
  void replay() const;

 private:
  struct State;
  explicit Graph(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace dlops::inline v1
