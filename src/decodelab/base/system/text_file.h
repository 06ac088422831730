// Text files as people save them. They are read as UTF-8 with "\n" line ends and no byte-order
// mark, from UTF-8, from UTF-16 or, with a warning, from Windows-1252.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace decodelab {

// Decodes a whole file. `origin` names it in messages.
std::string DecodeTextFile(std::string bytes, const std::string& origin,
                           bool keep_line_ends = false);

class TextDecoder;

// Decodes as much of a file as is asked for. A regular file may be compressed with gzip. A pipe
// may not, and is read whole. Offsets count the bytes of the decoded text from its start.
class TextReader {
 public:
  // A file of more than `max_bytes`, compressed or not, is refused.
  TextReader(const std::filesystem::path& path, size_t max_bytes);
  TextReader(const TextReader&) = delete;
  TextReader& operator=(const TextReader&) = delete;
  ~TextReader();

  // Some of the text from `offset` on; it is empty only at the end. Like the result of Slice, it is
  // valid until the next call.
  std::string_view From(size_t offset);
  // The text in [begin, end), or as much of that as there is.
  std::string_view Slice(size_t begin, size_t end);
  // The first offset in [begin, end) that holds one of `characters`. Without one it is `end`, or
  // the end of the text if that comes first.
  size_t Find(std::string_view characters, size_t begin, size_t end);
  // Frees the text before `offset`, which must not be asked for again.
  void Discard(size_t offset);

 private:
  // Reads until the buffer reaches `end` or the text is over.
  void Load(size_t end);

  std::unique_ptr<TextDecoder> decoder_;
  std::string buffer_;
  size_t buffer_offset_ = 0;
};

}  // namespace decodelab
