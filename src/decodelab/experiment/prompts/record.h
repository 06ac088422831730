// One record of a file, and how its fields are found and read.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "decodelab/base/json.h"

namespace decodelab {

// The remedy for a table that pandas saved in a form that cannot be read.
constexpr const char* kSaveAsJsonLines =
    "save the table with to_json(FILE, orient=\"records\", lines=True)";
// Ends a message about a column that a table seems to lack.
constexpr const char* kNoHeaderHint =
    ". If the table has no header, name its columns, as in columns=prompt,reference";

// How a JSON file wrote a number such as 1e3 or 1.50, which parsing forgets.
struct NumberSpelling {
  std::string key;
  double value;
  std::string text;
};

// A field's name is matched without regard to case and outer spaces, and two matches are refused.
// Unless a field has that very name, a name with dots is a path, such as "prompt.text" or
// "turns.0".
struct Record {
  enum Syntax : uint8_t {
    kBareText,  // A line or a string. It has the one field "text".
    kJson,      // Also a row of Parquet or Arrow, whose values have types too.
    kYaml,
    kTable,  // A row of a spreadsheet, whose values are all text.
  };

  Json fields;        // An object.
  std::string place;  // Such as "prompts.csv:7".
  Syntax syntax = kJson;
  std::vector<NumberSpelling> spellings{};

  static Record BareText(std::string_view text, std::string place);

  // The key of a top-level field as it is spelled here, or empty if there is none.
  [[nodiscard]] std::string KeyOf(std::string_view name) const;
  [[nodiscard]] const Json* Find(std::string_view name) const;
  [[nodiscard]] bool Has(std::string_view name) const { return Find(name) != nullptr; }
  [[nodiscard]] Strings Keys() const;

  // A single value, spelled as in the file. There is none if the field is missing or null.
  [[nodiscard]] std::optional<std::string> Text(std::string_view name) const;
  // The same for a field that must have a value. `reader` is "template" or "constraint".
  [[nodiscard]] std::string RequiredText(std::string_view name, std::string_view reader) const;
  // As Text, for an id or a label: a table's cell is trimmed, and a missing value is "".
  [[nodiscard]] std::string Label(std::string_view name) const;
  // The field's one text, or the items of its list. An empty cell gives none.
  [[nodiscard]] Strings Texts(std::string_view name) const;
  // As Texts, but a table's cell may hold a list as Python prints it, and empty texts are dropped.
  [[nodiscard]] Strings References(std::string_view name) const;

  // Refuses this record for lacking the field `name`, which the key `setting` asks for.
  [[noreturn]] void RefuseMissing(std::string_view name, std::string_view setting) const;
};

// Rewrites a Python list with JSON's quotes, escapes and constants. JSON stays as it is.
std::string PythonListToJson(std::string_view list);

}  // namespace decodelab
