// Reads a .txt, .jsonl, .json, .csv or .tsv file as a series of records with named fields.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "decodelab/base/json.h"

namespace decodelab {

constexpr size_t kMaxRecordFileBytes = size_t{1} << 30;
constexpr size_t kMaxRecordBytes = 1 << 20;

struct Record {
  Json fields;        // An object. A bare text has the one field "text".
  std::string place;  // Such as "prompts.csv:7".
  bool from_table = false;
  std::string_view source{};  // Its JSON, if it had any.

  // The field's key as spelled here, found without regard to case and outer spaces. Empty if there
  // is none; two are refused.
  [[nodiscard]] std::string KeyOf(std::string_view name) const;
  // A single value as the text that the file has. Empty if the field is missing or null.
  [[nodiscard]] std::optional<std::string> Text(std::string_view name) const;
  // One text or a list of them; none for an empty cell.
  [[nodiscard]] Strings Texts(std::string_view name) const;
};

// `hints` are column names that mark a table's header. Reading stops when `visit` returns false.
void ReadRecords(const std::filesystem::path& path, const Strings& hints,
                 const std::function<bool(const Record&)>& visit);

}  // namespace decodelab
