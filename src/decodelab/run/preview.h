// What `plan` shows: the cells, the first prompts, and the work that is left.
#pragma once

#include "decodelab/base/json.h"
#include "decodelab/run/run.h"

namespace decodelab {

struct Preview {
  std::string text;
  Json json;
};

Preview PreviewRun(const Prepared& prepared, const RunRequest& request);

}  // namespace decodelab
