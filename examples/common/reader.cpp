#include "common/reader.hpp"

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "common/data_error.hpp"

namespace examples {
namespace {

constexpr const char* corrupt = "the gzip data is corrupt";

bool starts_as_gzip(const std::vector<std::uint8_t>& bytes) {
  return bytes.size() >= 2 && bytes[0] == 0x1f && bytes[1] == 0x8b;
}

}  // namespace

Reader::Reader(const std::filesystem::path& path)
    : path_(path), file_(gzopen(path.c_str(), "rb"), &gzclose) {
  if (!file_) throw DataError(path, "cannot open: ", std::strerror(errno));
}

std::vector<std::uint8_t> Reader::read_bytes(std::size_t count) {
  constexpr std::size_t chunk_bytes = std::size_t{1} << 20;
  std::vector<std::uint8_t> bytes;
  while (bytes.size() < count) {
    const std::size_t start = bytes.size();
    const std::size_t wanted = std::min(count - start, chunk_bytes);
    bytes.resize(start + wanted);
    const std::size_t got = gzfread(&bytes[start], 1, wanted, file_.get());
    throw_if_failed();
    bytes.resize(start + got);
    if (got < wanted) break;
  }
  // From 1.3.2 on, zlib passes a gzip file with a damaged header through as a plain one.
  if (std::exchange(is_at_start_, false) && starts_as_gzip(bytes) && gzdirect(file_.get()) != 0)
    throw DataError(path_, corrupt);
  return bytes;
}

void Reader::throw_if_failed() const {
  int code = Z_OK;
  gzerror(file_.get(), &code);
  if (code == Z_OK) return;
  if (code == Z_BUF_ERROR) throw DataError(path_, "truncated: the gzip data ends early");
  if (code == Z_DATA_ERROR) throw DataError(path_, corrupt);
  throw DataError(path_, "cannot read: ", code == Z_ERRNO ? std::strerror(errno) : zError(code));
}

}  // namespace examples
