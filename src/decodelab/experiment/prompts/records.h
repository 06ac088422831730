// Reads a file as a series of records. JSON Lines and plain text are read here, and the Python
// child turns every other format into JSON Lines.
#pragma once

#include <filesystem>
#include <functional>
#include <limits>
#include <string>

#include "decodelab/experiment/prompts/field_names.h"
#include "decodelab/experiment/prompts/record.h"

namespace decodelab {

constexpr size_t kMaxRecordFileBytes = size_t{1} << 30;
constexpr size_t kMaxRecordBytes = 1 << 20;

struct RecordOptions {
  Strings expected_fields;  // A table's header is the row that has one of these.
  FileKeys keys{};
  size_t max_file_bytes = kMaxRecordFileBytes;
  size_t max_record_bytes = kMaxRecordBytes;
  // For the parts of a .json file that must be read whole, such as the columns of pandas.
  size_t memory_bytes = std::numeric_limits<size_t>::max();
};

// Returns whether to go on reading.
using RecordVisitor = std::function<bool(const Record&)>;

// Refuses a key that cannot apply to the file's format.
void ReadRecords(const std::filesystem::path& path, const RecordOptions& options,
                 const RecordVisitor& visit);

// Refuses any of the keys that is set, since `source` is not a file of the user's.
void RefuseFileKeys(const FileKeys& keys, std::string_view source);

// The file's name without its extension, and without a ".gz" after that.
std::string RecordFileStem(const std::filesystem::path& path);

}  // namespace decodelab
