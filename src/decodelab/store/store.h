// Finished sets, keyed by the content that determines them.
//
// They go into immutable files, by fsync and rename. So no lock is needed, any number of processes
// can add to one store, and a set that is stored twice does no harm.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "decodelab/base/files.h"
#include "decodelab/base/hash.h"
#include "decodelab/engine/work.h"
#include "decodelab/system/log.h"

namespace decodelab {

// Of results folders. A later release reads every earlier one.
constexpr int kFormatVersion = 1;

// The sets that were there when it was made. Damaged ones count as missing, with a warning.
class StoreReader {
 public:
  explicit StoreReader(const fs::path& folder);

  [[nodiscard]] bool Has(const Hash128& key) const { return Find(key) != nullptr; }
  // May be called from several threads.
  [[nodiscard]] std::optional<SetResult> Read(const Hash128& key) const;
  // What made the sets that have been read, as given to StoreWriter.
  [[nodiscard]] std::set<std::string> origins_read() const { return origins_read_; }

 private:
  struct Entry {
    Hash128 key;
    uint32_t file;
    uint32_t size;
    uint64_t offset;
  };
  void Index(const fs::path& path);
  [[nodiscard]] const Entry* Find(const Hash128& key) const;

  std::vector<std::pair<fs::path, std::string>> files_;  // With their origins.
  std::vector<Entry> entries_;
  mutable std::mutex mutex_;
  mutable std::set<std::string> origins_read_;
};

class StoreWriter {
 public:
  // `origin` names the build, backend and CPU.
  StoreWriter(fs::path folder, std::string origin)
      : folder_(std::move(folder)), origin_(std::move(origin)) {}

  // All three may be called from several threads.
  void Add(const Hash128& key, const SetResult& set);
  // Flushes about every half second at first, and more rarely as a run grows long.
  void FlushIfDue();
  void Flush();

 private:
  fs::path folder_;
  std::string origin_;
  std::mutex mutex_;
  std::string pending_;
  Stopwatch clock_;
  double flushed_at_ = 0;
};

}  // namespace decodelab
