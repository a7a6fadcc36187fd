#pragma once

// cuDNN's calls for one problem, on packed arrays whose sequences all have every step.

#include <cudnn.h>
#include <memory>

#include "core/lowering/lstm_sizes.hpp"
#include "cuda/runtime/stream.hpp"
#include "cuda/runtime/vendor_library.hpp"
#include "dlops/core/error.hpp"

#define FROM_CUDNN(name) DLOPS_VENDOR_FUNCTION(cudnn::library(), decltype(name), name)

namespace dlops::cuda::cudnn {

const VendorLibrary& library();

/// Throws Unsupported if that is cuDNN's answer. `action` completes "cuDNN failed to ...".
void check(cudnnStatus_t status, std::string_view action);

/// The stream's, set to enqueue on it.
cudnnHandle_t handle_of(CudaStream& stream);

struct Method {
  cudnnRNNAlgo_t algorithm;
  cudnnMathType_t math = CUDNN_FMA_MATH;  ///< the default math would allow TF32
};

/// A method for layers of some sizes, on arrays in f32. Copies share the descriptors.
struct Network {
  /// The dynamic algorithm is compiled here, for the size of the batch.
  Network(cudnnHandle_t handle, Method method, const core::LstmSizes& sizes);

  std::shared_ptr<cudnnDropoutStruct> dropout;
  std::shared_ptr<cudnnRNNStruct> descriptor;
};

struct Space {
  std::size_t weights, inference_work, training_work, reserve;
};

struct Arrays {
  const float *x, *h0, *c0;
  float *y, *hn, *cn;
  const float *grad_y, *grad_hn, *grad_cn;
  float *grad_x, *grad_h0, *grad_c0;
  void *weights, *grad_weights, *work;
  void* reserve;  ///< null for inference
};

class Calls {
 public:
  Calls(cudnnHandle_t handle, const Network& network, const core::LstmSizes& sizes);

  [[nodiscard]] const Space& space() const { return space_; }

  /// Where a gate's rows and bias lie. Ids 0 to 3 are the input's gates, 4 to 7 the state's, and 8
  /// is the projection.
  struct Place {
    float *matrix, *bias;
  };
  [[nodiscard]] Place place_in(void* weights, int cell, int id) const;

  void forward(const Arrays& arrays) const;
  /// Overwrites the reserve, which `backward_weights` then reads.
  void backward_data(const Arrays& arrays) const;
  /// Adds to `grad_weights`.
  void backward_weights(const Arrays& arrays) const;

 private:
  cudnnHandle_t handle_;
  cudnnRNNDescriptor_t network_;
  std::shared_ptr<cudnnRNNDataStruct> x_, y_;
  std::shared_ptr<cudnnTensorStruct> h_, c_, matrix_, bias_;
  Space space_{};
};

}  // namespace dlops::cuda::cudnn
