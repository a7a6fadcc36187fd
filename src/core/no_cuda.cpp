#include "core/backend.hpp"
#include "dlops/core/error.hpp"

namespace dlops::core {

namespace {

[[noreturn]] void throw_no_backend() {
  throw DeviceError("there is no GPU to use: this build of dlops has no CUDA back end");
}

}  // namespace

constinit const Backend cuda_backend{
    .device_count = [] { return 0; },
    .device_name = [](int) -> std::string { throw_no_backend(); },
    .make_stream = [](int, const StreamOptions&, std::optional<void*>)
        -> std::shared_ptr<detail::StreamState> { throw_no_backend(); },
    .device_pool = [](int) -> detail::Pool& { throw_no_backend(); },
    .pinned_pool = [](int) -> detail::Pool& { throw_no_backend(); },
    .hardware = [](int) -> Hardware { throw_no_backend(); },
};

}  // namespace dlops::core
