#pragma once

namespace dlops::test {

/// Waits for every GPU stream, destroyed ones too. Each back end's tests define it.
void finish_gpu_work();

}  // namespace dlops::test
