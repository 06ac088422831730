// One set in a file of the store: a header, then a body in MessagePack.
#pragma once

#include <cstdint>
#include <istream>
#include <string>
#include <string_view>

#include "decodelab/base/hash.h"
#include "decodelab/base/set_result.h"

namespace decodelab {

struct RecordHeader {
  Hash128 key;
  uint32_t size;      // Of the body.
  uint32_t checksum;  // CRC-32 of the key and the body.
};
static_assert(sizeof(RecordHeader) == 24);

// A body is the map {"model_rows": N, "samples": [...]}, and after those may have "outcome". So
// these bytes follow its first, which gives the size of the map.
constexpr std::string_view kFirstKey = "\xAAmodel_rows";

// The header and the body.
std::string EncodeRecord(const Hash128& key, const SetResult& set);

// Both read a body from `in`, which stands at its start.
bool FitsChecksum(const RecordHeader& header, std::istream& in);
SetResult DecodeBody(std::istream& in);

}  // namespace decodelab
