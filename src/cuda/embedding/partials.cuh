#pragma once

// The upper levels of the row sum. Each chain of a long run is stored, and the thread that brings a
// node's last child adds that node, in order, and goes on to its parent. Who comes last varies, but
// what is added to what does not, and no thread waits.

#include "core/workspace.hpp"
#include "cuda/embedding/zeroing.cuh"

namespace dlops::cuda {

using numerics::row_fan_in;

/// A thread's columns of a sum. Partials takes any such array of `planes` with a `merge`.
template <int Width>
struct RowSum {
  Floats<Width> planes[1];

  __device__ __forceinline__ void add(float factor, const Floats<Width>& values) {
#pragma unroll
    for (int i = 0; i < Width; ++i)
      planes[0].at[i] = numerics::fma(factor, values.at[i], planes[0].at[i]);
  }
  __device__ __forceinline__ void merge(const RowSum& later) { add(1.0F, later.planes[0]); }

  [[nodiscard]] __device__ __forceinline__ Floats<Width> finish(float divisor) const {
    Floats<Width> result;
#pragma unroll
    for (int i = 0; i < Width; ++i)
      result.at[i] = numerics::finish_row_sum(planes[0].at[i], divisor);
    return result;
  }
};

/// The terms [begin, end).
struct Run {
  int begin;
  int end;

  [[nodiscard]] __device__ bool is_long() const { return end - begin > row_fan_in; }
  /// Where its first chain at or after `term` would start.
  [[nodiscard]] __device__ int chain_from(int term) const {
    return term + ((begin - term) & (row_fan_in - 1));
  }
};

/// The columns that one launch takes. Each thread has one vector of them.
struct Slab {
  int first_column;
  int vectors;
};

class Partials {
 public:
  Partials() = default;

  /// For runs among `terms`. Where all columns would need more than `room` bytes, it holds fewer.
  Partials(std::int64_t terms, int width, int planes, std::int64_t room, core::Workspace& workspace)
      : width_(width), slab_columns_(width) {
    const std::int64_t slots = numerics::partial_slots(terms, row_fan_in);
    if (slots == 0 || width == 0) return;
    windows_ = slots / 2;
    const std::int64_t fitting = room / (4 * ((slots * planes) + windows_));
    if (fitting < width) {
      const int unit = fitting >= 32 ? 32 : 4;
      const std::int64_t units = numerics::ceil_div(width, unit);
      const std::int64_t slabs =
          numerics::ceil_div(units, std::max<std::int64_t>(fitting / unit, 1));
      slab_columns_ = static_cast<int>(numerics::ceil_div(units, slabs) * unit);
    }
    sums_ = workspace.take<float>(slots * planes * slab_columns_);
    arrivals_ = workspace.take<unsigned>(windows_ * slab_columns_);
  }

  [[nodiscard]] int slab_columns() const { return slab_columns_; }

  /// To be cleared before the first launch. Each launch leaves them 0.
  [[nodiscard]] Tallies tallies(int vector) const {
    return {arrivals_, windows_ * (slab_columns_ / vector)};
  }

  template <class Body>
  void for_each_slab(int vector, const Body& body) const {
    for (int first = 0; first < width_; first += slab_columns_)
      body(Slab{first, std::min(slab_columns_, width_ - first) / vector});
  }

  /// `term` is where the chain starts, and `lane` is which of the slab's vectors the thread has.
  template <template <int> class State, int Width>
  __device__ __forceinline__ void put(Run run, int term, int lane,
                                      const State<Width>& state) const {
    float* to = slot<State<Width>>(run, term) + (lane * Width);
#pragma unroll
    for (const Floats<Width>& plane : state.planes) {
      store(to, plane);
      to += slab_columns_;
    }
  }

  /// Follows a `put`. True if that completed the run, whose result is then in `state`.
  template <template <int> class State, int Width>
  __device__ __forceinline__ bool climb(Run run, int term, int lane, State<Width>& state) const {
    for (std::int64_t span = row_fan_in; span < run.end - run.begin; span *= row_fan_in) {
      const auto child_terms = static_cast<int>(span);
      term -= static_cast<int>((term - run.begin) & ((span * row_fan_in) - 1));
      const int children = min(((run.end - term - 1) / child_terms) + 1, row_fan_in);
      if (children == 1) continue;
      // No other node has its second child in the same window.
      const std::int64_t window = (term + child_terms) / row_fan_in;
      const unsigned last = children - 1;
      __threadfence();
      if (atomicInc(arrivals_ + (window * (slab_columns_ / Width)) + lane, last) != last)
        return false;
      __threadfence();

      // The children's slots are evenly spaced, but for that of a run's first chain.
      const float* const first_child = slot<State<Width>>(run, term) + (lane * Width);
      const float* const second_child =
          slot<State<Width>>(run, term + child_terms) + (lane * Width);
      const std::int64_t spacing = numerics::partial_slot(child_terms, row_fan_in, false) *
                                   planes_of<State<Width>> * slab_columns_;
      get(first_child, state);
      // As many loads in flight as fit the registers that the widest rows take anyway.
      constexpr int batch = std::min(36 / Width, 21) / planes_of<State<Width>>;
      for (int first = 0; first < children - 1; first += batch) {
        State<Width> parts[batch];
#pragma unroll
        for (int i = 0; i < batch; ++i)
          get(second_child + (min(first + i, children - 2) * spacing), parts[i]);
#pragma unroll
        for (int i = 0; i < batch; ++i) {
          if (first + i < children - 1) state.merge(parts[i]);
        }
      }
      put(run, term, lane, state);
    }
    return true;
  }

 private:
  template <class State>
  static constexpr int planes_of = std::extent_v<decltype(State::planes)>;

  template <class State>
  [[nodiscard]] __device__ __forceinline__ float* slot(Run run, int term) const {
    return sums_ + (numerics::partial_slot(term, row_fan_in, term == run.begin) * planes_of<State> *
                    slab_columns_);
  }

  template <template <int> class State, int Width>
  __device__ __forceinline__ void get(const float* from, State<Width>& state) const {
#pragma unroll
    for (Floats<Width>& plane : state.planes) {
      plane = load_fresh<Width>(from);
      from += slab_columns_;
    }
  }

  float* sums_ = nullptr;
  unsigned* arrivals_ = nullptr;
  std::int64_t windows_ = 0;
  int width_ = 0;
  int slab_columns_ = 0;
};

}  // namespace dlops::cuda
