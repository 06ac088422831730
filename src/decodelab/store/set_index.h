// Which sets an experiment is made of, and their keys. It is saved in the store, so that samples
// can be gathered from there without the model.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "decodelab/base/hash.h"
#include "decodelab/base/json.h"
#include "decodelab/experiment/cell.h"
#include "decodelab/prompts/prompts.h"

namespace decodelab {

struct ModelEntry {
  std::string name;
  std::string revision;
  std::string weights_hash;
  std::string tokenizer_hash;
  std::span<const std::string> pieces{};  // Of its tokenizer, while that is loaded.
};

struct InputPrompt {
  Prompt prompt;
  std::vector<Token> tokens;
  size_t occurrence = 0;  // Among the prompts with these tokens.
};

// A set of prompts as one model reads it.
struct Input {
  size_t model = 0;
  Settings mark;        // The swept settings that tell it from the other inputs.
  bool scored = false;  // Whether prompt_logprobs is recorded.
  std::vector<InputPrompt> prompts;
};

Json DesignToJson(const Design& design);
Design DesignFromJson(const Json& json);

// One stored set. Without a cell, it is the scoring of the prompt itself.
struct SetId {
  size_t input;
  size_t prompt;
  std::optional<size_t> cell{};
  size_t repeat = 0;
};

struct SetIndex {
  std::vector<ModelEntry> models;
  std::vector<Input> inputs;
  Design design;

  [[nodiscard]] Hash128 Key(const SetId& id) const;
  [[nodiscard]] std::string HashPrompts() const;
  [[nodiscard]] Json ModelsToJson() const;
  // The label and the settings of a cell, as results show them.
  [[nodiscard]] Json CellFields(size_t cell) const;
  // The fields that samples.jsonl has before a sample's own.
  [[nodiscard]] Json RecordStart(const SetId& id, size_t cell) const;

  void Save(const std::filesystem::path& path) const;
  static SetIndex Load(const std::filesystem::path& path);
};

}  // namespace decodelab
