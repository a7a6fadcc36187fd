#pragma once

#include "core/call.hpp"

namespace dlops::core {

/// For a call of LstmForward. In training that settles the kernel of its backward pass, so its
/// contest is of both.
Call lstm_trial(const Call& call, Keeper& keeper);

}  // namespace dlops::core
