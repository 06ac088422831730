// Samples and their settings as JSON, which is the same in samples.jsonl and in the store.
#pragma once

#include "decodelab/api/sample.h"
#include "decodelab/api/strategy.h"
#include "decodelab/base/json.h"

namespace decodelab {

void AddSampleFields(const Sample& sample, Json& record);
// Without a target, a field such as log_weight may be a setting or a score of the user's.
Sample SampleFromJson(const Json& record, bool has_target);

// It adds nothing for a search that has reported nothing.
void AddOutcomeFields(const SearchOutcome& outcome, Json& record);
SearchOutcome OutcomeFromJson(const Json& record);

// The fields that only a cell with a target has.
Strings TargetFields();

// The field `reference` of a prompt's record, which is one text or a list.
Strings ReferencesFromJson(const Json& record);

Json SettingsToJson(const Settings& settings);
Settings SettingsFromJson(const Json& json);

}  // namespace decodelab
