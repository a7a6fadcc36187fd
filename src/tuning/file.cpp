// Tuning files, whose format is in docs/tuning.md.

#include <fmt/core.h>
#include <unistd.h>
#include <filesystem>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

#include "core/backend.hpp"
#include "core/log.hpp"
#include "core/text.hpp"
#include "dlops/core/error.hpp"
#include "dlops/core/tuning.hpp"
#include "tuning/choices.hpp"
#include "tuning/problem.hpp"

namespace dlops {

namespace {

using nlohmann::json;
using Texts = std::map<std::string, std::string>;

constexpr int format_version = 1;
/// Above what the tables of all ops can hold.
constexpr std::uintmax_t largest_file = 128 << 20;

struct DeviceChoices {
  Texts libraries;
  std::map<std::string, Texts> choices;  ///< by op, and then by problem
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DeviceChoices, libraries, choices)
using Devices = std::map<std::string, DeviceChoices>;

/// FNV-1a. A changed name could bring in a kernel that was never compared with Safe.
std::string checksum_of(const Devices& devices) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : json(devices).dump())
    hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return fmt::format("{:016x}", hash);
}

Texts libraries_of(DeviceKind kind) {
  std::vector<LibraryVersion> libraries;
  core::backend_of({kind}).list_libraries(libraries);
  Texts versions;
  for (const auto& [name, version] : libraries) versions[name] = version;
  return versions;
}

DeviceKind kind_of_present(const std::string& name) {
  if (name == device_name(Device::cpu())) return DeviceKind::cpu;
  for (int index = 0; index < cuda_device_count(); ++index) {
    if (name == device_name(Device::cuda(index))) return DeviceKind::cuda;
  }
  throw std::runtime_error("it is stale: this machine has no " + core::in_quotes(name));
}

Devices read_current(const std::string& path) {
  if (std::filesystem::file_size(path) > largest_file)
    throw std::runtime_error("it is larger than 128 MiB");
  std::ifstream in(path, std::ios::binary);
  if (!in) throw std::system_error(errno, std::generic_category());
  const json file = json::parse(in);
  if (const int version = file.at("dlops_tuning_format"); version != format_version) {
    throw std::runtime_error(
        fmt::format("its format is {}, but this library reads {}", version, format_version));
  }
  auto devices = file.at("devices").get<Devices>();
  if (file.at("checksum").get<std::string>() != checksum_of(devices))
    throw std::runtime_error("it is damaged: its checksum does not match");
  for (const auto& [name, device] : devices) {
    if (const Texts now = libraries_of(kind_of_present(name)); device.libraries != now) {
      throw std::runtime_error(fmt::format("it is stale: it is for {}, but this program has {}",
                                           json(device.libraries).dump(), json(now).dump()));
    }
  }
  return devices;
}

/// Returns how many it had to leave out.
std::size_t adopt(const std::string& device, const core::OpKernels& list, const Texts& choices) {
  const DeviceKind kind = kind_of_present(device);
  std::size_t left_out = 0;
  for (const auto& [problem, name] : choices) {
    const auto kernel = std::ranges::find_if(list.kernels, [&](const auto& each) {
      return each.info.name == name && each.info.device == kind && !each.is_disabled;
    });
    if (kernel == list.kernels.end() || !list.choices->remember(device + '\n' + problem, *kernel))
      ++left_out;
  }
  return left_out;
}

}  // namespace

void v1::save_tuning(const std::string& path) {
  Devices devices;
  for (const auto& [op, list] : core::all_kernels()) {
    for (const auto& [problem, kernel] : list->choices->winners()) {
      const std::string name{core::device_of(problem)};
      const auto [device, is_new] = devices.try_emplace(name);
      if (is_new) device->second.libraries = libraries_of(kernel->info.device);
      device->second.choices[op][problem.substr(name.size() + 1)] = kernel->info.name;
    }
  }
  const json file{{"dlops_tuning_format", format_version},
                  {"devices", devices},
                  {"checksum", checksum_of(devices)}};
  // Several processes, or threads, may save to one path.
  const std::string draft = fmt::format("{}.{}.tmp", path, gettid());
  std::ofstream out(draft, std::ios::binary);
  out << file.dump(1) << '\n';
  out.close();
  if (!out || std::rename(draft.c_str(), path.c_str()) != 0) {
    const std::string cause = std::generic_category().message(errno);
    std::remove(draft.c_str());
    throw InvalidArgument(
        fmt::format("save_tuning: cannot write {}: {}", core::in_quotes(path), cause));
  }
}

bool v1::load_tuning(const std::string& path) {
  const auto warn = [&](const std::string& what) {
    core::log(LogLevel::warn, fmt::format("The tuning file {} {}", core::in_quotes(path), what));
  };
  Devices devices;
  try {
    devices = read_current(path);
  } catch (const json::exception& error) {
    warn("is ignored: it is damaged, or not plain JSON of this format: " +
         core::in_quotes(error.what()));
    return false;
  } catch (const std::system_error& error) {
    warn("is ignored: " + error.code().message());
    return false;
  } catch (const std::exception& error) {
    warn(std::string("is ignored: ") + error.what());
    return false;
  }
  const auto lists = core::all_kernels();
  std::size_t left_out = 0;
  for (const auto& [name, device] : devices) {
    for (const auto& [op, choices] : device.choices) {
      const auto list = lists.find(op);
      left_out += list == lists.end() ? choices.size() : adopt(name, *list->second, choices);
    }
  }
  if (left_out > 0) {
    warn(
        fmt::format("has {} choices that are left out, for a kernel that is absent, disabled or "
                    "quarantined, or for lack of room",
                    left_out));
  }
  return true;
}

}  // namespace dlops
