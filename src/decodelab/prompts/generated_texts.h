// A file of texts that another engine generated.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "decodelab/api/settings.h"
#include "decodelab/prompts/field_names.h"

namespace decodelab {

struct Text {
  uint32_t cell;
  uint32_t prompt;
  uint32_t repeat;
  std::string text;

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

struct TextFile {
  std::vector<Text> texts;  // By cell, prompt and repeat.
  Names cells;
  Names prompts;
  std::unordered_map<std::string, Strings> references;
};

TextFile ReadTexts(const std::filesystem::path& path, const FieldNames& fields);

}  // namespace decodelab
