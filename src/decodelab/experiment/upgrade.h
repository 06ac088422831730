// A results folder keeps the settings that it ran with. Formats 1 and 2 had other defaults for
// answer_type, answer_match, mask_first and a chat's max_new_tokens. The rest of what opens
// such a folder is in results/store/upgrade.h.
#pragma once

#include "decodelab/experiment/yaml.h"

namespace decodelab {

// Call it on the experiment.yaml of a results folder. Only those formats have no `format_version`.
void AddFormatIfMissing(Yaml& saved);

bool HasEarlierFormat(const Yaml& document);

// If `document` has an earlier format, sets the keys that it leaves out to the defaults of then.
// Call it after the overrides, which may change the format.
Yaml WithEarlierDefaults(Yaml document);

// The `place` of those keys, which tells them from the ones that the user wrote.
constexpr const char* kPlaceOfEarlierDefaults = "the defaults of an earlier format";

}  // namespace decodelab
