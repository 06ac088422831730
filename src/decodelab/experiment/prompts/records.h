// Reads a .txt, .jsonl, .json, .csv or .tsv file as a series of records.
#pragma once

#include <filesystem>
#include <functional>
#include <limits>
#include <string>

#include "decodelab/experiment/prompts/record.h"

namespace decodelab {

constexpr size_t kMaxRecordFileBytes = size_t{1} << 30;
constexpr size_t kMaxRecordBytes = 1 << 20;

struct RecordOptions {
  Strings expected_fields;  // In lower case. One of them marks a table's header.
  size_t max_file_bytes = kMaxRecordFileBytes;
  size_t max_record_bytes = kMaxRecordBytes;
  // For JSON that is arranged by columns, which is the one form that must be read whole.
  size_t memory_bytes = std::numeric_limits<size_t>::max();
};

// Returns whether to go on reading.
using RecordVisitor = std::function<bool(const Record&)>;

void ReadRecords(const std::filesystem::path& path, const RecordOptions& options,
                 const RecordVisitor& visit);

// The file's name without its extension, and without a ".gz" after that.
std::string RecordFileStem(const std::filesystem::path& path);

[[noreturn]] void RefuseLargeRecord(const std::string& place);

}  // namespace decodelab
