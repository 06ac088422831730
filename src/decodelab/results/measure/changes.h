// Compares each sample with the one that the first of several models drew in its place.
#pragma once

#include <fstream>
#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "decodelab/base/files.h"
#include "decodelab/results/measure/task_plan.h"
#include "decodelab/results/store/saved_set.h"

namespace decodelab {

// The first model's tokens may not fit in memory, so they wait in a nameless file in `folder`.
class ChangeMarker {
 public:
  ChangeMarker(const fs::path& folder, const TaskPlan& plan);

  // Sets come by cell. The random numbers come from a prompt's tokens, so a set is marked only if
  // its counterpart has the same ones.
  void Mark(SavedSet& set);

 private:
  struct Kept {
    uint64_t hash_of_prompt_tokens;
    std::streampos start;
    size_t samples;
  };

  void Keep(const SavedSet& set);
  std::vector<Token> ReadSample();

  const TaskPlan& plan_;
  std::vector<bool> is_counterpart_;  // By cell.
  std::fstream file_;                 // Each sample as its number of tokens, and then the tokens.
  // By cell, the prompt's hash and the repeat.
  std::map<std::tuple<size_t, uint64_t, size_t>, Kept> kept_;
};

}  // namespace decodelab
