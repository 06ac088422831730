// Text files, decoded to UTF-8. A byte-order mark names the encoding, and is removed. Without one,
// the text is in the `encoding` that the user gave, or in UTF-8 if that is empty.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace decodelab {

// For a file that has no `encoding`, such as an experiment. Every line end becomes "\n". `origin`
// names the file in messages.
std::string DecodeTextFile(std::string bytes, const std::string& origin);

// Refuses a file that is missing, or has more than `max_bytes`.
void CheckFileSize(const std::filesystem::path& path, size_t max_bytes);

// These two unpack a file that was compressed with gzip, and refuse more than `max_bytes` of it.

// The whole text, with its line ends as they are.
std::string ReadTextFile(const std::filesystem::path& path, const std::string& encoding,
                         size_t max_bytes);
// Calls visit(line, number from 1) until that returns false, and refuses nothing after that line.
// A line of more than `max_line_bytes` may be visited before it is complete.
void ReadTextLines(const std::filesystem::path& path, const std::string& encoding, size_t max_bytes,
                   size_t max_line_bytes,
                   const std::function<bool(std::string_view, size_t)>& visit);

}  // namespace decodelab
