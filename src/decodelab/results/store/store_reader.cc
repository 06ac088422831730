// Finds the whole records in the files of the store, also behind a damaged one.
#include <algorithm>
#include <fstream>

#include "decodelab/results/store/checksum.h"
#include "decodelab/results/store/set_record.h"
#include "decodelab/results/store/store.h"

namespace decodelab {
namespace {

struct FirstLine {
  std::string origin;
  size_t bytes;  // With the line's end.
};

// Empty if the line is damaged.
std::optional<FirstLine> ReadFirstLine(const InputFile& file) {
  const std::string start = file.Read(0, std::min<uint64_t>(file.size(), 4096));
  const size_t end = start.find('\n');
  if (end == std::string::npos) return std::nullopt;
  Json line = Json::parse(start.substr(0, end), nullptr, /*allow_exceptions=*/false);
  if (!RemoveChecksum(line) || !line["origin"].is_string()) return std::nullopt;
  if (line["format_version"] > kFormatVersion) {
    Refuse("{} was written by a later decodelab; upgrade to read it", file.path().string());
  }
  return FirstLine{line["origin"], end + 1};
}

// The offset of the next record after `at`, found by the first key of its body; or the end
// of the file.
uint64_t NextPossibleRecord(const InputFile& file, uint64_t at) {
  constexpr uint64_t kWindow = 1 << 16;
  constexpr uint64_t kBeforeKey = sizeof(RecordHeader) + 1;
  for (uint64_t from = at + kBeforeKey + 1; from < file.size(); from += kWindow) {
    const uint64_t length = std::min<uint64_t>(kWindow + kFirstKey.size(), file.size() - from);
    const size_t found = file.Read(from, length).find(kFirstKey);
    if (found != std::string::npos) return from + found - kBeforeKey;
  }
  return file.size();
}

// An empty file beside the damaged one, which itself is never rewritten.
fs::path RepairMark(const fs::path& path, uint64_t at) {
  return fmt::format("{}.{}.repaired", path.string(), at);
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
  const bool growing = AppendOnlyFile::IsOpen(path);
  const InputFile input(path);
  const auto number = static_cast<uint32_t>(files_.size());
  File& file = files_.emplace_back(path);

  uint64_t at = 0;
  if (const std::optional<FirstLine> line = ReadFirstLine(input)) {
    file.origin = line->origin;
    at = line->bytes;
  }
  if (input.size() == 0 && !growing) file.damaged_at.push_back(0);

  std::ifstream in(path, std::ios::binary);
  in.seekg(static_cast<std::streamoff>(at));
  bool in_damage = false;
  while (at < input.size()) {
    RecordHeader header{};
    const uint64_t body = at + sizeof header;
    in.read(reinterpret_cast<char*>(&header), sizeof header);
    const bool fits_file =
        in && header.size > kFirstKey.size() && body + header.size <= input.size();
    if (fits_file && FitsChecksum(header, in)) {
      entries_.push_back({header.key, number, header.size, body});
      at = body + header.size;
      in_damage = false;
      continue;
    }
    const uint64_t next = NextPossibleRecord(input, at);
    const bool being_written = growing && next == input.size();
    if (!in_damage && !being_written) file.damaged_at.push_back(at);
    in_damage = true;
    at = next;
    in.clear();
    in.seekg(static_cast<std::streamoff>(at));
  }
}

const StoreReader::Entry* StoreReader::Find(const Hash128& key) const {
  const auto it = std::ranges::lower_bound(entries_, key, {}, &Entry::key);
  return it != entries_.end() && it->key == key ? &*it : nullptr;
}

const StoreReader::Entry& StoreReader::Get(const Hash128& key) const {
  const Entry* entry = Find(key);
  Assert(entry != nullptr, "the store has the set that is asked for");
  return *entry;
}

SetResult StoreReader::Read(const Hash128& key) const {
  const Entry& entry = Get(key);
  const fs::path& path = files_[entry.file].path;
  std::ifstream in(path, std::ios::binary);
  in.seekg(static_cast<std::streamoff>(entry.offset));
  return ReadingJson(path.string() + " changed while it was read", [&] { return DecodeBody(in); });
}

size_t StoreReader::Bytes(const Hash128& key) const { return Get(key).size; }

const std::string& StoreReader::Origin(const Hash128& key) const {
  return files_[Get(key).file].origin;
}

void StoreReader::WarnOfDamage() const {
  for (const File& file : files_) {
    const auto unrepaired = std::ranges::find_if(
        file.damaged_at, [&](uint64_t at) { return !fs::exists(RepairMark(file.path, at)); });
    if (unrepaired == file.damaged_at.end()) continue;
    Notify(fmt::format("{} is damaged at byte {}; its whole records are still used",
                       file.path.string(), *unrepaired));
  }
}

void StoreReader::MarkDamageRepaired() const {
  for (const File& file : files_) {
    for (const uint64_t at : file.damaged_at) {
      if (!fs::exists(RepairMark(file.path, at))) WriteFile(RepairMark(file.path, at), "");
    }
  }
}

}  // namespace decodelab
