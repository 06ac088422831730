// Which sets an experiment is made of, and their keys. It is saved in the store, so that samples
// can be gathered from there without the model.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "decodelab/api/metric.h"
#include "decodelab/base/files.h"
#include "decodelab/base/hash.h"
#include "decodelab/base/json.h"
#include "decodelab/base/precisions.h"
#include "decodelab/experiment/cell.h"
#include "decodelab/experiment/prompts/prompts.h"

namespace decodelab {

struct ModelEntry {
  std::string name;
  std::string revision;
  std::string weights_hash;
  std::string tokenizer_hash;
  std::string pieces_hash{};  // The hash of its file in store/tokenizers, if that is known.
  Precisions precisions{};
  std::string other{};  // Its name in `others`, if it is one of those.
};

Json ModelsToJson(const std::vector<ModelEntry>& models);
std::vector<ModelEntry> ModelsFromJson(const Json& json);

// A design takes the keys "columns" and "cells" of an object.
Json DesignToJson(const Design& design);
Design DesignFromJson(const Json& json);

struct InputPrompt {
  Prompt prompt;
  std::vector<Token> tokens;
  size_t occurrence = 0;  // How many earlier prompts have the same tokens.
  // The fields that constraints read, as the record had them before any template.
  std::map<std::string, std::string> fields{};
  // Its tokens in the contexts from 1 on. They are empty in one that no cell of its input reads.
  std::vector<std::vector<Token>> other_tokens{};
  std::vector<std::vector<Token>> choices{};  // Only in the input of cells that score them.

  [[nodiscard]] std::span<const Token> TokensIn(size_t context) const {
    if (context == 0) return tokens;
    return context <= other_tokens.size() ? other_tokens[context - 1] : std::span<const Token>();
  }
};

// A list of prompts as one model reads it. There are several if a sweep changes the list or its
// tokens.
struct Input {
  size_t model = 0;
  Settings settings;    // The settings in which it differs from the other inputs.
  bool scored = false;  // Whether prompt_logprobs is recorded.
  std::vector<InputPrompt> prompts;
};

// One prompt of one input.
struct PromptId {
  size_t input;
  size_t prompt;

  auto operator<=>(const PromptId&) const = default;
};

// One stored set. Without a cell, it is the scoring of the prompt itself.
struct SetId {
  size_t input;
  size_t prompt;
  std::optional<size_t> cell{};
  size_t repeat = 0;
};

struct SetIndex {
  std::string name;        // The experiment's.
  std::string experiment;  // The hash of its experiment.yaml, which names the index's file.
  std::string prompts_hash;
  std::vector<ModelEntry> models;
  std::vector<ModelEntry> others;  // The models that `others` stand for.
  std::vector<Input> inputs;
  Design design;
  // The warnings of `run` are saved for the findings of every later analysis. Those about reading
  // the user's files are kept apart, since a run of the saved experiment does not read those files.
  Strings reading_warnings;
  Strings planning_warnings;
  // Only RebuildIndex sets these: a hash of the samples that it found, and their sets in order.
  std::string rebuilt_from;
  std::vector<SetId> rebuilt_sets;

  [[nodiscard]] bool is_rebuilt() const { return !rebuilt_from.empty(); }
  [[nodiscard]] Strings AllWarnings() const;
  [[nodiscard]] Hash128 Key(const SetId& id) const;
  [[nodiscard]] const InputPrompt& PromptOf(const SetId& id) const {
    return inputs[id.input].prompts[id.prompt];
  }
  // Visits the sets by cell, prompt and repeat, which is the order of all results.
  void ForEachSet(const std::function<void(const SetId&)>& visit) const;
  // Visits the scoring of each prompt, where the experiment records prompt_logprobs.
  void ForEachScoring(const std::function<void(const SetId&)>& visit) const;
  [[nodiscard]] std::string HashPrompts() const;
  [[nodiscard]] std::vector<PromptInfo> Prompts() const;  // Of every input.

  void Save(const fs::path& path) const;
  // Empty if the file is missing or damaged.
  static std::optional<SetIndex> Load(const fs::path& path);
};

// Reads only the `reading_warnings` of a saved index, and not its prompts. There are none if the
// file is missing or damaged.
Strings LoadReadingWarnings(const fs::path& index);

// The value of SetIndex::experiment.
std::string HashExperiment(std::string_view saved_yaml);

}  // namespace decodelab
