// The hash by which stored results know their model.
//
// Work from the first release must resume wherever it is still right, and only there. So the hash
// is that release's hash of the files, and changes only where they are now read in another way.
#pragma once

#include <string>

#include "decodelab/base/json.h"
#include "decodelab/model/open/checkpoint.h"
#include "decodelab/model/tokenizer/tokenizer.h"

namespace decodelab {

// Of the configuration and the weights.
std::string HashCheckpoint(const Checkpoint& checkpoint, const Json& config, int threads);

// `hash` with the end tokens added, unless the first release took the same ones.
std::string WithEndTokens(const std::string& hash, const std::vector<Token>& end_tokens,
                          const Json& config, const Tokenizer& tokenizer);

}  // namespace decodelab
