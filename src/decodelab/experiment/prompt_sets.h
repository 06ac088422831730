// The distinct values of `prompts` in an experiment: reading them, and saving them with it.
#pragma once

#include <map>
#include <string>

#include "decodelab/experiment/experiment.h"
#include "decodelab/experiment/prompt_source.h"

namespace decodelab {

class PromptSets {
 public:
  PromptSets(PromptLoader loader, Experiment& experiment)
      : loader_(std::move(loader)), experiment_(experiment) {}

  // The name in Experiment::prompt_sets of this value of `prompts`, which is read on first sight.
  std::string Label(const Yaml& source);

  // Makes `source` independent of the user's files. It becomes the prompts themselves if
  // `may_inline` is set and they are few. Otherwise it becomes the path of a copy in
  // Experiment::saved_files, which is named by its content and keeps the label.
  void Freeze(Yaml& source, bool may_inline);

 private:
  PromptLoader loader_;
  Experiment& experiment_;
  std::map<std::string, std::string> labels_;  // By the value as YAML.
};

}  // namespace decodelab
