#include "decodelab/model/tokenizer/pieces.h"

#include <array>
#include <charconv>
#include <cstdint>

#include "decodelab/base/strings.h"

namespace decodelab {
namespace {

// The 188 printable bytes of Latin-1 stand for themselves, and the other 68 take the code points
// from 256 up, in order.
constexpr std::array<char32_t, 256> kLetterOfByte = [] {
  std::array<char32_t, 256> letters{};
  char32_t next_substitute = 256;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    letters[byte] = printable ? byte : next_substitute++;
  }
  return letters;
}();

// It holds -1 for a code point that is not in the alphabet.
constexpr std::array<int, 256 + 68> kByteOfLetter = [] {
  std::array<int, 256 + 68> bytes{};
  bytes.fill(-1);
  for (int byte = 0; byte < 256; ++byte) bytes[kLetterOfByte[byte]] = byte;
  return bytes;
}();

std::optional<uint8_t> FallbackByte(std::string_view piece) {
  if (piece.size() != 6 || !piece.starts_with("<0x") || !piece.ends_with('>')) return std::nullopt;
  const char* digits = &piece[3];
  uint8_t byte = 0;
  if (std::from_chars(digits, digits + 2, byte, 16).ptr != digits + 2) return std::nullopt;
  return byte;
}

}  // namespace

std::string SpellBytes(std::string_view bytes) {
  std::string spelling;
  for (const char byte : bytes) {
    AppendCodePoint(kLetterOfByte[static_cast<uint8_t>(byte)], spelling);
  }
  return spelling;
}

std::optional<std::string> SpelledBytes(std::string_view spelling) {
  std::string bytes;
  while (!spelling.empty()) {
    const char32_t letter = PopCodePoint(spelling);
    if (letter >= kByteOfLetter.size() || kByteOfLetter[letter] < 0) return std::nullopt;
    bytes += static_cast<char>(kByteOfLetter[letter]);
  }
  return bytes;
}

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
