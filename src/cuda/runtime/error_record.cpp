#include "cuda/runtime/error_record.hpp"

#include <algorithm>

namespace dlops::cuda {

void HostError::throw_error() const {
  const auto& [bad_index, bad_value] = finding;
  if (bad_index.names != nullptr) bad_index.throw_error();
  if (bad_value.op == nullptr) mismatch.throw_error();
  core::throw_out_of_range(*bad_value.op, bad_value.argument, bad_value.value);
}

void OrphanedRecords::adopt(std::shared_ptr<const ErrorRecord> record) {
  const std::scoped_lock lock(mutex_);
  records_.push_back(std::move(record));
  any_ = true;
}

std::shared_ptr<const ErrorRecord> OrphanedRecords::search() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(records_,
                [](const auto& record) { return record.use_count() == 1 && !record->flagged(); });
  any_ = !records_.empty();
  const auto found = std::ranges::find_if(records_, &ErrorRecord::flagged);
  return found == records_.end() ? nullptr : *found;
}

}  // namespace dlops::cuda
