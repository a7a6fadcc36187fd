#pragma once

// The fields of each struct that the package sets.

#include <nanobind/stl/string.h>

#include "binding/fields.hpp"
#include "dlops/dlops.hpp"

#define FIELD(name) #name, target.name

namespace dlops::python {

inline void read_fields(Fields& from, RandomKey& target) { from.read(FIELD(seed), FIELD(call)); }

inline void read_fields(Fields& from, SparseGradient& target) {
  from.read(FIELD(table_rows), FIELD(rows), FIELD(values), FIELD(count));
}

inline void read_fields(Fields& from, RowSgd& target) { from.read(FIELD(learning_rate)); }

inline void read_fields(Fields& from, RowAdagrad& target) {
  from.read(FIELD(sum), FIELD(learning_rate), FIELD(lr_decay), FIELD(eps));
}

inline void read_fields(Fields& from, RowAdam& target) {
  from.read(FIELD(exp_avg), FIELD(exp_avg_sq), FIELD(learning_rate), FIELD(beta1), FIELD(beta2),
            FIELD(eps));
}

inline void read_fields(Fields& from, RowUpdate& target) {
  from.read(FIELD(weight), FIELD(step), FIELD(maximize));
  from.read_alternative<RowSgd>("sgd", target.optimizer);
  from.read_alternative<RowAdagrad>("adagrad", target.optimizer);
  from.read_alternative<RowAdam>("adam", target.optimizer);
}

inline void read_fields(Fields& from, LstmWeights& target) {
  from.read(FIELD(weight_ih), FIELD(weight_hh), FIELD(bias_ih), FIELD(bias_hh), FIELD(weight_hr));
}

inline void read_fields(Fields& from, LstmGradients& target) {
  from.read(FIELD(weight_ih), FIELD(weight_hh), FIELD(bias_ih), FIELD(bias_hh), FIELD(weight_hr));
}

inline void read_fields(Fields& from, LstmSaved& target) {
  from.read(FIELD(memory), FIELD(format), FIELD(sizes));
}

inline void read_fields(Fields& from, SgdParameter& target) {
  from.read(FIELD(weight), FIELD(gradient), FIELD(momentum_buffer));
}

inline void read_fields(Fields& from, AdamWParameter& target) {
  from.read(FIELD(weight), FIELD(gradient), FIELD(exp_avg), FIELD(exp_avg_sq),
            FIELD(max_exp_avg_sq));
}

inline void read_fields(Fields& from, AdagradParameter& target) {
  from.read(FIELD(weight), FIELD(gradient), FIELD(sum));
}

inline void read_fields(Fields& from, ActivationBackward& target) {
  from.read(FIELD(x), FIELD(y), FIELD(grad_y), FIELD(grad_x), FIELD(activation));
}

inline void read_fields(Fields& from, ActivationForward& target) {
  from.read(FIELD(x), FIELD(y), FIELD(activation));
}

inline void read_fields(Fields& from, Adagrad& target) {
  from.read(FIELD(parameters), FIELD(step), FIELD(learning_rate), FIELD(lr_decay), FIELD(eps),
            FIELD(weight_decay), FIELD(maximize));
}

inline void read_fields(Fields& from, AdamW& target) {
  from.read(FIELD(parameters), FIELD(step), FIELD(learning_rate), FIELD(beta1), FIELD(beta2),
            FIELD(eps), FIELD(weight_decay), FIELD(maximize));
}

inline void read_fields(Fields& from, BceWithLogits& target) {
  from.read(FIELD(logits), FIELD(target), FIELD(loss), FIELD(grad_logits), FIELD(reduction),
            FIELD(weight), FIELD(pos_weight), FIELD(grad_loss), FIELD(grad_target));
}

inline void read_fields(Fields& from, Checksum& target) { from.read(FIELD(input), FIELD(out)); }

inline void read_fields(Fields& from, ClipGradNorm& target) {
  from.read(FIELD(gradients), FIELD(max_norm), FIELD(norm), FIELD(norm_type));
}

inline void read_fields(Fields& from, CrossEntropy& target) {
  from.read(FIELD(logits), FIELD(target), FIELD(loss), FIELD(grad_logits), FIELD(reduction),
            FIELD(class_weight), FIELD(ignore_index), FIELD(label_smoothing), FIELD(grad_loss),
            FIELD(grad_target));
}

inline void read_fields(Fields& from, DenseBackward& target) {
  from.read(FIELD(x), FIELD(weight), FIELD(grad_y), FIELD(grad_x), FIELD(grad_weight),
            FIELD(grad_bias));
}

inline void read_fields(Fields& from, DenseForward& target) {
  from.read(FIELD(x), FIELD(weight), FIELD(bias), FIELD(y));
}

inline void read_fields(Fields& from, Dropout& target) {
  from.read(FIELD(x), FIELD(y), FIELD(p), FIELD(key));
}

inline void read_fields(Fields& from, EmbeddingBackward& target) {
  from.read(FIELD(ids), FIELD(grad_y), FIELD(grad_weight), FIELD(sparse), FIELD(update),
            FIELD(padding_idx), FIELD(scale_grad_by_freq));
}

inline void read_fields(Fields& from, EmbeddingBagBackward& target) {
  from.read(FIELD(ids), FIELD(offsets), FIELD(grad_y), FIELD(grad_weight), FIELD(sparse),
            FIELD(mode), FIELD(include_last_offset), FIELD(padding_idx), FIELD(per_sample_weights),
            FIELD(max_positions), FIELD(scale_grad_by_freq), FIELD(weight),
            FIELD(grad_per_sample_weights));
}

inline void read_fields(Fields& from, EmbeddingBagForward& target) {
  from.read(FIELD(ids), FIELD(offsets), FIELD(weight), FIELD(y), FIELD(mode),
            FIELD(include_last_offset), FIELD(padding_idx), FIELD(per_sample_weights),
            FIELD(max_positions));
}

inline void read_fields(Fields& from, EmbeddingForward& target) {
  from.read(FIELD(ids), FIELD(weight), FIELD(y));
}

inline void read_fields(Fields& from, EmbeddingRenorm& target) {
  from.read(FIELD(ids), FIELD(weight), FIELD(max_norm), FIELD(norm_type));
}

inline void read_fields(Fields& from, FillNormal& target) {
  from.read(FIELD(out), FIELD(mean), FIELD(stddev), FIELD(key));
}

inline void read_fields(Fields& from, FillUniform& target) {
  from.read(FIELD(out), FIELD(low), FIELD(high), FIELD(key));
}

inline void read_fields(Fields& from, Gemm& target) { from.read(FIELD(a), FIELD(b), FIELD(c)); }

inline void read_fields(Fields& from, LogSoftmaxBackward& target) {
  from.read(FIELD(y), FIELD(grad_y), FIELD(grad_x), FIELD(axis));
}

inline void read_fields(Fields& from, LogSoftmaxForward& target) {
  from.read(FIELD(x), FIELD(y), FIELD(axis));
}

inline void read_fields(Fields& from, LstmForward& target) {
  from.read(FIELD(x), FIELD(weights), FIELD(y), FIELD(h0), FIELD(c0), FIELD(hn), FIELD(cn),
            FIELD(lengths), FIELD(saved), FIELD(bidirectional), FIELD(batch_first), FIELD(dropout),
            FIELD(key), FIELD(max_total_length));
}

inline void read_fields(Fields& from, LstmBackward& target) {
  from.read(FIELD(forward), FIELD(grad_y), FIELD(grad_hn), FIELD(grad_cn), FIELD(grad_x),
            FIELD(grad_weights), FIELD(grad_h0), FIELD(grad_c0));
}

inline void read_fields(Fields& from, MseLoss& target) {
  from.read(FIELD(input), FIELD(target), FIELD(loss), FIELD(grad_input), FIELD(reduction),
            FIELD(grad_loss), FIELD(grad_target));
}

inline void read_fields(Fields& from, NllLoss& target) {
  from.read(FIELD(input), FIELD(target), FIELD(loss), FIELD(grad_input), FIELD(reduction),
            FIELD(class_weight), FIELD(ignore_index), FIELD(grad_loss));
}

inline void read_fields(Fields& from, Sgd& target) {
  from.read(FIELD(parameters), FIELD(learning_rate), FIELD(momentum), FIELD(weight_decay),
            FIELD(dampening), FIELD(nesterov), FIELD(maximize), FIELD(step));
}

inline void read_fields(Fields& from, Sum& target) {
  from.read(FIELD(x), FIELD(y), FIELD(mean), FIELD(divisor));
}

}  // namespace dlops::python

#undef FIELD
