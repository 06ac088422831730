// A file of prompts with continuations to score.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "decodelab/experiment/prompts/field_names.h"
#include "decodelab/experiment/prompts/prompts.h"

namespace decodelab {

struct Continuation {
  Prompt prompt;
  std::string text;
  std::string place;  // Such as "pairs.csv:7".
};

// The prompts are read for `prompt_template`, which may be empty, and are not yet built.
void ReadContinuations(const std::filesystem::path& path, const FieldNames& fields,
                       const std::string& prompt_template,
                       const std::function<void(const Continuation&)>& visit);

}  // namespace decodelab
