// A file of the store has one line of JSON, and then records. A record is one set: a
// little-endian header, and then a body in MessagePack.
#include "decodelab/results/store/store.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <set>

#include "decodelab/results/store/checksum.h"
#include "decodelab/results/store/sample_json.h"

namespace decodelab {
namespace {

struct RecordHeader {
  Hash128 key;
  uint32_t size;      // Of the body.
  uint32_t checksum;  // CRC-32 of the key and the body.
};
static_assert(sizeof(RecordHeader) == 24);

// A body is the map {"model_rows": N, "samples": [...]}, which may end with an "outcome". Its first
// byte gives the size of the map, and these bytes come next.
constexpr std::string_view kFirstKey = "\xAAmodel_rows";
constexpr std::string_view kSamplesKey = "\xA7samples";
constexpr std::string_view kOutcomeKey = "\xA7outcome";
constexpr int kMapOfTwo = 0x82;
constexpr int kMapOfThree = 0x83;
// MessagePack's markers for an array whose size follows in 2 or 4 bytes, the highest first.
constexpr int kArray16 = 0xDC;
constexpr int kArray32 = 0xDD;

constexpr size_t kMostPendingBytes = 1 << 20;

uint32_t ExtendCrc(uint32_t crc, std::string_view bytes) {
  return crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

uint32_t CrcOfKey(const Hash128& key) {
  return ExtendCrc(0, {reinterpret_cast<const char*>(key.data()), sizeof key});
}

size_t ReadArraySize(std::istream& in) {
  const int marker = in.get();
  if (marker != kArray16 && marker != kArray32) return marker & 0x0F;  // The marker holds it.
  size_t size = 0;
  for (int bytes = marker == kArray16 ? 2 : 4; bytes > 0; --bytes) size = size << 8 | in.get();
  return size;
}

// Samples are converted one at a time, here and in DecodeBody: a whole set as a JSON value would
// take several times the memory of the set itself.
std::string EncodeRecord(const Hash128& key, const SetResult& set) {
  std::string record(sizeof(RecordHeader), '\0');
  const bool has_outcome = set.outcome != SearchOutcome();
  record += static_cast<char>(has_outcome ? kMapOfThree : kMapOfTwo);
  record += kFirstKey;
  Json::to_msgpack(set.model_rows, record);
  record += kSamplesKey;
  record += static_cast<char>(kArray32);
  for (const int shift : {24, 16, 8, 0}) record += static_cast<char>(set.samples.size() >> shift);
  for (const Sample& sample : set.samples) {
    Json fields;
    AddSampleFields(sample, fields);
    Json::to_msgpack(fields, record);
  }
  if (has_outcome) {
    Json fields;
    AddOutcomeFields(set.outcome, fields);
    record += kOutcomeKey;
    Json::to_msgpack(fields, record);
  }

  const std::string_view body = std::string_view(record).substr(sizeof(RecordHeader));
  if (body.size() > UINT32_MAX) {
    Refuse("one set takes more than 4 GiB; lower samples or max_new_tokens, and raise repeats");
  }
  const RecordHeader header{key, static_cast<uint32_t>(body.size()),
                            ExtendCrc(CrcOfKey(key), body)};
  std::memcpy(record.data(), &header, sizeof header);
  return record;
}

// Here and in DecodeBody, `in` must stand at the start of the body.
bool FitsChecksum(const RecordHeader& header, std::istream& in) {
  uint32_t crc = CrcOfKey(header.key);
  std::array<char, 1 << 14> chunk;
  for (size_t left = header.size; left > 0;) {
    const size_t count = std::min(left, chunk.size());
    if (!in.read(chunk.data(), static_cast<std::streamsize>(count))) return false;
    crc = ExtendCrc(crc, {chunk.data(), count});
    left -= count;
  }
  return crc == header.checksum;
}

SetResult DecodeBody(std::istream& in) {
  const auto next_value = [&] { return Json::from_msgpack(in, /*strict=*/false); };
  SetResult set;
  const bool has_outcome = in.get() == kMapOfThree;
  in.ignore(kFirstKey.size());
  set.model_rows = next_value();
  in.ignore(kSamplesKey.size());
  set.samples.resize(ReadArraySize(in));
  for (Sample& sample : set.samples) sample = SampleFromJson(next_value(), /*has_target=*/true);
  if (has_outcome) {
    in.ignore(kOutcomeKey.size());
    set.outcome = OutcomeFromJson(next_value());
  }
  return set;
}

struct FirstLine {
  std::string origin;
  size_t bytes;  // With the line's end.
};

// Empty if the line is damaged.
std::optional<FirstLine> ParseFirstLine(const InputFile& file) {
  const std::string start = file.Read(0, std::min<uint64_t>(file.size(), 4096));
  const size_t end = start.find('\n');
  if (end == std::string::npos) return std::nullopt;
  Json line = TryParseJson(start.substr(0, end));
  if (!RemoveChecksum(line) || !line["origin"].is_string()) return std::nullopt;
  if (line["format_version"] > kFormatVersion) {
    Refuse("{} was written by a later decodelab; upgrade to read it", file.path().string());
  }
  return FirstLine{line["origin"], end + 1};
}

// Finds the next record after `at` by the first key of its body, so that the records behind a
// damaged one are not lost. Returns the size of the file if there is none.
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

// A damaged file is never rewritten, so an empty file beside it records the repair.
fs::path RepairMark(const fs::path& path, uint64_t at) {
  return fmt::format("{}.{}.repaired", path.string(), at);
}

}  // namespace

StoreReader::StoreReader(const fs::path& folder) {
  // The oldest file comes first, so that a set which is stored twice is always read from that one.
  std::set<fs::path> paths;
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
  if (const std::optional<FirstLine> line = ParseFirstLine(input)) {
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

void StoreWriter::Add(const Hash128& key, const SetResult& set) {
  const std::string record = EncodeRecord(key, set);
  if (record.size() >= kMostPendingBytes) {
    const std::scoped_lock lock(file_mutex_);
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
  if (const std::unique_lock lock(file_mutex_, std::try_to_lock); lock) AppendPending();
}

void StoreWriter::Flush() {
  const std::scoped_lock lock(file_mutex_);
  AppendPending();
}

void StoreWriter::AppendPending() {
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
  if (!file_) {
    fs::create_directories(folder_);
    file_.emplace(folder_ / (prefix_ + UniqueName() + ".sets"));
  }
  if (file_->empty()) {
    const Json first_line{{"format_version", kFormatVersion}, {"origin", origin_}};
    file_->Append(DumpJson(WithChecksum(first_line)) + '\n');
  }
  file_->Append(records);
}

}  // namespace decodelab
