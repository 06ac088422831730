#include "decodelab/model/tokenizer/byte_alphabet.h"

#include <array>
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

}  // namespace decodelab
