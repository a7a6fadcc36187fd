#pragma once

// What the ops mean: PyTorch's formulas in float64, with the host's libm. Unlike the contract it
// says nothing about order or rounding, so it also judges kernels that do not promise the bits.

#include <map>
#include <string>
#include <vector>

#include "contract/host.hpp"
#include "reference/approx.hpp"
#include "support/any_op.hpp"
#include "support/array.hpp"

namespace dlops::test::reference {

using Values = std::vector<Approx>;

/// What an op should leave in each view that it may write.
class Estimates {
 public:
  /// Adds what the view holds if it accumulates. Does nothing if it is absent.
  void expect(const Gradient& out, Values values);
  [[nodiscard]] const Values& at(const void* address) const { return values_.at(address); }

 private:
  std::map<const void*, Values> values_;
};

/// Each takes a valid op on finite values in packed host memory, and changes none of them.
void estimate(const Gemm& op, Estimates& out);
void estimate(const DenseForward& op, Estimates& out);
void estimate(const DenseBackward& op, Estimates& out);
void estimate(const CrossEntropy& op, Estimates& out);
void estimate(const MseLoss& op, Estimates& out);
void estimate(const NllLoss& op, Estimates& out);
void estimate(const BceWithLogits& op, Estimates& out);
void estimate(const ActivationForward& op, Estimates& out);
void estimate(const ActivationBackward& op, Estimates& out);
void estimate(const LogSoftmaxForward& op, Estimates& out);
void estimate(const LogSoftmaxBackward& op, Estimates& out);
void estimate(const Sum& op, Estimates& out);
void estimate(const ClipGradNorm& op, Estimates& out);
void estimate(const Sgd& op, Estimates& out);
void estimate(const AdamW& op, Estimates& out);
void estimate(const Adagrad& op, Estimates& out);
void estimate(const Dropout& op, Estimates& out);
void estimate(const FillUniform& op, Estimates& out);
void estimate(const FillNormal& op, Estimates& out);
void estimate(const Copy& op, Estimates& out);
void estimate(const Fill& op, Estimates& out);
void estimate(const Checksum& op, Estimates& out);
void estimate(const EmbeddingForward& op, Estimates& out);
void estimate(const EmbeddingBackward& op, Estimates& out);
void estimate(const EmbeddingRenorm& op, Estimates& out);
void estimate(const EmbeddingBagForward& op, Estimates& out);
void estimate(const EmbeddingBagBackward& op, Estimates& out);
void estimate(const LstmForward& op, Estimates& out);
void estimate(const LstmBackward& op, Estimates& out);

Estimates estimate_any(const AnyOp& op);

/// Empty if every element is within `slack` times its error bound. A NaN passes only where the
/// answer is NaN, as for a mean over nothing.
std::string inaccuracy(const Array& got, const Values& wanted, double slack);

Values log_softmax(Values logits);

/// A hyperparameter, which a kernel rounds.
inline Approx option(const Scalar& scalar) { return rounded(number(scalar)); }

}  // namespace dlops::test::reference
