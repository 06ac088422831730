// Reads tokenizer.json, and the parts of it that a tokenizer's other files share. A component that
// is not implemented is refused by name.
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

// The vocabulary and the merges are nearly all of the files, so vocabulary_files.cc streams them.

// Moves model.vocab and model.merges into `bpe`, and returns the rest of the document.
Json ParseTokenizerJson(std::string_view text, const std::string& place, BpeDefinition& bpe);

void ParseVocabJson(std::string_view text, const std::string& place, BpeDefinition& bpe);
// Call it after ParseVocabJson.
void ParseMergesTxt(const std::string& text, const std::string& place, BpeDefinition& bpe);

// Refuses anything but a whole number that is in range.
Token ReadTokenId(const Json& id);

}  // namespace decodelab
