// Appends finished sets to a file of the store.
#include <algorithm>

#include "decodelab/results/store/checksum.h"
#include "decodelab/results/store/set_record.h"
#include "decodelab/results/store/store.h"

namespace decodelab {
namespace {

constexpr size_t kMostPendingBytes = 1 << 20;

}  // namespace

void StoreWriter::Add(const Hash128& key, const SetResult& set) {
  const std::string record = EncodeRecord(key, set);
  if (record.size() >= kMostPendingBytes) {
    Append(record);
    return;
  }
  {
    const std::scoped_lock lock(pending_mutex_);
    pending_ += record;
  }
  FlushIfDue();
}

void StoreWriter::FlushIfDue() {
  {
    const std::scoped_lock lock(pending_mutex_);
    const double now = clock_.seconds();
    const double interval = std::clamp(now / 200, 0.5, 30.0);
    if (pending_.size() < kMostPendingBytes && now - flushed_at_ < interval) return;
  }
  Flush();
}

void StoreWriter::Flush() {
  std::string records;
  {
    const std::scoped_lock lock(pending_mutex_);
    if (pending_.empty()) return;
    records.swap(pending_);
    flushed_at_ = clock_.seconds();
  }
  Append(records);
}

void StoreWriter::Append(std::string_view records) {
  const std::scoped_lock lock(file_mutex_);
  if (!file_) file_.emplace(folder_ / (UniqueName() + ".sets"));
  if (file_->empty()) {
    const Json first_line{{"format_version", kFormatVersion}, {"origin", origin_}};
    file_->Append(DumpJson(WithChecksum(first_line)) + '\n');
  }
  file_->Append(records);
}

}  // namespace decodelab
