// Expands `sweep`, and lists outside it, into the settings of each cell as written.
#pragma once

#include <functional>
#include <set>
#include <vector>

#include "decodelab/experiment/keys.h"

namespace decodelab {

constexpr size_t kMaxCells = 100000;

struct Sweep {
  std::vector<Settings> cells;
  std::set<std::string> swept;
};

// `name_prompts` turns one value of `prompts` into the label that stands for it in the settings.
Sweep ExpandSweep(const Yaml& document, const Keys& keys,
                  const std::function<std::string(const Yaml&)>& name_prompts);

}  // namespace decodelab
