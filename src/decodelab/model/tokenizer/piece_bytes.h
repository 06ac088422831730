// The decoders of tokenizer.json come down to the bytes of each token, and a rule for a first
// space.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace decodelab {

struct PieceDecoder {
  bool byte_level = false;  // Pieces are spelled in the alphabet of byte_alphabet.h.
  std::vector<std::pair<std::string, std::string>> replacements;  // Such as "▁" by a space.
  bool byte_fallback = false;                                     // <0x0A> is the byte 0x0A.
  bool strips_first_space = false;
};

std::string PieceBytes(const PieceDecoder& decoder, std::string_view piece);

}  // namespace decodelab
