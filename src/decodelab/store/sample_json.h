// A sample's fields in samples.jsonl and in the store.
#pragma once

#include "decodelab/api/sample.h"
#include "decodelab/base/json.h"

namespace decodelab {

void AddSampleFields(const Sample& sample, Json& record);
Sample SampleFromJson(const Json& record);

Json SettingsToJson(const Settings& settings);
Settings SettingsFromJson(const Json& json);

}  // namespace decodelab
