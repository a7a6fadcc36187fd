#pragma once

#include "core/lowering/parameters.hpp"
#include "cuda/device.cuh"

namespace dlops::cuda {

/// Many tensors, passed to one launch as its argument, and cut into chunks that blocks take.
template <int Capacity>
struct ParameterTable {
  numerics::Parameter entries[Capacity];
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
    for (std::int64_t chunk = blockIdx.x; chunk < chunks(); chunk += gridDim.x) {
      const int entry = entry_of(chunk);
      const numerics::Parameter parameter = entries[entry];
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

/// Calls `launch(table, first_tensor)` until the list is covered: at least once.
template <int Capacity, class Launch>
void for_each_table_of(core::Parameters parameters, int chunk_elements, const Launch& launch) {
  std::size_t done = 0;
  do {
    ParameterTable<Capacity> table;
    table.count = static_cast<int>(std::min<std::size_t>(Capacity, parameters.size() - done));
    table.entries[0] = {};  // a kernel looks at it even if the table is empty
    table.first_chunk[0] = 0;
    for (int entry = 0; entry < table.count; ++entry) {
      table.entries[entry] = parameters[done + entry];
      table.first_chunk[entry + 1] =
          table.first_chunk[entry] + numerics::ceil_div(table.entries[entry].size, chunk_elements);
    }
    launch(table, done);
    done += table.count;
  } while (done < parameters.size());
}

template <class Launch>
void for_each_table(core::Parameters parameters, int chunk_elements, const Launch& launch) {
  if (parameters.size() <= short_table) {
    for_each_table_of<short_table>(parameters, chunk_elements, launch);
  } else {
    for_each_table_of<long_table>(parameters, chunk_elements, launch);
  }
}

}  // namespace dlops::cuda
