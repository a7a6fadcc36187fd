#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <array>
#include <memory>
#include <mutex>
#include <utility>

#include "core/log.hpp"
#include "core/text.hpp"
#include "dlops/core/error.hpp"

namespace dlops {

namespace {

/// Both indexed by LogLevel.
constexpr std::array spdlog_levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                   spdlog::level::err, spdlog::level::off};
constexpr std::array<std::string_view, 5> level_names{"debug", "info", "warn", "error", "off"};

spdlog::level::level_enum to_spdlog(LogLevel level) {
  return spdlog_levels.at(static_cast<std::size_t>(level));
}

LogLevel from_spdlog(spdlog::level::level_enum level) {
  return static_cast<LogLevel>(std::ranges::find(spdlog_levels, level) - spdlog_levels.begin());
}

class CallbackOrStderrSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  void set_callback(LogCallback callback) {
    const std::scoped_lock lock(mutex_);
    callback_ = std::move(callback);
  }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    if (callback_) {
      callback_(from_spdlog(message.level), {message.payload.data(), message.payload.size()});
    } else {
      stderr_.log(message);
    }
  }
  void flush_() override {}

  LogCallback callback_;
  spdlog::sinks::stderr_sink_st stderr_;
};

/// Kept out of spdlog's registry, which belongs to the host program.
struct Logging {
  std::shared_ptr<CallbackOrStderrSink> sink = std::make_shared<CallbackOrStderrSink>();
  spdlog::logger logger{"dlops", sink};

  Logging() {
    logger.set_level(spdlog::level::warn);
    const std::string_view name = core::environment("DLOPS_LOG");
    const auto* found = std::ranges::find(level_names, core::lowercase(name));
    if (found != level_names.end()) {
      logger.set_level(spdlog_levels.at(found - level_names.begin()));
    } else if (!name.empty()) {
      logger.warn("DLOPS_LOG must be debug, info, warn, error or off, not {}",
                  core::in_quotes(name));
    }
  }
};

/// Never destroyed, so that the destructors of global objects can still log.
Logging& logging() {
  static auto* const instance = new Logging;
  return *instance;
}

}  // namespace

void core::log(LogLevel level, std::string_view message) {
  logging().logger.log(to_spdlog(level), spdlog::string_view_t(message.data(), message.size()));
}

inline namespace v1 {

void set_log_level(LogLevel level) {
  if (level > LogLevel::off) throw InvalidArgument("set_log_level: level has an unknown value");
  logging().logger.set_level(to_spdlog(level));
}

LogLevel log_level() { return from_spdlog(logging().logger.level()); }

void set_log_callback(LogCallback callback) { logging().sink->set_callback(std::move(callback)); }

}  // namespace v1

}  // namespace dlops
