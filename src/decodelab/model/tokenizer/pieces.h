// How a tokenizer's files spell bytes. A piece is a token in that spelling.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace decodelab {

// Byte-level tokenizers spell each byte as one printable character.
std::string SpellBytes(std::string_view bytes);
// The reverse. It gives nothing if `spelling` has a character from outside that alphabet.
std::optional<std::string> SpelledBytes(std::string_view spelling);

// The decoders of tokenizer.json, reduced to what they do: give each piece its bytes, and perhaps
// strip a first space.
struct PieceDecoder {
  bool byte_level = false;  // Pieces are spelled as SpellBytes spells them.
  std::vector<std::pair<std::string, std::string>> replacements;  // Such as "▁" by a space.
  bool byte_fallback = false;                                     // <0x0A> is the byte 0x0A.
  bool strips_first_space = false;
};

std::string PieceBytes(const PieceDecoder& decoder, std::string_view piece);

}  // namespace decodelab
