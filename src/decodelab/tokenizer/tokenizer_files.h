// Reads a tokenizer from Hugging Face's files.
#pragma once

#include <map>
#include <string>

#include "decodelab/tokenizer/tokenizer.h"

namespace decodelab {

// Contents by file name: either tokenizer.json, or vocab.json and merges.txt.
using TokenizerFiles = std::map<std::string, std::string>;

// `origin` is the folder or archive, for messages.
Tokenizer ParseTokenizer(const TokenizerFiles& files, const std::string& origin);

}  // namespace decodelab
