// What a cell contributes to the keys of its sets. A change here makes stored work unreachable.
#pragma once

#include <string>

#include "decodelab/experiment/keys.h"
#include "decodelab/results/store/set_index.h"

namespace decodelab {

// The value of `record` that scores the prompt. That is a set of its own, so it changes no other.
constexpr const char* kPromptLogprobs = "prompt_logprobs";

bool RecordsPromptLogprobs(const Settings& cell);

// A hash of the model, the settings and the code that determine a set. `cell` is normalised: it has
// no setting that is at its default, so a later release's new settings change no key.
std::string CellFingerprint(const Settings& cell, const ModelEntry& model, size_t end_token_count,
                            const Keys& keys, bool has_tokens_without_bytes);

}  // namespace decodelab
