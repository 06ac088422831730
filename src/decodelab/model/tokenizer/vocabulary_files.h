// Reads the vocabulary and the merges, which are nearly all of a tokenizer's files.
#pragma once

#include <string>
#include <string_view>

#include "decodelab/base/json.h"
#include "decodelab/model/tokenizer/bpe.h"

namespace decodelab {

// Moves model.vocab and model.merges into `bpe`, and returns the rest of the document.
Json ParseTokenizerJson(std::string_view text, const std::string& place, BpeDefinition& bpe);

void ParseVocabJson(std::string_view text, const std::string& place, BpeDefinition& bpe);
// Call it after ParseVocabJson.
void ParseMergesTxt(const std::string& text, const std::string& place, BpeDefinition& bpe);

// Refuses anything but a whole number that is in range.
Token ReadTokenId(const Json& id);

}  // namespace decodelab
