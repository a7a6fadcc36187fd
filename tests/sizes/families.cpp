#include "sizes/families.hpp"

#include <utility>

namespace dlops::test {

TensorView Arguments::packed(const Dims& shape, DType dtype, const Progression& values) {
  const TensorView view = allocate_ ? allocate_(shape, dtype, values) : phantoms_(shape, dtype);
  elements_ += static_cast<double>(view.numel());
  return view;
}

TensorView Arguments::real(const Dims& shape) {
  if (!turns_ || ++reals_ % 2 == 0 || shape.size() < 2) return packed(shape, dtype_);
  Dims turned = shape;
  std::swap(turned[0], turned[shape.size() - 1]);
  return packed(turned, dtype_).transpose(0, -1);
}

Dims Family::first_sizes() const {
  Dims sizes;
  for (const Dimension& dimension : dimensions) sizes.push_back(dimension.size);
  return sizes;
}

namespace {

using enum DType;

constexpr Dimension list_of(std::string_view name) { return {name, 3, 10, true}; }

void add_products(std::vector<Family>& all) {
  all.push_back({{{"batch", 2}, {"m", 128}, {"n", 128}, {"k", 128}},
                 [](Arguments& a, const Dims& s) {
                   return Gemm{a.real({s[0], s[1], s[3]}), a.real({s[0], s[3], s[2]}),
                               a.real({s[0], s[1], s[2]}), 1, 1};
                 },
                 true});
  const std::vector<Dimension> layer{{"batch", 128}, {"in", 128}, {"out", 128}};
  all.push_back({layer,
                 [](Arguments& a, const Dims& s) {
                   return DenseForward{a.real({s[0], s[1]}), a.real({s[2], s[1]}), a.real({s[2]}),
                                       a.real({s[0], s[2]}), Activation::relu};
                 },
                 true});
  all.push_back({layer,
                 [](Arguments& a, const Dims& s) {
                   const Dims x{s[0], s[1]}, weight{s[2], s[1]}, y{s[0], s[2]};
                   return DenseBackward{a.real(x),      a.real(weight),  a.real(y),
                                        a.real(y),      a.real(x),       a.real(weight),
                                        a.real({s[2]}), Activation::relu};
                 },
                 true});
}

void add_lines(std::vector<Family>& all) {
  const auto add = [&](const auto& make) {
    all.push_back({{{"rows", 128}, {"columns", 128}}, make});
  };
  add([](Arguments& a, const Dims& s) { return Copy{a.real(s), a.real(s)}; });
  add([](Arguments& a, const Dims& s) { return Fill{a.real(s)}; });
  add([](Arguments& a, const Dims& s) { return FillUniform{a.real(s)}; });
  add([](Arguments& a, const Dims& s) { return FillNormal{a.real(s)}; });
  add([](Arguments& a, const Dims& s) { return Checksum{a.real(s), a.packed({}, i64)}; });
  add([](Arguments& a, const Dims& s) { return Dropout{a.real(s), a.real(s)}; });
  add([](Arguments& a, const Dims& s) {
    return ActivationForward{a.real(s), a.real(s), Activation::gelu};
  });
  add([](Arguments& a, const Dims& s) {
    return ActivationBackward{a.real(s), {}, a.real(s), a.real(s), Activation::gelu};
  });
  add([](Arguments& a, const Dims& s) { return Sum{a.real(s), a.real({})}; });
  for (const int axis : {0, 1}) {
    add([=](Arguments& a, const Dims& s) {
      return Sum{a.real(s), a.real(axis == 0 ? Dims{s[1]} : Dims{s[0], 1})};
    });
    add([=](Arguments& a, const Dims& s) { return LogSoftmaxForward{a.real(s), a.real(s), axis}; });
    add([=](Arguments& a, const Dims& s) {
      return LogSoftmaxBackward{a.real(s), a.real(s), a.real(s), axis};
    });
  }
  add([](Arguments& a, const Dims& s) {
    return CrossEntropy{a.real(s), a.indices(s[0], s[1]), a.real({}), a.real(s)};
  });
  add([](Arguments& a, const Dims& s) {
    return CrossEntropy{a.real(s), a.real(s), a.real({}), a.real(s)};
  });
  add([](Arguments& a, const Dims& s) {
    return NllLoss{a.real(s), a.indices(s[0], s[1]), a.real({}), a.real(s)};
  });
  add([](Arguments& a, const Dims& s) {
    return MseLoss{a.real(s), a.real(s), a.real({}), a.real(s)};
  });
  add([](Arguments& a, const Dims& s) {
    return BceWithLogits{a.real(s), a.real(s), a.real({}), a.real(s)};
  });
}

void add_updates(std::vector<Family>& all) {
  // `make` gets a list with an `item` for each tensor.
  const auto add = [&](const auto& item, const auto& make) {
    all.push_back(
        {{list_of("tensors"), {"rows", 128}, {"columns", 128}}, [=](Arguments& a, const Dims& s) {
           auto& list = a.keep(std::vector<decltype(item(a, s))>{});
           while (std::ssize(list) < s[0]) list.push_back(item(a, Dims{s[1], s[2]}));
           return make(a, list);
         }});
  };
  add([](Arguments& a, const Dims& s) { return a.real(s); },
      [](Arguments&, const auto& list) { return ClipGradNorm{list}; });
  add([](Arguments& a, const Dims& s) { return SgdParameter{a.real(s), a.real(s)}; },
      [](Arguments&, const auto& list) { return Sgd{list}; });
  add([](Arguments& a,
         const Dims& s) { return AdagradParameter{a.real(s), a.real(s), a.packed(s, f32)}; },
      [](Arguments&, const auto& list) { return Adagrad{list}; });
  add(
      [](Arguments& a, const Dims& s) {
        return AdamWParameter{a.real(s), a.real(s), a.packed(s, f32), a.packed(s, f32)};
      },
      [](Arguments& a, const auto& list) { return AdamW{list, a.packed({}, i64)}; });
}

void add_tables(std::vector<Family>& all) {
  std::vector<Dimension> dimensions{{"ids", 10'000}, {"rows", 1000}, {"width", 128}};
  const auto add = [&](const auto& make) { all.push_back({dimensions, make}); };
  add([](Arguments& a, const Dims& s) {
    return EmbeddingForward{a.indices(s[0], s[1]), a.real({s[1], s[2]}), a.real({s[0], s[2]})};
  });
  add([](Arguments& a, const Dims& s) {
    return EmbeddingRenorm{a.indices(s[0], s[1]), a.real({s[1], s[2]})};
  });
  add([](Arguments& a, const Dims& s) {
    return EmbeddingBackward{a.indices(s[0], s[1]),
                             a.real({s[0], s[2]}),
                             a.real({s[1], s[2]}),
                             {s[1], a.packed({s[0]}, i64), a.real({s[0], s[2]}), a.packed({}, i64)},
                             {a.real({s[1], s[2]})}};
  });
  dimensions.push_back({"bags", 1000});
  for (const BagMode mode : {BagMode::mean, BagMode::max}) {
    add([=](Arguments& a, const Dims& s) {
      return EmbeddingBagForward{a.indices(s[0], s[1]),
                                 a.packed({s[3]}, i64, {0, s[0] / s[3]}),
                                 a.real({s[1], s[2]}),
                                 a.real({s[3], s[2]}),
                                 mode,
                                 false,
                                 0};
    });
  }
  add([](Arguments& a, const Dims& s) {
    return EmbeddingBagBackward{.ids = a.indices(s[0], s[1]),
                                .offsets = a.packed({s[3]}, i64, {0, s[0] / s[3]}),
                                .grad_y = a.real({s[3], s[2]}),
                                .grad_weight = a.real({s[1], s[2]}),
                                .padding_idx = 0};
  });
}

/// The sizes are steps, batch, in, layers and hidden, and then the projection if there is one.
template <class Weights>
std::vector<Weights>& weights_of(Arguments& a, const Dims& s) {
  const std::int64_t gates = 4 * s[4];
  const std::int64_t width = s[s.size() - 1];
  auto& list = a.keep(std::vector<Weights>{});
  for (std::int64_t cell = 0; cell < 2 * s[3]; ++cell) {
    list.push_back({a.real({gates, cell < 2 ? s[2] : 2 * width}), a.real({gates, width}),
                    a.real({gates}), a.real({gates}),
                    s.size() > 5 ? a.real({width, s[4]}) : TensorView{}});
  }
  return list;
}

LstmForward inference_of(Arguments& a, const Dims& s) {
  return {.x = a.real({s[0], s[1], s[2]}),
          .weights = weights_of<LstmWeights>(a, s),
          .y = a.real({s[0], s[1], 2 * s[s.size() - 1]}),
          .lengths = a.packed({s[1]}, i64, {s[0]}),
          .bidirectional = true};
}

LstmBackward backward_of(Arguments& a, const Dims& s) {
  LstmForward forward = inference_of(a, s);
  forward.saved =
      &a.keep(LstmSaved{a.packed({saved_size(forward)}, f32),
                        std::string{LstmSaved::portable},
                        {s[0], s[1], s[2], s[4], s.size() > 5 ? s[5] : 0, s[3], 2, s[0] * s[1]}});
  return {.forward = forward,
          .grad_y = a.real(forward.y.shape()),
          .grad_x = a.real(forward.x.shape()),
          .grad_weights = weights_of<LstmGradients>(a, s)};
}

void add_lstms(std::vector<Family>& all) {
  const std::vector<Dimension> plain{
      {"steps", 16}, {"batch", 16}, {"in", 64}, list_of("layers"), {"hidden", 64, 100}};
  std::vector<Dimension> projected = plain;
  projected.back().growth = 10;
  projected.push_back({"projection", 32, 10});
  for (const auto& dimensions : {plain, projected}) {
    all.push_back({dimensions, inference_of, true});
    all.push_back({dimensions, backward_of, true});
  }
}

}  // namespace

std::vector<Family> families() {
  std::vector<Family> all;
  for (const auto add : {add_products, add_lines, add_updates, add_tables, add_lstms}) add(all);
  return all;
}

}  // namespace dlops::test
