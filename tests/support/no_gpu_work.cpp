#include "support/gpu_work.hpp"

void dlops::test::finish_gpu_work() {}
