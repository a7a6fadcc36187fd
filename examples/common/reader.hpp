#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <vector>

struct gzFile_s;  // NOLINT(readability-identifier-naming): zlib's name

namespace examples {

/// Reads a plain or gzipped file. Its errors are DataErrors.
class Reader {
 public:
  explicit Reader(const std::filesystem::path& path);

  /// Returns fewer than `count` bytes only at the end of the file. Memory grows with what is
  /// really there, not with what a damaged header claims.
  std::vector<std::uint8_t> read_bytes(std::size_t count);

 private:
  void throw_if_failed() const;

  std::filesystem::path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  bool is_at_start_ = true;
};

}  // namespace examples
