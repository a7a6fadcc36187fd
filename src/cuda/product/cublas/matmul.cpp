#include "cuda/product/cublas/matmul.hpp"

#include <bit>
#include <map>
#include <mutex>

namespace dlops::cuda::cublas {

namespace {

constexpr std::size_t most_remembered = 4096;

cudaDataType_t cuda_type_of(DType dtype) {
  if (dtype == DType::f32) return CUDA_R_32F;
  return dtype == DType::f16 ? CUDA_R_16F : CUDA_R_16BF;
}

/// Of every item of its batch. The heuristic otherwise assumes 256 bytes.
std::uint32_t alignment_of(const Operand& matrix) {
  const std::uint64_t bits =
      reinterpret_cast<std::uintptr_t>(matrix.data.raw) |
      ((matrix.outer_batch_stride | matrix.inner_batch_stride) * matrix.data.element_bytes());
  return 1U << std::countr_zero(bits | 16);
}

template <class Object, class Attribute, class Value>
void set(cublasStatus_t (*setter)(Object*, Attribute, const void*, std::size_t), Object& object,
         Attribute attribute, const Value& value) {
  check_blas(setter(&object, attribute, &value, sizeof value), "describe a product");
}

}  // namespace

struct Matmul::Descriptors {
  Descriptors(const Matmul& matmul, bool fuses) {
    const ColumnMajor& seen = matmul.seen_;
    const numerics::MixedProduct& product = seen.product;
    // PEDANTIC keeps tensor cores out, whatever the environment says.
    const cublasComputeType_t wide =
        matmul.cuts_to_tf32_ ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F_PEDANTIC;
    check_blas(FROM_CUBLAS(cublasLtMatmulDescInit_internal)(
                   &operation, sizeof operation,
                   product.a.data.is_f32() ? wide : CUBLAS_COMPUTE_32F, CUDA_R_32F),
               "describe a product");
    const auto note = [&](cublasLtMatmulDescAttributes_t attribute, const auto& value) {
      set(FROM_CUBLAS(cublasLtMatmulDescSetAttribute), operation, attribute, value);
    };
    note(CUBLASLT_MATMUL_DESC_TRANSA, seen.first_operation());
    note(CUBLASLT_MATMUL_DESC_TRANSB, seen.second_operation());
    if (fuses) {
      note(CUBLASLT_MATMUL_DESC_EPILOGUE, matmul.fused_epilogue().value());
      note(CUBLASLT_MATMUL_DESC_BIAS_POINTER, product.out.bias.data.raw);
    }

    const auto lay_out = [&](cublasLtMatrixLayoutOpaque_t& layout, const Operand& matrix,
                             ColumnMajor::Lines lines, std::int64_t rows, std::int64_t terms) {
      check_blas(FROM_CUBLAS(cublasLtMatrixLayoutInit_internal)(
                     &layout, sizeof layout, cuda_type_of(matrix.data.dtype),
                     lines.terms_adjacent ? terms : rows, lines.terms_adjacent ? rows : terms,
                     lines.pitch),
                 "describe a matrix");
      set(FROM_CUBLAS(cublasLtMatrixLayoutSetAttribute), layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
          static_cast<std::int32_t>(product.inner_batch));
      set(FROM_CUBLAS(cublasLtMatrixLayoutSetAttribute), layout,
          CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.inner_batch_stride);
    };
    lay_out(first, product.b, seen.b, product.n, product.k);
    lay_out(second, product.a, seen.a, product.m, product.k);
    lay_out(result, product.out.c, {true, seen.c_pitch}, product.m, product.n);
  }

  cublasLtMatmulDescOpaque_t operation{};
  cublasLtMatrixLayoutOpaque_t first{}, second{}, result{};
};

Matmul::Matmul(const numerics::MixedProduct& product, bool cuts_to_tf32, CudaStream& stream)
    : seen_(product),
      cuts_to_tf32_(cuts_to_tf32),
      stream_(stream),
      objection_(first_objection()),
      found_(objection_.empty() ? find() : Found{}) {}

std::string_view Matmul::first_objection() const {
  const numerics::MixedProduct& product = seen_.product;
  const numerics::MixedEpilogue& out = product.out;
  const DType factors = product.a.data.dtype;
  if (product.b.data.dtype != factors || (out.c.data.dtype != factors && !out.c.data.is_f32()))
    return "cuBLASLt needs one dtype for the factors, and that or f32 for the result";
  if (!out.c.data.is_f32() && out.beta != 0.0F)
    return "cuBLASLt may round a 16-bit product before it adds the old value";
  if (cuts_to_tf32_ && factors != DType::f32) return "it takes factors in f32";
  if (cuts_to_tf32_ && stream_.gpu.capability < 80) return "this GPU has no TF32";
  return seen_.objection(stream_.gpu, is_narrow(factors));
}

std::string_view Matmul::objection(int rank) const {
  if (!objection_.empty() || rank < found_.count) return objection_;
  return "cuBLASLt has no such algorithm for the product and its epilogue";
}

// Its GELU is less exact than f32, and comes without the preactivation in our layout.
std::optional<cublasLtEpilogue_t> Matmul::fused_epilogue() const {
  const numerics::MixedEpilogue& out = seen_.product.out;
  if (out.activation > Activation::relu || seen_.has_preactivation()) return std::nullopt;
  const bool rectifies = out.activation == Activation::relu;
  if (out.bias.data == nullptr)
    return rectifies ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT;
  if (out.bias.data.dtype != out.c.data.dtype || out.bias.row_stride != 0 ||
      out.bias.column_stride != 1 || alignment_of(out.bias) < 16 ||
      (out.c.data.is_f32() && !seen_.product.a.data.is_f32()))
    return std::nullopt;
  return rectifies ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS;
}

std::array<std::uint32_t, 3> Matmul::alignments() const {
  const numerics::MixedProduct& product = seen_.product;
  return {alignment_of(product.b), alignment_of(product.a), alignment_of(product.out.c)};
}

// A cuBLAS handle contains a cuBLASLt one.
cublasLtHandle_t Matmul::handle() const {
  return reinterpret_cast<cublasLtHandle_t>(handle_of(stream_));
}

Matmul::Found Matmul::search(bool fuses) const {
  const RelaxedCapture relaxed;
  Descriptors described(*this, fuses);
  cublasLtMatmulPreferenceOpaque_t preference{};
  check_blas(FROM_CUBLAS(cublasLtMatmulPreferenceInit_internal)(&preference, sizeof preference),
             "describe a product");
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, const auto& value) {
    set(FROM_CUBLAS(cublasLtMatmulPreferenceSetAttribute), preference, attribute, value);
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes);
  // The other schemes round partial sums to the result's dtype.
  const std::uint32_t schemes = seen_.product.out.c.data.is_f32()
                                    ? CUBLASLT_REDUCTION_SCHEME_MASK
                                    : CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, schemes);
  const auto [first, second, result] = alignments();
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, first);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, second);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, result);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, result);

  std::array<cublasLtMatmulHeuristicResult_t, most_algorithms> results{};
  Found found{.algorithms = {}, .fuses = fuses};
  const cublasStatus_t status = FROM_CUBLAS(cublasLtMatmulAlgoGetHeuristic)(
      handle(), &described.operation, &described.first, &described.second, &described.result,
      &described.result, &preference, most_algorithms, results.data(), &found.count);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE) return {};
  check_blas(status, "choose its algorithms");
  std::ranges::transform(results, found.algorithms.begin(), &cublasLtMatmulHeuristicResult_t::algo);
  return found;
}

Matmul::Found Matmul::find() const {
  const numerics::MixedProduct& product = seen_.product;
  const numerics::MixedEpilogue& out = product.out;
  const std::optional<cublasLtEpilogue_t> epilogue = fused_epilogue();
  const bool can_finish = is_all_f32(out);
  const auto key_of = [](auto... parts) { return std::array{static_cast<std::int64_t>(parts)...}; };
  const auto [first, second, result] = alignments();
  const auto key =
      key_of(stream_.gpu.index, cuts_to_tf32_, product.m, product.n, product.k, product.inner_batch,
             product.a.data.dtype, out.c.data.dtype, seen_.a.terms_adjacent, seen_.b.terms_adjacent,
             seen_.a.pitch, seen_.b.pitch, seen_.c_pitch, product.a.inner_batch_stride,
             product.b.inner_batch_stride, out.c.inner_batch_stride, first, second, result,
             can_finish, epilogue ? static_cast<int>(*epilogue) : 0);

  struct Memory {
    std::mutex mutex;
    std::map<std::remove_const_t<decltype(key)>, Found> found;
  };
  static auto* const memory = new Memory;
  const std::scoped_lock lock(memory->mutex);
  if (const auto known = memory->found.find(key); known != memory->found.end())
    return known->second;
  Found found = epilogue ? search(true) : Found{};
  if (found.count == 0 && can_finish && seen_.has_epilogue()) found = search(false);
  if (memory->found.size() == most_remembered) memory->found.clear();
  return memory->found[key] = found;
}

void Matmul::run(int rank, void* workspace) const {
  const RelaxedCapture relaxed;
  Descriptors described(*this, found_.fuses);
  const numerics::MixedProduct& product = seen_.product;
  for (std::int64_t outer = 0; outer < product.outer_batch; ++outer) {
    void* const c = product.out.c.item(outer, 0).data.raw;
    check_blas(FROM_CUBLAS(cublasLtMatmul)(handle(), &described.operation, &product.out.alpha,
                                           product.b.item(outer, 0).data.raw, &described.first,
                                           product.a.item(outer, 0).data.raw, &described.second,
                                           &product.out.beta, c, &described.result, c,
                                           &described.result, &found_.algorithms.at(rank),
                                           workspace, workspace_bytes, stream_.native()),
               "multiply");
  }
  if (!found_.fuses) seen_.finish_in_place(stream_);
}

}  // namespace dlops::cuda::cublas
