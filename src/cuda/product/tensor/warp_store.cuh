#pragma once

// How a warp takes its 16 rows of a tile through the epilogue, a strip of 64 columns at a time.

#include "cuda/any_float.cuh"
#include "cuda/mma.cuh"
#include "cuda/product/tensor/unit.cuh"

namespace dlops::cuda::tensor {

template <int Columns>
class WarpStore {
 public:
  __device__ WarpStore(const TileWork& work, std::byte* outbox)
      : work_(work), out_(work.out), outbox_(outbox), lane_(thread_index() % warp_threads) {}

  /// Before the products, so that the bias arrives behind them.
  __device__ __forceinline__ void begin(Item item, int top, int left) {
    item_ = item;
    top_ = top;
    left_ = left;
    if (work_.store == Store::any || out_.bias.data == nullptr) return;
#pragma unroll
    for (int i = 0; i < 2 * strips; ++i)
      bias_[i] =
          out_.bias(0, min(left + (i / 2 * strip_columns) + (2 * lane_) + (i % 2), work_.n - 1));
  }

  /// `store_narrow(is_f16)` writes the finished sums under Store::narrow.
  template <class StoreNarrow>
  __device__ __forceinline__ void finish(Sums<Columns>& sums, std::int64_t offset,
                                         const StoreNarrow& store_narrow) const {
    if (top_ >= work_.m) return;
    const numerics::FloatAddress c = out_.c.item(item_.outer, item_.inner).data + offset;
    if (work_.store == Store::any) return store_any(sums, c);
    scale(sums);
    if (work_.store == Store::pairs && out_.beta != 0.0F) add_old(sums, c.as());
    if (out_.bias.data != nullptr) add_bias(sums);
    if (out_.activation == Activation::relu) {
#pragma unroll
      for (float& sum : sums) sum = numerics::activate(Activation::relu, sum);
    }
    if (work_.store == Store::pairs) {
      for_each_pair(c.as(), [&](float2& pair, int i) { pair = {sums[i], sums[i + 1]}; });
    } else {
      with_constant(out_.c.data.dtype == DType::f16, store_narrow);
    }
  }

  /// One way to `store_narrow`.
  template <bool IsF16>
  __device__ __forceinline__ void store_narrow_pairs(const Sums<Columns>& sums) const {
    for_each_pair<unsigned>(
        out_.c.item(item_.outer, item_.inner).data.as<std::uint16_t>(),
        [&](unsigned& pair, int i) { pair = narrow_pair<IsF16>(sums[i], sums[i + 1]); });
  }

  [[nodiscard]] __device__ Item item() const { return item_; }
  [[nodiscard]] __device__ int top() const { return top_; }
  [[nodiscard]] __device__ int left() const { return left_; }
  [[nodiscard]] __device__ const std::byte* outbox() const { return outbox_; }

 private:
  static constexpr int width = Columns < strip_columns ? Columns : strip_columns;
  static constexpr int strips = Columns / width;
  static constexpr int strip_sums = width / 2;

  __device__ __forceinline__ void scale(Sums<Columns>& sums) const {
#pragma unroll
    for (float& sum : sums) sum += 0.0F;
    if (out_.alpha == 1.0F) return;
#pragma unroll
    for (float& sum : sums) sum *= out_.alpha;
  }

  /// Calls `body(pair, i)` where `sums[i]` and its neighbour belong.
  template <class Pair = float2, class Stored, class Body>
  __device__ __forceinline__ void for_each_pair(Stored* c, const Body& body) const {
    const int first = left_ + (2 * (lane_ % 4));
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = top_ + (lane_ / 4) + (8 * half);
      auto* const pairs = reinterpret_cast<Pair*>(c + (row * out_.c.row_stride) + first);
      const int room = row < work_.m ? work_.n - first : 0;
#pragma unroll
      for (int eight = 0; eight < Columns / 8; ++eight) {
        if (8 * eight < room) body(pairs[4 * eight], (4 * eight) + (2 * half));
      }
    }
  }

  __device__ __forceinline__ void add_old(Sums<Columns>& sums, float* c) const {
    for_each_pair(c, [&](float2 old, int i) {
      sums[i] = numerics::fma(out_.beta, old.x, sums[i]);
      sums[i + 1] = numerics::fma(out_.beta, old.y, sums[i + 1]);
    });
  }

  __device__ __forceinline__ void add_bias(Sums<Columns>& sums) const {
#pragma unroll
    for (int eight = 0; eight < Columns / 8; ++eight) {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const float bias =
            __shfl_sync(whole_warp, bias_[(eight / 8 * 2) + i], (eight % 8 * 4) + (lane_ % 4));
        sums[(4 * eight) + i] += bias;
        sums[(4 * eight) + 2 + i] += bias;
      }
    }
  }

  /// Swizzled, so that neither a warp's writes nor its reads share a bank.
  [[nodiscard]] __device__ __forceinline__ float* slot(int row, int column) const {
    return reinterpret_cast<float*>(outbox_) + (row * strip_columns) + (column ^ (row % 4 * 8));
  }

  /// A strip is turned in the outbox, so that the lanes lie along a row, and the long code of the
  /// epilogue is not repeated for each register.
  __device__ __forceinline__ void store_any(const Sums<Columns>& sums,
                                            numerics::FloatAddress<numerics::AnyFloat> c) const {
#pragma unroll 1
    for (int strip = 0; strip < strips && left_ + (strip * strip_columns) < work_.n; ++strip) {
      __syncwarp();
#pragma unroll
      for (int each = 0; each < strips; ++each) {
        if (each != strip) continue;
#pragma unroll
        for (int i = 0; i < strip_sums; i += 2) {
          *reinterpret_cast<float2*>(
              slot((lane_ / 4) + (i % 4 * 4), (i / 4 * 8) + (lane_ % 4 * 2))) = {
              sums[(each * strip_sums) + i], sums[(each * strip_sums) + i + 1]};
        }
      }
      __syncwarp();
#pragma unroll 1
      for (int own = lane_; own < width; own += warp_threads) {
        const int column = left_ + (strip * strip_columns) + own;
        if (column < work_.n) store_column(own, column, c);
      }
    }
  }

  __device__ __forceinline__ void store_column(int own, int column,
                                               numerics::FloatAddress<numerics::AnyFloat> c) const {
    const int rows = min(warp_rows, work_.m - top_);
    const numerics::Matrix<numerics::AnyFloat> item{c, out_.c.row_stride, out_.c.column_stride};
    float values[warp_rows];
#pragma unroll
    for (int i = 0; i < warp_rows; ++i) values[i] = out_.alpha * (*slot(i, own) + 0.0F);
    if (out_.beta != 0.0F) {
      read_column(item.from(top_, column), rows,
                  [&](int i, float old) { values[i] = numerics::fma(out_.beta, old, values[i]); });
    }
    if (out_.bias.data != nullptr)
      read_column(out_.bias.from(top_, column), rows,
                  [&](int i, float bias) { values[i] += bias; });
    if (out_.preactivation.data != nullptr)
      write_column(out_.preactivation.from(top_, column), rows, values);
    if (out_.activation != Activation::none) {
#pragma unroll
      for (int i = 0; i < warp_rows; ++i) *slot(i, own) = values[i];
#pragma unroll 2
      for (int i = 0; i < rows; ++i)
        *slot(i, own) = numerics::activate(out_.activation, *slot(i, own));
#pragma unroll
      for (int i = 0; i < warp_rows; ++i) values[i] = *slot(i, own);
    }
    write_column(item.from(top_, column), rows, values);
  }

  template <class Body>
  static __device__ __forceinline__ void read_column(
      const numerics::Matrix<const numerics::AnyFloat>& from, int rows, const Body& body) {
    numerics::with_float_type(from.data.dtype, [&](auto zero) {
      const auto* const first = from.data.as<decltype(zero)>();
#pragma unroll
      for (int i = 0; i < warp_rows; ++i) body(i, widen(first[min(i, rows - 1) * from.row_stride]));
    });
  }

  static __device__ __forceinline__ void write_column(
      const numerics::Matrix<numerics::AnyFloat>& to, int rows, const float (&values)[warp_rows]) {
    numerics::with_float_type(to.data.dtype, [&](auto zero) {
      auto* const first = to.data.as<decltype(zero)>();
#pragma unroll
      for (int i = 0; i < warp_rows; ++i) {
        if (i < rows) first[i * to.row_stride] = round_to<decltype(zero)>(values[i]);
      }
    });
  }

  const TileWork& work_;
  const numerics::MixedEpilogue& out_;
  std::byte* outbox_;
  int lane_;
  Item item_{};
  int top_ = 0, left_ = 0;
  float bias_[2 * strips] = {};  ///< of two columns in each strip
};

}  // namespace dlops::cuda::tensor
