// What the Python benchmarks call through ctypes, so that dlops and PyTorch take turns in one
// process.

#include <dlops/dlops.hpp>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/synthetic.hpp"

namespace {

struct Bridge {
  std::optional<dlops::Stream> stream;
  std::optional<examples::SyntheticTask> task;
  dlops::Tensor saved;
  std::string error;
};

/// Null, or the message of what went wrong.
template <class Body>
const char* guarded(Bridge* bridge, const Body& body) {
  try {
    body();
    return nullptr;
  } catch (const std::exception& failure) {
    bridge->error = failure.what();
    return bridge->error.c_str();
  }
}

/// A tensor, as side_by_side.py describes it.
struct Described {
  void* data;
  const char* dtype;  ///< null if it is absent
  std::size_t rank;
  std::int64_t shape[3], strides[3];
};

dlops::TensorView view(const Bridge* bridge, const Described* tensor) {
  if (tensor == nullptr || tensor->dtype == nullptr) return {};
  const std::string_view name = tensor->dtype;
  const dlops::DType integer = name == "torch.int32" ? dlops::DType::i32 : dlops::DType::i64;
  const dlops::DType real = name == "torch.float32" ? dlops::DType::f32 : dlops::DType::bf16;
  const dlops::Layout layout(dlops::Dims(std::span(tensor->shape, tensor->rank)),
                             dlops::Dims(std::span(tensor->strides, tensor->rank)));
  return {tensor->data, name.starts_with("torch.int") ? integer : real, layout,
          bridge->stream->device()};
}

/// `list` has five tensors for each cell, in the order of the fields.
template <class Weights>
std::vector<Weights> lstm_list(const Bridge* bridge, const Described* list, int cells) {
  std::vector<Weights> weights;
  for (const Described* const end = list + (5 * cells); list != end; list += 5) {
    weights.push_back({view(bridge, list), view(bridge, list + 1), view(bridge, list + 2),
                       view(bridge, list + 3), view(bridge, list + 4)});
  }
  return weights;
}

}  // namespace

extern "C" {

Bridge* bridge_create() { return new Bridge; }

/// Runs on the CPU if `cuda_stream` is null.
const char* bridge_open(Bridge* bridge, void* cuda_stream, int threads) {
  return guarded(bridge, [&] {
    bridge->stream = cuda_stream == nullptr
                         ? dlops::Stream{dlops::Device::cpu(), {.threads = threads}}
                         : dlops::Stream::borrow(dlops::Device::cuda(0), cuda_stream);
    bridge->task.emplace(*bridge->stream, 0);
  });
}

const char* bridge_mlp_step(Bridge* bridge) {
  return guarded(bridge, [&] { bridge->task->step(); });
}

const char* bridge_mlp_loss(Bridge* bridge, float* loss) {
  return guarded(bridge, [&] { *loss = bridge->task->loss().get(); });
}

/// One product of a CPU layer, written over the operand that `pass` selects: 0 for y, 1 for x and
/// 2 for the weight.
const char* bridge_dense(Bridge* bridge, int pass, float* x, float* weight, float* y,
                         std::int64_t m, std::int64_t n, std::int64_t k) {
  return guarded(bridge, [&] {
    const dlops::TensorView in{x, {m, k}};
    const dlops::TensorView w{weight, {n, k}};
    const dlops::TensorView out{y, {m, n}};
    if (pass == 0) {
      dlops::run(*bridge->stream, dlops::DenseForward{.x = in, .weight = w, .y = out});
    } else if (pass == 1) {
      dlops::run(*bridge->stream, dlops::DenseBackward{.weight = w, .grad_y = out, .grad_x = in});
    } else {
      dlops::run(*bridge->stream, dlops::DenseBackward{.x = in, .grad_y = out, .grad_weight = w});
    }
  });
}

const char* bridge_copy(Bridge* bridge, const Described* source, const Described* destination) {
  return guarded(bridge, [&] {
    dlops::run(*bridge->stream, dlops::Copy{view(bridge, source), view(bridge, destination)});
  });
}

const char* bridge_fill(Bridge* bridge, const Described* out, double value) {
  return guarded(bridge,
                 [&] { dlops::run(*bridge->stream, dlops::Fill{view(bridge, out), value}); });
}

const char* bridge_dropout(Bridge* bridge, const Described* x, const Described* y, double p) {
  return guarded(bridge, [&] {
    dlops::run(*bridge->stream, dlops::Dropout{view(bridge, x), view(bridge, y), p});
  });
}

const char* bridge_checksum(Bridge* bridge, const Described* input, const Described* out) {
  return guarded(bridge, [&] {
    dlops::run(*bridge->stream, dlops::Checksum{view(bridge, input), view(bridge, out)});
  });
}

const char* bridge_embedding(Bridge* bridge, const Described* ids, const Described* weight,
                             const Described* y) {
  return guarded(bridge, [&] {
    dlops::run(*bridge->stream,
               dlops::EmbeddingForward{view(bridge, ids), view(bridge, weight), view(bridge, y)});
  });
}

/// Also reports the scratch, unless `scratch_bytes` is null.
const char* bridge_dense_gradient(Bridge* bridge, const Described* ids, const Described* grad_y,
                                  const Described* grad_weight, int fast,
                                  std::size_t* scratch_bytes) {
  return guarded(bridge, [&] {
    const dlops::EmbeddingBackward op{view(bridge, ids), view(bridge, grad_y),
                                      view(bridge, grad_weight)};
    const dlops::RunOptions options{.policy =
                                        fast != 0 ? dlops::Policy::Fast : dlops::Policy::Safe};
    if (scratch_bytes != nullptr)
      *scratch_bytes = dlops::scratch_bytes(*bridge->stream, op, options);
    dlops::run(*bridge->stream, op, options);
  });
}

const char* bridge_sparse_gradient(Bridge* bridge, const Described* ids, const Described* grad_y,
                                   std::int64_t table_rows, const Described* rows,
                                   const Described* values, const Described* count) {
  return guarded(bridge, [&] {
    dlops::run(*bridge->stream,
               dlops::EmbeddingBackward{.ids = view(bridge, ids),
                                        .grad_y = view(bridge, grad_y),
                                        .sparse = {table_rows, view(bridge, rows),
                                                   view(bridge, values), view(bridge, count)}});
  });
}

/// SGD without moments, Adagrad with the first, and Adam with both.
const char* bridge_row_update(Bridge* bridge, const Described* ids, const Described* grad_y,
                              const Described* step, const Described* weight,
                              const Described* first, const Described* second) {
  return guarded(bridge, [&] {
    dlops::RowUpdate update{.weight = view(bridge, weight), .step = view(bridge, step)};
    if (second != nullptr) {
      update.optimizer = dlops::RowAdam{view(bridge, first), view(bridge, second)};
    } else if (first != nullptr) {
      update.optimizer = dlops::RowAdagrad{view(bridge, first)};
    }
    dlops::run(*bridge->stream,
               dlops::EmbeddingBackward{
                   .ids = view(bridge, ids), .grad_y = view(bridge, grad_y), .update = update});
  });
}

/// Forward and backward.
const char* bridge_bags(Bridge* bridge, int mode, int fast, const Described* ids,
                        const Described* offsets, const Described* weight, const Described* y,
                        const Described* grad_y, const Described* grad_weight,
                        const Described* max_positions) {
  return guarded(bridge, [&] {
    const dlops::ScopedPolicy policy{fast != 0 ? dlops::Policy::Fast : dlops::Policy::Safe};
    const dlops::EmbeddingBagForward forward{.ids = view(bridge, ids),
                                             .offsets = view(bridge, offsets),
                                             .weight = view(bridge, weight),
                                             .y = view(bridge, y),
                                             .mode = static_cast<dlops::BagMode>(mode),
                                             .max_positions = view(bridge, max_positions)};
    dlops::run(*bridge->stream, forward);
    dlops::run(*bridge->stream,
               dlops::EmbeddingBagBackward{.ids = forward.ids,
                                           .offsets = forward.offsets,
                                           .grad_y = view(bridge, grad_y),
                                           .grad_weight = view(bridge, grad_weight),
                                           .mode = forward.mode,
                                           .max_positions = forward.max_positions});
  });
}

/// `tensors` is x, h0, c0, y, hn, cn and then the weights, and `gradients` has the same order.
/// Without gradients it is inference.
const char* bridge_lstm(Bridge* bridge, int cells, int bidirectional, const Described* lengths,
                        const Described* tensors, const Described* gradients) {
  return guarded(bridge, [&] {
    const auto weights = lstm_list<dlops::LstmWeights>(bridge, tensors + 6, cells);
    dlops::LstmSaved saved;
    const dlops::LstmForward forward{.x = view(bridge, tensors),
                                     .weights = weights,
                                     .y = view(bridge, tensors + 3),
                                     .h0 = view(bridge, tensors + 1),
                                     .c0 = view(bridge, tensors + 2),
                                     .hn = view(bridge, tensors + 4),
                                     .cn = view(bridge, tensors + 5),
                                     .lengths = view(bridge, lengths),
                                     .saved = gradients == nullptr ? nullptr : &saved,
                                     .bidirectional = bidirectional != 0};
    if (gradients != nullptr && bridge->saved.numel() < dlops::saved_size(forward))
      bridge->saved = {{dlops::saved_size(forward)}, dlops::DType::f32, *bridge->stream};
    saved.memory = bridge->saved;
    dlops::run(*bridge->stream, forward);
    if (gradients == nullptr) return;
    const auto grad_weights = lstm_list<dlops::LstmGradients>(bridge, gradients + 6, cells);
    dlops::run(*bridge->stream, dlops::LstmBackward{.forward = forward,
                                                    .grad_y = view(bridge, gradients + 3),
                                                    .grad_hn = view(bridge, gradients + 4),
                                                    .grad_cn = view(bridge, gradients + 5),
                                                    .grad_x = view(bridge, gradients),
                                                    .grad_weights = grad_weights,
                                                    .grad_h0 = view(bridge, gradients + 1),
                                                    .grad_c0 = view(bridge, gradients + 2)});
  });
}
}
