// Checks for a tokenizer that was not made for the model.
#pragma once

#include <string>

#include "decodelab/model/tokenizer/tokenizer.h"

namespace decodelab {

struct NamedTokenizer {
  const Tokenizer& tokenizer;
  const std::string& name;  // Of the folder, id or archive that it came from.
};

// Warns if its size is far from the `vocabulary` of `model`.
void WarnOfTokenizerSize(NamedTokenizer used, const std::string& model, size_t vocabulary);
// Refuses it if its ids mean something else than in the model's `own`. Sizes do not show that:
// GPT-2's tokenizer is just the size for Pythia.
void RefuseOtherTokens(NamedTokenizer used, NamedTokenizer own);

}  // namespace decodelab
