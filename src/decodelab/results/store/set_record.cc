#include "decodelab/results/store/set_record.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "decodelab/results/store/sample_json.h"

namespace decodelab {
namespace {

constexpr std::string_view kSamplesKey = "\xA7samples";
constexpr std::string_view kOutcomeKey = "\xA7outcome";
constexpr int kMapOfTwo = 0x82;
constexpr int kMapOfThree = 0x83;
// MessagePack's markers for an array whose size follows in 2 or 4 bytes, the highest first.
constexpr int kArray16 = 0xDC;
constexpr int kArray32 = 0xDD;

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

}  // namespace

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

}  // namespace decodelab
