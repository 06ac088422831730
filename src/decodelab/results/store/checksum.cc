#include "decodelab/results/store/checksum.h"

#include "decodelab/base/hash.h"
#include "decodelab/base/strings.h"

namespace decodelab {
namespace {

constexpr const char* kKey = "checksum";

std::string Checksum(const Json& object) {
  return Hasher().Bytes(DumpJson(object)).Hex().substr(0, 16);
}

}  // namespace

Json WithChecksum(Json object) {
  std::string checksum = Checksum(object);
  object[kKey] = std::move(checksum);
  return object;
}

bool RemoveChecksum(Json& object) {
  if (!object.is_object()) return false;
  if (!object.contains(kKey)) return true;
  const Json recorded = object[kKey];
  object.erase(kKey);
  return recorded == Checksum(object);
}

std::string HashLines(const fs::path& path) {
  Hasher hasher;
  ForEachLine(path, [&](std::string_view line, size_t /*number*/) {
    const std::string_view content = Trim(line);
    if (!content.empty()) hasher.Bytes(content).Bytes("\n");
  });
  return hasher.Hex();
}

}  // namespace decodelab
