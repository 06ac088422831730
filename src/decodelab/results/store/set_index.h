// Which sets an experiment is made of, and their keys. It is saved in the store, so that samples
// can be gathered from there without the model.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "decodelab/api/metric.h"
#include "decodelab/base/hash.h"
#include "decodelab/base/json.h"
#include "decodelab/experiment/cell.h"
#include "decodelab/experiment/prompts/prompts.h"

namespace decodelab {

struct ModelEntry {
  std::string name;
  std::string revision;
  std::string weights_hash;
  std::string tokenizer_hash;
  std::string pieces_hash{};  // Of its file in store/tokenizers; empty if that is not known.
  std::string precision = option::kPrecision.fallback;
};

Json ModelsToJson(const std::vector<ModelEntry>& models);
std::vector<ModelEntry> ModelsFromJson(const Json& json);

// The keys "columns" and "cells".
Json DesignToJson(const Design& design);
Design DesignFromJson(const Json& json);

struct InputPrompt {
  Prompt prompt;
  std::vector<Token> tokens;
  size_t occurrence = 0;  // How many earlier prompts have the same tokens.
  // The fields that constraints read, as the record had them before any template.
  std::map<std::string, std::string> fields{};
};

// A list of prompts as one model reads it. There are several if a sweep changes the list or its
// tokens.
struct Input {
  size_t model = 0;
  Settings settings;    // Those that tell it from the other inputs.
  bool scored = false;  // Whether prompt_logprobs is recorded.
  std::vector<InputPrompt> prompts;
};

// One stored set. Without a cell, it is the scoring of the prompt itself.
struct SetId {
  size_t input;
  size_t prompt;
  std::optional<size_t> cell{};
  size_t repeat = 0;
};

struct SetIndex {
  std::string name;        // The experiment's; empty if the first release saved the index.
  std::string experiment;  // The hash of its experiment.yaml, which names the index's file.
  std::string prompts_hash;
  std::vector<ModelEntry> models;
  std::vector<Input> inputs;
  Design design;
  // What `run` warned of, for the findings of every later analysis. The first are about the user's
  // own files, which a run of the saved experiment does not read.
  Strings reading_warnings;
  Strings planning_warnings;

  [[nodiscard]] Strings AllWarnings() const;
  [[nodiscard]] Hash128 Key(const SetId& id) const;
  [[nodiscard]] const InputPrompt& PromptOf(const SetId& id) const {
    return inputs[id.input].prompts[id.prompt];
  }
  // The sets of every cell, by cell, prompt and repeat: the order of all results.
  void ForEachSet(const std::function<void(const SetId&)>& visit) const;
  // The scorings of prompts that the experiment records.
  void ForEachScoring(const std::function<void(const SetId&)>& visit) const;
  [[nodiscard]] std::string HashPrompts() const;
  [[nodiscard]] std::vector<PromptInfo> Prompts() const;  // Of every input.

  void Save(const std::filesystem::path& path) const;
  // Empty if the file is missing or damaged.
  static std::optional<SetIndex> Load(const std::filesystem::path& path);
};

// The `reading_warnings` of a saved index, without the cost of its prompts. There are none if the
// file is missing or damaged.
Strings LoadReadingWarnings(const std::filesystem::path& index);

// The value of SetIndex::experiment.
std::string HashExperiment(std::string_view saved_yaml);

}  // namespace decodelab
