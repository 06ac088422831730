// Reads the components of tokenizer.json, and refuses by name those that are not implemented.
#pragma once

#include <string>
#include <string_view>

#include "decodelab/base/json.h"
#include "decodelab/model/tokenizer/definition.h"

namespace decodelab {

TokenizerDefinition ReadTokenizerJson(std::string_view text, const std::string& place);

// An object with the token's content and flags, as in added_tokens. The side files have them too.
AddedToken ReadAddedToken(const Json& json, Token id, bool special_by_default = false);

// A key that is absent or null gives `otherwise`.
bool ReadFlag(const Json& object, const char* key, bool otherwise = false);

// Whether `key` is present, with a value other than null, false, "" or 0.
bool IsSetIn(const Json& object, const char* key);

}  // namespace decodelab
