// A results folder keeps the settings that it ran with. Formats 1 and 2 had other defaults for
// answer_type, answer_match and mask_first, and did not write them down.
#pragma once

#include "decodelab/experiment/keys.h"

namespace decodelab {

// For the experiment.yaml of a results folder. Only those formats leave `format_version` out.
void AddFormatIfMissing(Yaml& saved);

bool HasEarlierDefaults(const Yaml& document);

// Each gives the settings that are not set their values of then.
void AddEarlierAnswerKeys(Settings& answer_keys);
void AddEarlierCellSettings(Settings& cell);

}  // namespace decodelab
