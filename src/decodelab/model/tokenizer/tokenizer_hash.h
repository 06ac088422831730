// The identity of a tokenizer, under which results are stored.
#pragma once

#include <span>
#include <string>

#include "decodelab/model/tokenizer/definition.h"

namespace decodelab {

// `pieces` holds the bytes of each token. The added tokens must be in a canonical order.
std::string HashTokenizer(const TokenizerDefinition& definition, const Bpe& bpe,
                          std::span<const std::string> pieces);

}  // namespace decodelab
