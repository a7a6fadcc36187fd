#include "cuda/kernels.hpp"
#include "cuda/embedding/embedding.hpp"

namespace dlops::cuda {

namespace {

using core::make_embedding_kernel;

constexpr DeviceKind on_gpu = DeviceKind::cuda;

/// With more ids or elements, the additions to a frequent row would queue for longer than a sort
/// takes. A larger table is zeroed sooner beside the sort.
std::string_view unless_atomics_suit(const EmbeddingBackward& op) {
  const bool is_small = op.ids.numel() <= most_atomic_additions && op.grad_y.numel() <= 1 << 18 &&
                        (op.grad_weight.accumulate || op.grad_weight.numel() <= 1 << 23);
  return is_small ? "" : "it takes only small problems";
}

std::string_view unless_atomics_suit(const EmbeddingBagBackward& op) {
  if (op.mode != BagMode::max) return "it takes only the mode max";
  return op.grad_y.size(0) <= merged_bags * most_atomic_additions ? ""
                                                                  : "it takes at most 32,768 bags";
}

template <class Op>
bool wants_only_dense(const Op& op) {
  return op.grad_weight.present() && !op.sparse.count.present() && !op.update.weight.present();
}

template <class Op>
Kernel<Op> few_ids_backward() {
  auto kernel = make_embedding_kernel<Op>("cuda.few_ids", on_gpu, few_ids_gradient);
  kernel.refusal = [others = kernel.refusal](const Op& op,
                                             const Stream& stream) -> std::string_view {
    if (!wants_only_dense(op)) return "it gives only a dense gradient";
    if constexpr (std::same_as<Op, EmbeddingBagBackward>) {
      if (op.grad_per_sample_weights.present()) return "it gives only the table's gradient";
      if (op.mode == BagMode::mean && op.padding_idx) return "it does not count a mean's padding";
      if (op.grad_y.size(0) > few_ids) return "it takes at most 2,048 bags";
    }
    // Each block that zeroes reads all ids.
    if (op.ids.numel() > few_ids || op.ids.numel() * op.grad_weight.size(1) > 1 << 18 ||
        (!op.grad_weight.accumulate && op.grad_weight.numel() > 1 << 23))
      return "it takes only small problems";
    return others(op, stream);
  };
  return kernel;
}

/// For when all its threads run at once, and on average have little to do.
Kernel<EmbeddingBagForward> few_bags_forward() {
  auto kernel = make_embedding_kernel<EmbeddingBagForward>("cuda.few_ids", on_gpu, reduce_few_bags);
  kernel.refusal = [others = kernel.refusal](const EmbeddingBagForward& op,
                                             const Stream& stream) -> std::string_view {
    const std::int64_t bags = op.y.size(0);
    // Offsets may put all ids in one bag, which is one thread's.
    const int most_ids = op.offsets.present() ? few_ids / 2 : few_ids;
    if (op.ids.numel() > std::min<std::int64_t>(most_ids, numerics::row_fan_in * bags) ||
        bags > few_ids / 4 || op.y.numel() > 1 << 16)
      return "it takes only a few short bags";
    return others(op, stream);
  };
  return kernel;
}

template <class Op>
Kernel<Op> atomic_kernel() {
  auto kernel =
      make_embedding_kernel<Op>("cuda.atomic", on_gpu, atomic_gradient, Guarantee::accurate);
  kernel.refusal = [](const Op& op, const Stream&) -> std::string_view {
    if (!wants_only_dense(op) || op.scale_grad_by_freq)
      return "it gives only a dense gradient, unscaled";
    if (op.grad_y.numel() == 0) return "there is nothing to add";
    const std::string_view reason = unless_atomics_suit(op);
    return reason.empty() ? core::dtype_refusal(op) : reason;
  };
  return kernel;
}

}  // namespace

void list_embedding_kernels(core::KernelList& kernels) {
  kernels.emplace_back(make_embedding_kernel<EmbeddingForward>("cuda.vector", on_gpu, gather));
  kernels.emplace_back(atomic_kernel<EmbeddingBackward>());
  kernels.emplace_back(few_ids_backward<EmbeddingBackward>());
  kernels.emplace_back(
      make_embedding_kernel<EmbeddingBackward>("cuda.sorted", on_gpu, sorted_gradient));
  kernels.emplace_back(make_embedding_kernel<EmbeddingRenorm>("cuda.sorted", on_gpu, renorm));
  kernels.emplace_back(few_bags_forward());
  kernels.emplace_back(
      make_embedding_kernel<EmbeddingBagForward>("cuda.vector", on_gpu, reduce_bags));
  kernels.emplace_back(atomic_kernel<EmbeddingBagBackward>());
  kernels.emplace_back(few_ids_backward<EmbeddingBagBackward>());
  kernels.emplace_back(
      make_embedding_kernel<EmbeddingBagBackward>("cuda.sorted", on_gpu, sorted_gradient));
}

}  // namespace dlops::cuda
