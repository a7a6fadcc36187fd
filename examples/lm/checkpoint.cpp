#include "lm/checkpoint.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "common/data_error.hpp"
#include "lm/replacement.hpp"
#include "lm/safetensors.hpp"

namespace examples {
namespace {

constexpr const char* format_key = "train_lm_format";
constexpr const char* format_version = "1";
constexpr const char* checksum_key = "tensors_checksum";

/// With zeros for its bytes.
Safetensors::Entry entry_like(const dlops::TensorView& tensor) {
  std::string dtype{dlops::to_string(tensor.dtype())};
  for (char& letter : dtype) letter = static_cast<char>(std::toupper(letter));
  return {dtype,
          {tensor.shape().begin(), tensor.shape().end()},
          std::vector<std::uint8_t>(tensor.numel() * dlops::size_of(tensor.dtype()))};
}

dlops::TensorView view_of(Safetensors::Entry& entry, const dlops::TensorView& like) {
  return {entry.bytes.data(), like.dtype(), dlops::Layout{like.shape()}};
}

/// Safetensors has none of its own, so a flipped bit would go unnoticed.
std::string checksum_of(Safetensors& file, const Checkpoint::Tensors& tensors) {
  const dlops::Stream host;
  std::uint64_t hash = 0;
  for (const auto& [name, tensor] : tensors)
    hash = dlops::checksum(host, view_of(file.tensors.at(name), tensor), hash);
  return fmt::format("{:016x}", hash);
}

void check_settings(const std::filesystem::path& path, Safetensors& file,
                    const Checkpoint::Settings& settings) {
  if (!file.metadata.contains(format_key)) throw DataError(path, "not a checkpoint of train_lm");
  if (file.metadata[format_key] != format_version) {
    throw DataError(path, "its format is version ", as_json(file.metadata[format_key]),
                    ", but this program reads version ", format_version);
  }
  file.metadata.try_emplace("--dtype", "f32");
  file.metadata.try_emplace("arithmetic", "ieee");
  for (const auto& [name, value] : settings) {
    if (file.metadata[name] == value) continue;
    throw DataError(path, "from another run: its ", name, " is ", as_json(file.metadata[name]),
                    ", but this run's is ", as_json(value));
  }
}

void check_tensors(const std::filesystem::path& path, Safetensors& file,
                   const Checkpoint::Tensors& tensors) {
  for (const auto& [name, tensor] : tensors) {
    if (!file.tensors.contains(name)) throw DataError(path, "damaged: it lacks the tensor ", name);
    const Safetensors::Entry& found = file.tensors[name];
    const Safetensors::Entry wanted = entry_like(tensor);
    if (found.dtype != wanted.dtype || found.shape != wanted.shape ||
        found.bytes.size() != wanted.bytes.size()) {
      throw DataError(path, "damaged: its tensor ", name, " is not ", wanted.dtype, " of shape ",
                      dlops::to_string(tensor.shape()));
    }
  }
  // The next save would lose them.
  if (file.tensors.size() > tensors.size())
    throw DataError(path, "it holds tensors that train_lm does not know");
  if (file.metadata[checksum_key] != checksum_of(file, tensors))
    throw DataError(path, "damaged: its tensors do not match their checksum");
}

}  // namespace

Checkpoint::Checkpoint(const std::filesystem::path& path, const dlops::Stream& stream,
                       Settings settings, Tensors tensors)
    : path_(path), stream_(stream), settings_(std::move(settings)), tensors_(std::move(tensors)) {
  settings_["numerics_version"] = std::to_string(dlops::numerics_version());
}

bool Checkpoint::restore() {
  if (!std::filesystem::exists(path_)) return false;
  Safetensors file = read_safetensors(path_);
  check_settings(path_, file, settings_);
  check_tensors(path_, file, tensors_);
  for (const auto& [name, tensor] : tensors_)
    dlops::upload(stream_, view_of(file.tensors[name], tensor), tensor);
  restored_metadata_ = file.metadata;
  return true;
}

void Checkpoint::require_writable() const { const Replacement trial{path_}; }

void Checkpoint::save() const {
  Safetensors file{settings_, {}};
  file.metadata.insert(restored_metadata_.begin(), restored_metadata_.end());
  for (const auto& [name, tensor] : tensors_)
    dlops::download(stream_, tensor, view_of(file.tensors[name] = entry_like(tensor), tensor));
  file.metadata[format_key] = format_version;
  file.metadata[checksum_key] = checksum_of(file, tensors_);
  write_safetensors(path_, file);
}

}  // namespace examples
