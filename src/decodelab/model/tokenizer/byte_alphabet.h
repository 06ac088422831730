// The alphabet of byte-level tokenizers, which spells each byte as one printable character.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace decodelab {

std::string SpellBytes(std::string_view bytes);
// The reverse. It gives nothing if `spelling` has a character from outside the alphabet.
std::optional<std::string> SpelledBytes(std::string_view spelling);

}  // namespace decodelab
