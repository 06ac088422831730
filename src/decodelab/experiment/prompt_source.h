// The value of `prompts`: a file, or a list in the experiment.
#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "decodelab/experiment/prompts/prompt_reader.h"
#include "decodelab/experiment/yaml.h"

namespace decodelab {

// Where a results folder keeps its copies of prompt files, each in a folder of its own.
constexpr const char* kSavedPromptsFolder = "store/prompts";

// Reads the prompts of one experiment, and refuses them as soon as they outgrow its memory.
class PromptLoader {
 public:
  // `limit` is the most prompts to take from each source, or 0 for all.
  explicit PromptLoader(FieldNames fields = {}, size_t limit = 0,
                        int64_t memory_bytes = std::numeric_limits<int64_t>::max());

  // `source` is a path or a list.
  std::vector<Prompt> Read(const Yaml& source, const RecordNeeds& needs = {.own_prompt = true});

 private:
  void Charge(const Prompt& prompt, const std::string& place);

  FieldNames fields_;
  size_t limit_;
  int64_t memory_bytes_;
  size_t free_bytes_;  // What the prompts that are still to be read may take.
  size_t prompts_read_ = 0;
};

}  // namespace decodelab
