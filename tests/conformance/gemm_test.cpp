#include "conformance/check.hpp"

namespace dlops::test {
namespace {

struct Product {
  std::int64_t m, n, k;
  Dims batch{};
  /// Bit 0 transposes `a`, and bit 1 `b`. If negative, each case draws its own.
  int orientation = -1;
  /// Whether alpha must not be 0, which would waste a shape that is there for a reason.
  bool needs_product = true;

  [[nodiscard]] std::int64_t cost() const { return numel(batch) * m * n * (k + 8); }
};

ConstTensorView operand(Builder& builder, const char* name, const Dims& batch, const Dims& matrix,
                        bool read) {
  Dims shape;
  const std::int64_t missing = builder.rng().one_in(3) ? builder.rng().between(0, batch.size()) : 0;
  for (auto axis = static_cast<int>(missing); axis < batch.size(); ++axis) {
    shape.push_back(builder.rng().one_in(4) ? 1 : batch[axis]);
  }
  shape = joined(shape, matrix);
  return read ? builder.input(name, shape) : builder.stage().input(name, filled(shape, nan));
}

Build gemm(const Product& product) {
  return [product](Builder& builder) {
    const auto& [m, n, k, batch, orientation, needs_product] = product;
    const std::int64_t flips = orientation < 0 ? builder.rng().between(0, 3) : orientation;
    Gemm op{.alpha = builder.choose("alpha", {1, 1, 1, -2, needs_product ? 0.5 : 0}, {0.3}),
            .beta = builder.choose("beta", {0, 0, 0, 1, -0.5}, {0.7}),
            .transpose_a = builder.note("transpose_a", (flips & 1) != 0),
            .transpose_b = builder.note("transpose_b", (flips & 2) != 0)};
    op.a = operand(builder, "a", batch, op.transpose_a ? Dims{k, m} : Dims{m, k}, op.alpha != 0);
    op.b = operand(builder, "b", batch, op.transpose_b ? Dims{n, k} : Dims{k, n}, op.alpha != 0);
    const Dims shape = joined(batch, {m, n});
    op.c = op.beta == 0 ? builder.stage().output("c", shape) : builder.update("c", shape);
    return op;
  };
}

void add(Cases& cases, const Product& product) { cases.add(product.cost(), gemm(product)); }

void add_each_orientation(Cases& cases, Product product) {
  for (product.orientation = 0; product.orientation < 4; ++product.orientation) add(cases, product);
}

void add_depths(Cases& cases, Rng& rng) {
  for (const std::int64_t edge : {1, 8, 16, 32, 256, 512, 4096, 8192}) {
    for (const std::int64_t k : {edge - 1, edge, edge + 1}) {
      const std::int64_t most = edge < 4096 ? 30 : 7;
      add(cases, {rng.between(2, most), rng.between(2, most), k});
    }
  }
  for (const Product& product : {Product{2, 3, 70001},
                                 {1, 1, 69632},
                                 {20, 12, 66000},
                                 {68, 132, 4356},
                                 {33, 35, 8500},
                                 {21, 18, 4100, {}, 1},
                                 {5, 6, 4200, {2, 3}}}) {
    add(cases, product);
  }
}

void add_edges(Cases& cases, Rng& rng) {
  std::vector<std::int64_t> sizes = around_powers_of_two(32, 512);
  for (std::int64_t size = 1; size <= 17; ++size) sizes.push_back(size);
  sizes.insert(sizes.end(), {2049, 4100});
  for (const std::int64_t size : sizes) {
    const std::int64_t most = size < 1000 ? 70 : 20;
    add(cases, {size, rng.between(1, most), rng.pick({5, 36, 300})});
    add(cases, {rng.between(1, most), size, rng.pick({5, 36, 300})});
  }
  add(cases, {2060, 130, 9});
  add(cases, {130, 2060, 9});
}

/// Kernels have their own paths for each orientation, for thin shapes and for aligned ones.
void add_orientations(Cases& cases) {
  for (const Product& product : {Product{1, 300, 1030},
                                 {300, 1, 1030},
                                 {1, 36, 4400},
                                 {70, 132, 1, {2}},
                                 {70, 260, 3},
                                 {4, 260, 520},
                                 {260, 8, 520},
                                 {16, 132, 772},
                                 {128, 128, 288},
                                 {260, 132, 64},
                                 {131, 133, 261},
                                 {36, 40, 264, {3}},
                                 {7, 100, 5, {6}},
                                 {6, 40, 260, {6}}}) {
    add_each_orientation(cases, product);
  }
}

void add_batches(Cases& cases, Rng& rng) {
  for (int round = 0; round < 48; ++round) {
    add(cases, {.m = rng.between(1, 20),
                .n = rng.between(1, 20),
                .k = rng.pick({1, 3, 16, 45, 270}),
                .batch = random_shape(rng, round % 4, 8),
                .needs_product = false});
  }
  // The last has more batches than a CUDA grid has layers.
  for (const Product& product : {Product{0, 3, 4},
                                 {3, 0, 4},
                                 {3, 4, 5, {2, 0}},
                                 {3, 4, 0, {2}},
                                 {1, 1, 300, {37}},
                                 {70, 45, 7, {3}},
                                 {3, 2, 4, {3, 21}},
                                 {7, 5, 2, {16000}},
                                 {2, 1, 2, {66000}}}) {
    add(cases, product);
  }
}

/// Some GPU strategies start only where there are more tiles than the card has block slots. The
/// last two shapes have more tiles than a CUDA grid has rows.
void add_huge_products(Cases& cases) {
  const auto add_huge = [&](const Product& product, Numbers numbers) {
    const double error = 4 * static_cast<double>(product.k) * 0x1p-24;
    cases.add_huge(product.cost(), numbers, error, gemm(product));
  };
  add_huge({1540, 1540, 264, {}, 1}, Numbers::real);
  add_huge({2300, 2100, 600, {}, 2}, Numbers::real);
  add_huge({2300, 2100, 600, {}, 1}, Numbers::integers);
  add_huge({2304, 2048, 1100, {}, 0}, Numbers::real);
  add_huge({2301, 2099, 601, {}, 3}, Numbers::real);
  add_huge({1540, 1412, 4104, {}, 1}, Numbers::real);
  add_huge({1700, 1500, 8300}, Numbers::real);
  add_huge({2'200'000, 1, 2}, Numbers::real);
  add_huge({1, 2'200'000, 2}, Numbers::real);
}

/// The largest tiles need more shared memory than some GPUs have.
std::vector<KernelInfo> kernels_that_fit(const Stream& stream) {
  const Tensor one{{1, 1}, DType::f32, stream};
  const Tensor out{{1, 1}, DType::f32, stream};
  std::vector<KernelInfo> kernels = list_kernels<Gemm>();
  for (const auto& passed : explain(stream, Gemm{one, one, out}).passed_over) {
    if (passed.reason.ends_with("does not fit this GPU"))
      std::erase_if(kernels,
                    [&](const KernelInfo& kernel) { return kernel.name == passed.kernel; });
  }
  return kernels;
}

DEVICE_TEST_CASE("Gemm kernels keep their guarantees", "[conformance][gemm]") {
  Cases cases{/*can_be_exact=*/true};
  Rng rng{1};
  add_orientations(cases);
  add_depths(cases, rng);
  add_edges(cases, rng);
  add_batches(cases, rng);
  if (stream.device() != Device::cpu()) add_huge_products(cases);
  check_conformance<Gemm>(stream, cases, kernels_that_fit(stream));
}

}  // namespace
}  // namespace dlops::test
