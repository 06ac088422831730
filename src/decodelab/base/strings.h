// Text: UTF-8, and forms for people to read.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace decodelab {

// The length of the valid UTF-8 at the start of `bytes`.
size_t ValidUtf8Length(std::string_view bytes);
inline bool IsUtf8(std::string_view bytes) { return ValidUtf8Length(bytes) == bytes.size(); }
// Replaces each maximal invalid sequence by U+FFFD, as Python does.
std::string RepairUtf8(std::string_view bytes);
// Takes one code point off the front of `text`, which must be valid and not empty.
char32_t PopCodePoint(std::string_view& text);
void AppendCodePoint(char32_t code, std::string& text);
size_t CountCharacters(std::string_view text);
// The bytes of the character at either end. An invalid byte counts as one, and no bytes give none.
std::string_view FirstCharacter(std::string_view bytes);
std::string_view LastCharacter(std::string_view bytes);

std::string ReplaceAll(std::string_view text, std::string_view literal, std::string_view content);
std::string_view Trim(std::string_view text);
std::string Lowercase(std::string_view text);
std::vector<std::string> Split(std::string_view text, char separator);
// Splits at Unicode white space, as Python's str.split() does.
std::vector<std::string_view> Words(std::string_view text);

// Spells out control characters, so that text cannot act on a terminal.
std::string Printable(std::string_view text, bool keep_newlines = false);
// No more than the first 200 characters, for a message.
std::string Shortened(std::string_view text);
std::string ShellQuote(std::string_view text);
std::string FormatBytes(int64_t bytes);
std::string FormatDuration(double seconds);
// "1 prompt", "2 prompts".
std::string Count(size_t count, std::string_view noun);
// Reads "4G", "512MiB" or "1.5g", in powers of 1,024.
int64_t ParseBytes(std::string_view text);

}  // namespace decodelab
