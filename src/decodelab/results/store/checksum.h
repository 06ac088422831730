// Checksums, by which a damaged file of a results folder is told from a whole one.
#pragma once

#include <string>

#include "decodelab/base/files.h"
#include "decodelab/base/json.h"

namespace decodelab {

// `object` with one more key, "checksum", which covers the others.
Json WithChecksum(Json object);

// Takes that key out, and returns whether the rest fits it. An object that has none passes, so
// that a user who edits a manifest can remove it.
bool RemoveChecksum(Json& object);

// The SHA-256 of a file of lines, whatever has since been done to its line ends.
std::string HashLines(const fs::path& path);

}  // namespace decodelab
