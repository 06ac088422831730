#include "decodelab/model/tokenizer/piece_bytes.h"

#include <charconv>
#include <cstdint>
#include <optional>

#include "decodelab/base/strings.h"
#include "decodelab/model/tokenizer/byte_alphabet.h"

namespace decodelab {
namespace {

std::optional<uint8_t> FallbackByte(std::string_view piece) {
  if (piece.size() != 6 || !piece.starts_with("<0x") || !piece.ends_with('>')) return std::nullopt;
  const char* digits = &piece[3];
  uint8_t byte = 0;
  if (std::from_chars(digits, digits + 2, byte, 16).ptr != digits + 2) return std::nullopt;
  return byte;
}

}  // namespace

std::string PieceBytes(const PieceDecoder& decoder, std::string_view piece) {
  std::string bytes(piece);
  // A piece with a character from outside the alphabet is plain text already.
  if (decoder.byte_level) return SpelledBytes(piece).value_or(bytes);
  for (const auto& [literal, content] : decoder.replacements) {
    bytes = ReplaceAll(bytes, literal, content);
  }
  const std::optional<uint8_t> byte = decoder.byte_fallback ? FallbackByte(bytes) : std::nullopt;
  if (byte) bytes.assign(1, static_cast<char>(*byte));
  return bytes;
}

}  // namespace decodelab
