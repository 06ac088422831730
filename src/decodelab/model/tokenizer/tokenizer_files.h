// Reads a tokenizer from Hugging Face's files.
#pragma once

#include <array>
#include <map>
#include <string>

#include "decodelab/model/tokenizer/tokenizer.h"

namespace decodelab {

// The files that may stand beside the vocabulary. Each is optional.
constexpr std::array kTokenizerSideFiles{
    "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
    "chat_template.jinja",   "chat_template.json",      "additional_chat_templates/tool_use.jinja"};

// Contents by file name: either tokenizer.json, or vocab.json and merges.txt; and the side files.
using TokenizerFiles = std::map<std::string, std::string>;

// `origin` is the folder or archive, for messages.
Tokenizer ParseTokenizer(const TokenizerFiles& files, const std::string& origin);

}  // namespace decodelab
