// A file of texts that another engine generated.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "decodelab/api/settings.h"
#include "decodelab/experiment/prompts/field_names.h"

namespace decodelab {

struct Text {
  uint32_t cell;  // This, `prompt` and `prompt_text` are numbers in TextFile's lists of names.
  uint32_t prompt;
  uint32_t repeat;
  uint32_t prompt_text;
  size_t number;  // Its place among the file's texts, from 0.
  std::string text;
  bool is_cut = false;  // Whether its record says that it reached the token limit.

  [[nodiscard]] auto set() const { return std::tie(cell, prompt, repeat); }
};

// Names, numbered in order of appearance.
struct Names {
  uint32_t Number(const std::string& name) {
    const auto [it, fresh] = numbers.try_emplace(name, list.size());
    if (fresh) list.push_back(name);
    return it->second;
  }
  std::unordered_map<std::string, uint32_t> numbers;
  Strings list;
};

struct TextPrompt {
  Strings references{};
  std::string fields = "{}";  // Its first record without the text, as a JSON object.
};

struct TextFile {
  std::vector<Text> texts;  // By cell, prompt and repeat.
  Names cells;
  Names prompt_ids;
  std::vector<TextPrompt> prompts;  // In the order of `prompt_ids`.
  Names prompt_texts;
  std::map<std::string, std::vector<double>> columns;  // By Text::number. NaN is a missing value.
  std::set<std::string> strategies;  // The values of the column `strategy`, if there is one.
  size_t failed = 0;                 // How many records have `finish: failed`.
  bool knows_cuts = false;           // Whether some record says why its text ended.
  bool from_run = false;             // Whether the records are lines of a samples.jsonl of ours.
  // A field that only weighted samples, or those drawn without replacement, have; else empty.
  std::string weight_field;
};

struct TextRequest {
  FieldNames fields;
  std::set<std::string> settings;  // Names, in lower case, of columns that are no metrics.
  bool needs_prompts = false;      // Whether every record must have the text of its prompt.
  // Whether to keep the prompts' texts and fields, which may take more memory than all the rest.
  // The first prompt's fields are always kept.
  bool keeps_records = false;
  // Whether to keep this prompt's text all the same, since its replies cannot be read without it.
  std::function<bool(std::string_view)> shapes_replies{};
  std::string truth_field{};  // The column that `correct_by` names, if any.
};

TextFile ReadTexts(const std::filesystem::path& path, const TextRequest& request);

}  // namespace decodelab
