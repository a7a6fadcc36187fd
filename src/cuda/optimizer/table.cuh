#pragma once

#include "core/lowering/parameters.hpp"
#include "cuda/any_float.cuh"
#include "cuda/runtime/stream.hpp"

namespace dlops::cuda {

/// A parameter in a list that is not all f32.
struct MixedParameter {
  std::int64_t size;
  numerics::FloatAddress<numerics::AnyFloat> gradient;
  numerics::FloatAddress<numerics::AnyFloat> weight;  ///< the master, if there is one
  float* first_moment;
  float* second_moment;
  float* max_second_moment;
  numerics::FloatAddress<numerics::AnyFloat> rounded_weight;  ///< null without a master

  static MixedParameter of(const numerics::Parameter& wide,
                           const numerics::StoredParameter& stored) {
    const bool has_master = wide.weight != nullptr && wide.weight != stored.weight.raw;
    return {wide.size,
            stored.gradient,
            has_master ? wide.weight : stored.weight,
            wide.first_moment,
            wide.second_moment,
            wide.max_second_moment,
            has_master ? stored.weight : nullptr};
  }

  [[nodiscard]] __device__ bool has_optional_state(bool has_moments) const {
    return (has_moments ? max_second_moment : first_moment) != nullptr;
  }
};

/// Many tensors, passed to one launch as its argument, and cut into chunks that blocks take.
template <int Capacity, class Entry = numerics::Parameter>
struct ParameterTable {
  static constexpr int capacity = Capacity;

  Entry entries[Capacity];
  std::int64_t first_chunk[Capacity + 1];
  int count;

  [[nodiscard]] __host__ __device__ std::int64_t chunks() const { return first_chunk[count]; }

  [[nodiscard]] __device__ int entry_of(std::int64_t chunk) const {
    int low = 0;
    for (int high = count; high - low > 1;) {
      const int middle = (low + high) / 2;
      (first_chunk[middle] <= chunk ? low : high) = middle;
    }
    return low;
  }

  /// Calls `body(parameter, begin, end, chunk)` for this block's share of the chunks.
  template <class Body>
  __device__ void for_each_chunk(int chunk_elements, const Body& body) const {
    // threadIdx.y is 0. It keeps the compiler from reading the table through uniform registers,
    // which halves the speed on a long one.
    for (std::int64_t chunk = blockIdx.x + threadIdx.y; chunk < chunks(); chunk += gridDim.x) {
      const int entry = entry_of(chunk);
      const Entry parameter = entries[entry];
      const std::int64_t begin = (chunk - first_chunk[entry]) * chunk_elements;
      body(parameter, begin,
           begin + chunk_elements < parameter.size ? begin + chunk_elements : parameter.size,
           chunk);
    }
  }
};

/// A launch costs more the larger its argument is, so short lists get a short table. Arguments
/// may pass 4 KiB, up to 32 KiB, from Volta on.
inline constexpr int short_table = 16;
inline constexpr int oldest_architecture = std::min({__CUDA_ARCH_LIST__});
inline constexpr int long_table = oldest_architecture >= 700 ? 512 : 64;
inline constexpr int mixed_table = oldest_architecture >= 700 ? 128 : 32;

template <class Table, class EntryAt, class Launch>
void for_each_table_of(std::size_t entries, const EntryAt& entry_at, int chunk_elements,
                       const Launch& launch) {
  std::size_t done = 0;
  do {
    Table table;
    table.count = static_cast<int>(std::min<std::size_t>(Table::capacity, entries - done));
    table.entries[0] = {};  // a kernel looks at it even if the table is empty
    table.first_chunk[0] = 0;
    for (int entry = 0; entry < table.count; ++entry) {
      table.entries[entry] = entry_at(done + entry);
      table.first_chunk[entry + 1] =
          table.first_chunk[entry] + numerics::ceil_div(table.entries[entry].size, chunk_elements);
    }
    launch(table, done);
    done += table.count;
  } while (done < entries);
}

/// Calls `launch(table, first_tensor)` until the list is covered: at least once.
template <class Launch>
void for_each_table(core::Parameters parameters, const CudaStream& stream, int chunk_elements,
                    const Launch& launch) {
  const std::vector<numerics::StoredParameter>& stored = stream.stored_parameters;
  const std::size_t count = parameters.size();
  const auto wide = [&](std::size_t index) { return parameters[index]; };
  const auto mixed = [&](std::size_t index) {
    return MixedParameter::of(wide(index), stored[index]);
  };
  bool is_mixed = false;
  for (std::size_t index = 0; index < count; ++index) {
    is_mixed |= parameters[index].gradient != stored[index].gradient.raw ||
                parameters[index].weight != stored[index].weight.raw;
  }
  if (is_mixed) {
    for_each_table_of<ParameterTable<mixed_table, MixedParameter>>(count, mixed, chunk_elements,
                                                                   launch);
  } else if (count <= short_table) {
    for_each_table_of<ParameterTable<short_table>>(count, wide, chunk_elements, launch);
  } else {
    for_each_table_of<ParameterTable<long_table>>(count, wide, chunk_elements, launch);
  }
}

}  // namespace dlops::cuda
