// The patterns of tokenizer.json are written for Oniguruma. These functions rewrite them for PCRE2.
#pragma once

#include <string>
#include <string_view>

namespace decodelab {

// Refuses any syntax to which the two libraries might give different meanings.
std::string PcreFromOniguruma(std::string_view source);
std::string PcreFromLiteral(std::string_view literal);

}  // namespace decodelab
