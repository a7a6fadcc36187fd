#pragma once

// What the host tells every tensor-core kernel, and the shapes that both work with.

#include <span>

#include "numerics/product.hpp"

namespace dlops::cuda::tensor {

/// Work is counted in steps of this many terms.
inline constexpr int step_terms = 64;
inline constexpr int group_steps = numerics::group_terms / step_terms;

/// The bf16 parts of an f32 operand that is split.
inline constexpr int split_planes = 3;

/// A warp's results leave in strips of this size, through its outbox in shared memory.
inline constexpr int warp_rows = 16;
inline constexpr int strip_columns = 64;
inline constexpr int outbox_bytes = warp_rows * strip_columns * 4;

enum class Instruction : std::uint8_t {
  wgmma,
  mma,
  // `mma` too, on operands that need not be aligned: for short chains, and for long ones.
  gathered,
  relayed,
  direct,  ///< its factors bypass shared memory; for one group of terms
};

struct TileKernel {
  Instruction instruction;
  int rows, columns;
  int threads;
  int shared_bytes;  ///< 0 if it depends on the launch
  const void* function;
};

/// Each from the largest tile down.
std::span<const TileKernel> wgmma_kernels();
std::span<const TileKernel> mma_kernels();
std::span<const TileKernel> direct_kernels();
/// Their threads and their functions depend on the launch.
inline constexpr TileKernel raw_kernels[] = {{Instruction::gathered, 16, 8, 0, 0, nullptr},
                                             {Instruction::relayed, 16, 8, 0, 0, nullptr}};

constexpr bool is_raw(const TileKernel& kernel) {
  return kernel.instruction >= Instruction::gathered;
}

enum class Store : std::uint8_t {
  narrow,  ///< 16 bits, in rows that are aligned to 16 bytes
  pairs,   ///< f32, straight from the registers
  any,
};

/// A unit of work is a tile, or with `group_stride` one group of its terms.
struct TileWork {
  numerics::MixedEpilogue out;
  int m, n;
  int steps;
  unsigned row_tiles, column_tiles, inner_batch, tiles, units;
  std::int64_t group_stride;  ///< from one group's sums in `out.c` to the next; 0 if not split
  Store store;
  bool is_f16;
};

/// Each operand has lines that are packed and aligned to 16 bytes.
struct MmaLaunch : TileWork {
  numerics::Matrix<const std::uint16_t> a, b;  ///< by line
  bool a_terms_adjacent, b_terms_adjacent;     ///< rather than rows
  int k;
};

/// How the raw kernels lay out operands in shared memory.
struct RawStaging {
  static constexpr int depth = 128;
  static constexpr int stages = 6;
  /// One for each piece of an operand's stage.
  static constexpr int copiers = 3 * depth;
  static constexpr int first_copier = 32 * (1 + (depth / 16));
  static constexpr int relay_threads = first_copier + copiers;
  static constexpr int gathered_bytes = 2 * 2 * (16 + 8) * depth;

  /// A line of terms, or of 16 rows, and the 16 bytes by which it may be off.
  static constexpr int pitch(bool terms_adjacent) {
    return (2 * (terms_adjacent ? depth : 16)) + 16;
  }
  static constexpr int operand_bytes(int rows, bool terms_adjacent, int terms) {
    return (terms_adjacent ? rows : terms) * pitch(terms_adjacent);
  }
};

/// Each operand has packed lines, unless the kernel is direct.
struct RawLaunch : TileWork {
  numerics::Matrix<const std::uint16_t> a, b;
  int k;
  int b_offset, stage_bytes;
};

const void* raw_kernel_for(Instruction instruction, bool a_terms_adjacent, bool b_terms_adjacent);

}  // namespace dlops::cuda::tensor
