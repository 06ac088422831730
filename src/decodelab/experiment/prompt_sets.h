// The distinct values of `prompts` in an experiment: reading them, and saving them with it.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "decodelab/experiment/experiment.h"
#include "decodelab/experiment/prompt_source.h"

namespace decodelab {

class PromptSets {
 public:
  PromptSets(PromptLoader loader, Experiment& experiment)
      : loader_(std::move(loader)), experiment_(experiment) {}

  // The name in Experiment::prompt_sets of this value of `prompts`.
  std::string Label(const Yaml& source);

  // Reads every value that has a label, for the templates of the cells that use it. It returns the
  // labels of those that hold a conversation.
  std::set<std::string> Read(const std::vector<Settings>& cells, const Keys& keys);

  // Makes `source` independent of the user's files. It becomes the prompts themselves if
  // `may_inline` is set and they are few. Otherwise it becomes the path of a copy in
  // Experiment::saved_files, which is named by its content and keeps the label.
  void Freeze(Yaml& source, bool may_inline);

 private:
  struct Source {
    Yaml value;
    RecordNeeds needs{};
  };

  PromptLoader loader_;
  Experiment& experiment_;
  std::map<std::string, std::string> labels_;  // By the value as YAML.
  std::map<std::string, Source> sources_;      // By label.
};

}  // namespace decodelab
