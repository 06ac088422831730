// What the other columns of a file of texts hold: scores, or settings that tell cells apart.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "decodelab/experiment/prompts/generated_texts.h"
#include "decodelab/experiment/prompts/record.h"

namespace decodelab {

// A record's fields, as they apply to one of its texts.
struct TextFields {
  const Record& record;
  size_t index = 0;
  size_t list_size = 0;  // It is 0 unless the record has a list of texts.

  // A list with an item for each text gives this text's item. Any other value is shared by all.
  [[nodiscard]] const Json& Own(const Json& value) const {
    const bool is_parallel = list_size > 0 && value.is_array() && value.size() == list_size;
    return is_parallel ? value[index] : value;
  }
  const Json& Own(Json&& value) const = delete;  // The result would dangle.
};

class TextColumns {
 public:
  // The names are in lower case. `parts` are the columns that have a meaning already, such as the
  // id. `settings` are keys of an experiment, which are never metrics.
  TextColumns(std::set<std::string> parts, std::set<std::string> settings)
      : parts_(std::move(parts)), settings_(std::move(settings)) {}

  // Call it for each text, in the order of the file.
  void Add(const TextFields& text);

  // Refuses columns that split the sets, whose texts would otherwise be pooled. `texts` are sorted
  // by set, and `cell_fields` are the columns that made the cells.
  void RefuseIfPooled(const std::vector<Text>& texts, const std::string& file,
                      const Strings& cell_fields) const;
  // The columns of numbers, or of true and false. Each has a value for each text, or else NaN.
  [[nodiscard]] std::map<std::string, std::vector<double>> Metrics() const;

 private:
  // A column's numbers, if they are taken to be written with one kind of decimal mark.
  struct Reading {
    std::vector<std::pair<size_t, double>> numbers{};  // Each follows the number of its text.
    std::string first_failure{};  // The place of the first value that is no such number.
  };
  struct Column {
    bool may_be_metric = false;
    bool may_be_setting = false;
    bool is_named_like_setting = false;
    size_t values = 0;
    size_t numbers = 0;
    size_t quoted_whole_numbers = 0;
    std::string first_comma{};  // The place and the text of the first number that has a comma.
    Reading with_point{};
    Reading with_comma{};
    Names levels{};
    std::vector<uint8_t> level_of_text{};  // From 1; a text that lacks the column has 0.
  };

  Column& ColumnNamed(std::string_view key);
  void AddLevel(const Json& value, Column& column) const;
  void AddNumber(const Json& value, const Record& record, Column& column) const;

  std::set<std::string> parts_;
  std::set<std::string> settings_;
  std::map<std::string, Column, std::less<>> columns_;
  size_t texts_ = 0;
};

}  // namespace decodelab
