#pragma once

// Brings an op's views into cuDNN's layout, has it run, and hands out the results.

#include "cuda/lstm/cudnn/plan.hpp"

namespace dlops::cuda::cudnn {

void run_pass(const LstmForward& op, const Plan& plan, core::Workspace workspace);
void run_pass(const LstmBackward& op, const Plan& plan, core::Workspace workspace);

}  // namespace dlops::cuda::cudnn
