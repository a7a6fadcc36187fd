#pragma once

#include <cudnn.h>

#include <array>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include "common/agreement.hpp"
#include "common/lstm_case.hpp"
#include "common/replay.hpp"

namespace benchmarks {

inline void check(cudnnStatus_t status, const std::string& action) {
  if (status != CUDNN_STATUS_SUCCESS)
    throw std::runtime_error(action + ": " + cudnnGetErrorString(status));
}

/// One of cuDNN's algorithms in true fp32, or on tensor cores for 16 bits, called directly on a
/// copy of a case. Its weights are in its own layout already, and its sequences are packed, so it
/// computes no padding.
class CudnnPeer {
 public:
  CudnnPeer(const dlops::Stream& stream, const LstmShape& shape, const dlops::LstmBackward& ours,
            cudnnRNNAlgo_t algorithm)
      : stream_(stream),
        shape_(shape),
        ours_(ours),
        x_(packed(ours.forward.x)),
        grad_y_(packed(ours.grad_y)),
        y_(zeros(grad_y_.shape())),
        grad_x_(zeros(x_.shape())),
        hn_(zeros(ours.grad_hn.shape())),
        cn_(zeros(ours.grad_cn.shape())),
        grad_h0_(zeros(hn_.shape())),
        grad_c0_(zeros(cn_.shape())),
        c0_(zeros(cn_.shape())),
        grad_cn_(zeros(cn_.shape())) {
    // cuDNN's cell states have the dtype of the rest.
    dlops::run(stream, dlops::Copy{ours.forward.c0, c0_});
    dlops::run(stream, dlops::Copy{ours.grad_cn, grad_cn_});
    check(cudnnSetStream(handle_.get(), native(stream)), "stream");
    check(cudnnSetDropoutDescriptor(dropout_.get(), handle_.get(), 0, nullptr, 0, 0), "dropout");
    check(cudnnSetRNNDescriptor_v8(rnn_.get(), algorithm, CUDNN_LSTM, CUDNN_RNN_DOUBLE_BIAS,
                                   shape.bidirectional ? CUDNN_BIDIRECTIONAL : CUDNN_UNIDIRECTIONAL,
                                   CUDNN_LINEAR_INPUT, data_type(), CUDNN_DATA_FLOAT,
                                   is_narrow() ? CUDNN_TENSOR_OP_MATH : CUDNN_FMA_MATH,
                                   shape.hidden, shape.hidden, shape.width(), shape.layers,
                                   dropout_.get(), CUDNN_RNN_PADDED_IO_DISABLED),
          "descriptor");
    if (algorithm == CUDNN_RNN_ALGO_PERSIST_DYNAMIC)
      check(cudnnBuildRNNDynamic(handle_.get(), rnn_.get(), shape.batch), "build");
    check(cudnnGetRNNWeightSpaceSize(handle_.get(), rnn_.get(), &weight_bytes_), "weight size");
    check(cudnnGetRNNTempSpaceSizes(handle_.get(), rnn_.get(), CUDNN_FWD_MODE_TRAINING,
                                    x_layout_.get(), &work_bytes_, &reserve_bytes_),
          "work size");
    weights_ = zero_bytes(weight_bytes_);
    grad_weights_ = zero_bytes(weight_bytes_);
    work_ = zero_bytes(work_bytes_);
    reserve_ = zero_bytes(reserve_bytes_);
    for_each_weight(ours.forward.weights, weights_, [&](const auto& our, const auto& their) {
      dlops::run(stream_, dlops::Copy{our, their});
    });
  }

  [[nodiscard]] std::size_t reserve_bytes() const { return reserve_bytes_; }

  /// Both passes.
  void run() const {
    const void* const h0 = ours_.forward.h0.data();
    const void* const c0 = c0_.data();
    check(
        cudnnRNNForward(handle_.get(), rnn_.get(), CUDNN_FWD_MODE_TRAINING, nullptr,
                        x_layout_.get(), x_.data(), y_layout_.get(), y_.data(), h_layout_.get(), h0,
                        hn_.data(), c_layout_.get(), c0, cn_.data(), weight_bytes_, weights_.data(),
                        work_bytes_, work_.data(), reserve_bytes_, reserve_.data()),
        "forward");
    check(cudnnRNNBackwardData_v8(handle_.get(), rnn_.get(), nullptr, y_layout_.get(), y_.data(),
                                  grad_y_.data(), x_layout_.get(), grad_x_.data(), h_layout_.get(),
                                  h0, ours_.grad_hn.data(), grad_h0_.data(), c_layout_.get(), c0,
                                  grad_cn_.data(), grad_c0_.data(), weight_bytes_, weights_.data(),
                                  work_bytes_, work_.data(), reserve_bytes_, reserve_.data()),
          "backward");
    // cuDNN can only add to a weight's gradient.
    check(cudaMemsetAsync(grad_weights_.data(), 0, weight_bytes_, native(stream_)));
    check(cudnnRNNBackwardWeights_v8(
              handle_.get(), rnn_.get(), CUDNN_WGRAD_MODE_ADD, nullptr, x_layout_.get(), x_.data(),
              h_layout_.get(), h0, y_layout_.get(), y_.data(), weight_bytes_, grad_weights_.data(),
              work_bytes_, work_.data(), reserve_bytes_, reserve_.data()),
          "weight gradient");
  }

  /// Throws unless both have left the same results.
  void check_results() const {
    const dlops::Tensor our_y = packed(ours_.forward.y);
    const dlops::Tensor our_grad_x = packed(ours_.grad_x);
    const auto agree = [&](const dlops::ConstTensorView& our, const dlops::ConstTensorView& their,
                           const char* name) {
      // In 16 bits, cuDNN rounds its gates and cell state at every step.
      require_agreement(stream_, their, our, name, is_narrow() ? 4 : 1);
    };
    agree(our_y, y_, "y");
    agree(our_grad_x, grad_x_, "grad_x");
    agree(ours_.forward.hn, hn_, "hn");
    agree(ours_.forward.cn, cn_, "cn");
    agree(ours_.grad_h0, grad_h0_, "grad_h0");
    agree(ours_.grad_c0, grad_c0_, "grad_c0");
    for_each_weight(ours_.grad_weights, grad_weights_, [&](const auto& our, const auto& their) {
      agree(our, their, "a weight's gradient");
    });
  }

  /// Clears some results of each pass on both sides, so that a stale one cannot pass the check.
  void clear_results() const {
    for (const dlops::TensorView& view : std::initializer_list<dlops::TensorView>{
             y_, grad_x_, grad_weights_, ours_.forward.y, ours_.grad_x})
      dlops::run(stream_, dlops::Fill{view, 0});
  }

 private:
  [[nodiscard]] dlops::DType dtype() const { return ours_.forward.x.dtype(); }
  [[nodiscard]] bool is_narrow() const { return dlops::is_narrow(dtype()); }
  [[nodiscard]] cudnnDataType_t data_type() const {
    if (!is_narrow()) return CUDNN_DATA_FLOAT;
    return dtype() == dlops::DType::f16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
  }

  template <class T>
  static std::shared_ptr<T> created(cudnnStatus_t (*create)(T**), cudnnStatus_t (*destroy)(T*)) {
    T* object = nullptr;
    check(create(&object), "create");
    return {object, destroy};
  }

  static std::shared_ptr<cudnnTensorStruct> new_tensor_layout() {
    return created(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
  }

  [[nodiscard]] std::shared_ptr<cudnnTensorStruct> state_layout(int columns) const {
    auto layout = new_tensor_layout();
    const std::array sizes{shape_.cells(), shape_.batch, columns};
    const std::array strides{shape_.batch * columns, columns, 1};
    check(cudnnSetTensorNdDescriptor(layout.get(), data_type(), 3, sizes.data(), strides.data()),
          "state");
    return layout;
  }

  [[nodiscard]] std::shared_ptr<cudnnRNNDataStruct> sequence_layout(int columns) const {
    auto layout = created(cudnnCreateRNNDataDescriptor, cudnnDestroyRNNDataDescriptor);
    check(
        cudnnSetRNNDataDescriptor(layout.get(), data_type(), CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED,
                                  shape_.steps, shape_.batch, columns, lengths_.data(), nullptr),
        "sequence");
    return layout;
  }

  [[nodiscard]] dlops::Tensor zeros(const dlops::Dims& shape) const {
    return dlops::Tensor::zeros(shape, dtype(), stream_);
  }
  [[nodiscard]] dlops::Tensor zero_bytes(std::size_t bytes) const {
    return zeros({static_cast<std::int64_t>(bytes / dlops::size_of(dtype())) + 1});
  }

  /// The real rows of each step, one step after another.
  [[nodiscard]] dlops::Tensor packed(const dlops::ConstTensorView& padded) const {
    dlops::Tensor rows = zeros({1, std::reduce(lengths_.begin(), lengths_.end()), padded.size(2)});
    std::int64_t done = 0;
    for (int step = 0; step < shape_.steps; ++step) {
      const auto real = std::ranges::count_if(lengths_, [&](int length) { return length > step; });
      dlops::run(stream_, dlops::Copy{padded.slice(0, step, step + 1).slice(1, 0, real),
                                      rows.slice(1, done, done + real)});
      done += real;
    }
    return rows;
  }

  /// Calls `visit(our, their)` for each gate's weights and biases, and for each projection.
  template <class Weights, class Visit>
  void for_each_weight(std::span<const Weights> list, const dlops::Tensor& space,
                       const Visit& visit) const {
    const auto matrix_layout = new_tensor_layout();
    const auto bias_layout = new_tensor_layout();
    const auto pair_up = [&](const dlops::ConstTensorView& our, void* their) {
      visit(our, dlops::TensorView{their, dtype(), dlops::Layout{our.shape()}, stream_.device()});
    };
    constexpr int projection_id = 8;
    for (int cell = 0; cell < shape_.cells(); ++cell) {
      for (int id = 0; id < projection_id + (shape_.projection > 0 ? 1 : 0); ++id) {
        void* matrix = nullptr;
        void* bias = nullptr;
        check(cudnnGetRNNWeightParams(handle_.get(), rnn_.get(), cell, weight_bytes_, space.data(),
                                      id, matrix_layout.get(), &matrix, bias_layout.get(), &bias),
              "weights");
        const Weights& each = list[cell];
        const std::int64_t top = std::int64_t{id % 4} * shape_.hidden;
        if (id == projection_id) {
          pair_up(each.weight_hr, matrix);
        } else {
          pair_up((id < 4 ? each.weight_ih : each.weight_hh).slice(0, top, top + shape_.hidden),
                  matrix);
          pair_up((id < 4 ? each.bias_ih : each.bias_hh).slice(0, top, top + shape_.hidden), bias);
        }
      }
    }
  }

  dlops::Stream stream_;
  LstmShape shape_;
  dlops::LstmBackward ours_;
  std::vector<int> lengths_ = shape_.lengths();
  std::shared_ptr<cudnnContext> handle_ = created(cudnnCreate, cudnnDestroy);
  std::shared_ptr<cudnnDropoutStruct> dropout_ =
      created(cudnnCreateDropoutDescriptor, cudnnDestroyDropoutDescriptor);
  std::shared_ptr<cudnnRNNStruct> rnn_ =
      created(cudnnCreateRNNDescriptor, cudnnDestroyRNNDescriptor);
  std::shared_ptr<cudnnRNNDataStruct> x_layout_ = sequence_layout(shape_.hidden);
  std::shared_ptr<cudnnRNNDataStruct> y_layout_ = sequence_layout(shape_.outputs());
  std::shared_ptr<cudnnTensorStruct> h_layout_ = state_layout(shape_.width());
  std::shared_ptr<cudnnTensorStruct> c_layout_ = state_layout(shape_.hidden);
  dlops::Tensor x_, grad_y_, y_, grad_x_, hn_, cn_, grad_h0_, grad_c0_, c0_, grad_cn_;
  std::size_t weight_bytes_ = 0, work_bytes_ = 0, reserve_bytes_ = 0;
  dlops::Tensor weights_, grad_weights_, work_, reserve_;
};

}  // namespace benchmarks
