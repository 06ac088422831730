// What `plan` shows: the cells, the first prompts, the room in memory, and the work that is left.
#pragma once

#include "decodelab/base/json.h"
#include "decodelab/run/run.h"

namespace decodelab {

struct Preview {
  std::string text;
  Json json;
};

// With `pilot_prompts` above 0, it first runs so many, and adds what they show.
Preview PreviewRun(const Prepared& prepared, const RunRequest& request, size_t pilot_prompts);

}  // namespace decodelab
