#include "cuda/lstm/cudnn/calls.hpp"

#include <fmt/core.h>
#include <array>

#include "cuda/runtime/vendor_handle.hpp"

namespace dlops::cuda::cudnn {

namespace {

template <class T>
std::shared_ptr<T> created(cudnnStatus_t (*create)(T**), cudnnStatus_t (*destroy)(T*)) {
  T* object = nullptr;
  check(create(&object), "create a descriptor");
  return {object, destroy};
}

std::shared_ptr<cudnnTensorStruct> new_layout() {
  return created(FROM_CUDNN(cudnnCreateTensorDescriptor), FROM_CUDNN(cudnnDestroyTensorDescriptor));
}

int narrow(std::int64_t size) { return static_cast<int>(size); }

std::shared_ptr<cudnnTensorStruct> state_layout(const core::LstmSizes& sizes,
                                                std::int64_t columns) {
  auto layout = new_layout();
  const std::array shape{narrow(sizes.cells()), narrow(sizes.samples), narrow(columns)};
  const std::array strides{shape[1] * shape[2], shape[2], 1};
  check(FROM_CUDNN(cudnnSetTensorNdDescriptor)(layout.get(), CUDNN_DATA_FLOAT, 3, shape.data(),
                                               strides.data()),
        "describe a state");
  return layout;
}

std::shared_ptr<cudnnRNNDataStruct> sequence_layout(const core::LstmSizes& sizes,
                                                    std::int64_t columns) {
  auto layout =
      created(FROM_CUDNN(cudnnCreateRNNDataDescriptor), FROM_CUDNN(cudnnDestroyRNNDataDescriptor));
  const std::vector<int> lengths(sizes.samples, narrow(sizes.steps));
  check(FROM_CUDNN(cudnnSetRNNDataDescriptor)(
            layout.get(), CUDNN_DATA_FLOAT, CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED,
            narrow(sizes.steps), narrow(sizes.samples), narrow(columns), lengths.data(), nullptr),
        "describe a sequence");
  return layout;
}

}  // namespace

const VendorLibrary& library() {
  static const auto* const opened = new VendorLibrary(fmt::format("libcudnn.so.{}", CUDNN_MAJOR));
  return *opened;
}

void check(cudnnStatus_t status, std::string_view action) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  const std::string message =
      fmt::format("cuDNN failed to {}: {}", action, FROM_CUDNN(cudnnGetErrorString)(status));
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) throw Unsupported(message);
  if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) throw OutOfMemory(message);
  throw DeviceError(message);
}

cudnnHandle_t handle_of(CudaStream& stream) {
  auto* const handle = borrow_handle<cudnnContext>(
      stream.dnn, stream.gpu,
      [](cudnnHandle_t* fresh) { check(FROM_CUDNN(cudnnCreate)(fresh), "start"); });
  check(FROM_CUDNN(cudnnSetStream)(handle, stream.native()), "use the stream");
  return handle;
}

Network::Network(cudnnHandle_t handle, Method method, const core::LstmSizes& sizes)
    : dropout(created(FROM_CUDNN(cudnnCreateDropoutDescriptor),
                      FROM_CUDNN(cudnnDestroyDropoutDescriptor))),
      descriptor(
          created(FROM_CUDNN(cudnnCreateRNNDescriptor), FROM_CUDNN(cudnnDestroyRNNDescriptor))) {
  check(FROM_CUDNN(cudnnSetDropoutDescriptor)(dropout.get(), handle, 0, nullptr, 0, 0),
        "turn dropout off");
  check(FROM_CUDNN(cudnnSetRNNDescriptor_v8)(
            descriptor.get(), method.algorithm, CUDNN_LSTM, CUDNN_RNN_DOUBLE_BIAS,
            sizes.directions == 2 ? CUDNN_BIDIRECTIONAL : CUDNN_UNIDIRECTIONAL, CUDNN_LINEAR_INPUT,
            CUDNN_DATA_FLOAT, CUDNN_DATA_FLOAT, method.math, narrow(sizes.inputs),
            narrow(sizes.hidden), narrow(sizes.width), narrow(sizes.layers), dropout.get(),
            CUDNN_RNN_PADDED_IO_DISABLED),
        "describe an LSTM");
  if (method.algorithm == CUDNN_RNN_ALGO_PERSIST_DYNAMIC)
    check(FROM_CUDNN(cudnnBuildRNNDynamic)(handle, descriptor.get(), narrow(sizes.samples)),
          "compile an LSTM");
}

Calls::Calls(cudnnHandle_t handle, const Network& network, const core::LstmSizes& sizes)
    : handle_(handle),
      network_(network.descriptor.get()),
      x_(sequence_layout(sizes, sizes.inputs)),
      y_(sequence_layout(sizes, sizes.outputs())),
      h_(state_layout(sizes, sizes.width)),
      c_(state_layout(sizes, sizes.hidden)),
      matrix_(new_layout()),
      bias_(new_layout()) {
  check(FROM_CUDNN(cudnnGetRNNWeightSpaceSize)(handle, network_, &space_.weights),
        "size the weights");
  check(FROM_CUDNN(cudnnGetRNNTempSpaceSizes)(handle, network_, CUDNN_FWD_MODE_INFERENCE, x_.get(),
                                              &space_.inference_work, &space_.reserve),
        "size its workspace");
  check(FROM_CUDNN(cudnnGetRNNTempSpaceSizes)(handle, network_, CUDNN_FWD_MODE_TRAINING, x_.get(),
                                              &space_.training_work, &space_.reserve),
        "size its workspace");
}

Calls::Place Calls::place_in(void* weights, int cell, int id) const {
  void* matrix = nullptr;
  void* bias = nullptr;
  check(FROM_CUDNN(cudnnGetRNNWeightParams)(handle_, network_, cell, space_.weights, weights, id,
                                            matrix_.get(), &matrix, bias_.get(), &bias),
        "place a weight");
  return {static_cast<float*>(matrix), static_cast<float*>(bias)};
}

void Calls::forward(const Arrays& arrays) const {
  const bool saves = arrays.reserve != nullptr;
  check(FROM_CUDNN(cudnnRNNForward)(
            handle_, network_, saves ? CUDNN_FWD_MODE_TRAINING : CUDNN_FWD_MODE_INFERENCE, nullptr,
            x_.get(), arrays.x, y_.get(), arrays.y, h_.get(), arrays.h0, arrays.hn, c_.get(),
            arrays.c0, arrays.cn, space_.weights, arrays.weights,
            saves ? space_.training_work : space_.inference_work, arrays.work,
            saves ? space_.reserve : 0, arrays.reserve),
        "run an LSTM");
}

void Calls::backward_data(const Arrays& arrays) const {
  check(FROM_CUDNN(cudnnRNNBackwardData_v8)(
            handle_, network_, nullptr, y_.get(), arrays.y, arrays.grad_y, x_.get(), arrays.grad_x,
            h_.get(), arrays.h0, arrays.grad_hn, arrays.grad_h0, c_.get(), arrays.c0,
            arrays.grad_cn, arrays.grad_c0, space_.weights, arrays.weights, space_.training_work,
            arrays.work, space_.reserve, arrays.reserve),
        "run an LSTM backward");
}

void Calls::backward_weights(const Arrays& arrays) const {
  check(FROM_CUDNN(cudnnRNNBackwardWeights_v8)(
            handle_, network_, CUDNN_WGRAD_MODE_ADD, nullptr, x_.get(), arrays.x, h_.get(),
            arrays.h0, y_.get(), arrays.y, space_.weights, arrays.grad_weights,
            space_.training_work, arrays.work, space_.reserve, arrays.reserve),
        "find an LSTM's weight gradients");
}

}  // namespace dlops::cuda::cudnn
