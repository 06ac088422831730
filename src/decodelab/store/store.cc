#include "decodelab/store/store.h"

#include <zlib.h>

#include <algorithm>
#include <cstring>

#include "decodelab/store/sample_json.h"

namespace decodelab {
namespace {

// A file is one line of JSON, then records: this header, and the set as MessagePack.
struct RecordHeader {
  Hash128 key;
  uint32_t size;
  uint32_t checksum;  // CRC-32 of the key and the set.
};
static_assert(sizeof(RecordHeader) == 24);

constexpr size_t kMostPending = 4 << 20;

uint32_t Checksum(const Hash128& key, std::string_view bytes) {
  const uLong start = crc32_z(0, reinterpret_cast<const Bytef*>(key.data()), sizeof key);
  return crc32_z(start, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

}  // namespace

StoreReader::StoreReader(const fs::path& folder) {
  std::set<fs::path> paths;  // Oldest first, so that a duplicate never displaces what was shown.
  std::error_code missing;
  for (const auto& entry : fs::directory_iterator(folder, missing)) {
    if (entry.path().extension() == ".sets") paths.insert(entry.path());
  }
  for (const fs::path& path : paths) Index(path);
  std::ranges::stable_sort(entries_, {}, &Entry::key);
}

void StoreReader::Index(const fs::path& path) {
  const std::string bytes = ReadFile(path);
  const size_t line = bytes.find('\n');
  const Json head = Json::parse(bytes.substr(0, std::min<size_t>(line, 4096)), nullptr, false);
  bool whole = line != std::string::npos && head.is_object() && head.contains("origin");
  if (whole && head.value("format_version", Json()) > kFormatVersion) {
    Refuse("{} was written by a later decodelab; upgrade to read it", path.string());
  }
  files_.emplace_back(path, whole && head["origin"].is_string() ? head["origin"] : "");
  for (size_t at = line + 1; whole && at < bytes.size();) {
    RecordHeader header{};
    whole = bytes.size() - at >= sizeof header;
    if (!whole) break;
    std::memcpy(&header, &bytes[at], sizeof header);
    at += sizeof header;
    whole =
        header.checksum == Checksum(header.key, std::string_view(bytes).substr(at, header.size));
    if (whole) {
      entries_.push_back({header.key, static_cast<uint32_t>(files_.size() - 1), header.size, at});
    }
    at += header.size;
  }
  if (!whole) {
    Warn(fmt::format("{} is damaged; the sets lost with it count as not done", path.string()));
  }
}

const StoreReader::Entry* StoreReader::Find(const Hash128& key) const {
  const auto it = std::ranges::lower_bound(entries_, key, {}, &Entry::key);
  return it != entries_.end() && it->key == key ? &*it : nullptr;
}

std::optional<SetResult> StoreReader::Read(const Hash128& key) const {
  const Entry* entry = Find(key);
  if (entry == nullptr) return std::nullopt;
  const auto& [path, origin] = files_[entry->file];
  const Json json = Json::from_msgpack(InputFile(path).Read(entry->offset, entry->size));
  SetResult set{.model_rows = json.at("model_rows")};
  for (const Json& sample : json.at("samples")) set.samples.push_back(SampleFromJson(sample));
  const std::scoped_lock lock(mutex_);
  origins_read_.insert(origin);
  return set;
}

void StoreWriter::Add(const Hash128& key, const SetResult& set) {
  Json json{{"model_rows", set.model_rows}, {"samples", Json::array()}};
  for (const Sample& sample : set.samples) AddSampleFields(sample, json["samples"].emplace_back());
  std::string bytes;
  Json::to_msgpack(json, bytes);
  Assert(bytes.size() <= UINT32_MAX, "a set is smaller than 4 GiB");
  const RecordHeader header{key, static_cast<uint32_t>(bytes.size()), Checksum(key, bytes)};
  {
    const std::scoped_lock lock(mutex_);
    pending_.append(reinterpret_cast<const char*>(&header), sizeof header).append(bytes);
  }
  FlushIfDue();
}

void StoreWriter::FlushIfDue() {
  {
    const std::scoped_lock lock(mutex_);
    const double now = clock_.seconds();
    if (pending_.size() < kMostPending && now - flushed_at_ < std::clamp(now / 200, 0.5, 30.0)) {
      return;
    }
  }
  Flush();
}

void StoreWriter::Flush() {
  std::string records;
  {
    const std::scoped_lock lock(mutex_);
    if (pending_.empty()) return;
    records.swap(pending_);
    flushed_at_ = clock_.seconds();
  }
  AtomicFile file(folder_ / (UniqueName() + ".sets"));
  file.Write(DumpJson({{"format_version", kFormatVersion}, {"origin", origin_}}) + '\n');
  file.Write(records);
  file.Commit();
}

}  // namespace decodelab
