// Finished sets, keyed by the content that determines them.
//
// Each writer appends to a file of its own, and nothing that is written ever changes. So any number
// of processes can read and add to one store with no lock, and a set stored twice does no harm.
#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "decodelab/base/files.h"
#include "decodelab/base/hash.h"
#include "decodelab/base/set_result.h"
#include "decodelab/base/system/log.h"

namespace decodelab {

// The format of results folders that this program writes. upgrade.h opens the earlier ones.
constexpr int kFormatVersion = 3;

// An origin has these words if its backend found a kernel to be wrong.
constexpr const char* kAfterFailedCheck = " with the reference for attention";

// Reads the sets that the folder had when the reader was made. A damaged record counts as missing.
class StoreReader {
 public:
  explicit StoreReader(const fs::path& folder);

  [[nodiscard]] bool Has(const Hash128& key) const { return Find(key) != nullptr; }
  // These three need a key that the store has, and may be called from several threads.
  [[nodiscard]] SetResult Read(const Hash128& key) const;
  [[nodiscard]] size_t Bytes(const Hash128& key) const;
  // The `origin` that the set's StoreWriter was given.
  [[nodiscard]] const std::string& Origin(const Hash128& key) const;

  // Names each damaged file, until MarkDamageRepaired has been called for that damage.
  void WarnOfDamage() const;
  void MarkDamageRepaired() const;

 private:
  struct File {
    fs::path path;
    std::string origin{};
    std::vector<uint64_t> damaged_at{};  // The offset of each stretch that holds no whole record.
  };
  struct Entry {
    Hash128 key;
    uint32_t file;
    uint32_t size;
    uint64_t offset;  // Of the body.
  };

  void Index(const fs::path& path);
  [[nodiscard]] const Entry* Find(const Hash128& key) const;
  [[nodiscard]] const Entry& Get(const Hash128& key) const;

  std::vector<File> files_;
  std::vector<Entry> entries_;  // By key.
};

class StoreWriter {
 public:
  // `origin` names the build, backend and CPU. The name of its file starts with `prefix`.
  StoreWriter(fs::path folder, std::string origin, std::string prefix = "")
      : folder_(std::move(folder)), origin_(std::move(origin)), prefix_(std::move(prefix)) {}

  // All three may be called from several threads.
  void Add(const Hash128& key, const SetResult& set);
  // Flushes about every half second at first, and more rarely as a run grows long. It does not wait
  // for another thread's flush.
  void FlushIfDue();
  void Flush();

 private:
  // These two need the lock of the file.
  void AppendPending();
  void Append(std::string_view records);

  fs::path folder_;
  std::string origin_;
  std::string prefix_;
  Stopwatch clock_;

  std::mutex pending_mutex_;
  std::string pending_;
  double flushed_at_ = 0;

  std::mutex file_mutex_;
  std::optional<AppendOnlyFile> file_;  // Made when there is something to write.
};

}  // namespace decodelab
