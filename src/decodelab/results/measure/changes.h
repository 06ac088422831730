// Compares each sample with the one that the first of several models drew in its place.
#pragma once

#include <map>
#include <span>
#include <utility>
#include <vector>

#include "decodelab/results/measure/task_plan.h"
#include "decodelab/results/store/saved_set.h"

namespace decodelab {

// It keeps the tokens of each counterpart until the last cell that needs them has come.
class ChangeMarker {
 public:
  explicit ChangeMarker(const TaskPlan& plan);

  // Sets come by cell. The random numbers come from a prompt's tokens, so a set is marked only if
  // its counterpart has the same ones.
  void Mark(SavedSet& set);

 private:
  struct Drawn {
    std::vector<Token> prompt;
    std::vector<std::vector<Token>> samples;
  };

  const TaskPlan& plan_;
  std::map<size_t, size_t> last_readers_;  // By counterpart.
  // By counterpart, and then by the prompt's hash and the repeat.
  std::map<size_t, std::map<std::pair<uint64_t, size_t>, Drawn>> kept_;
  size_t cell_ = 0;
};

}  // namespace decodelab
