#include "decodelab/system/text_file.h"

#include <iconv.h>

#include <algorithm>

#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"
#include "decodelab/system/log.h"

namespace decodelab {
namespace {

std::string Convert(std::string& bytes, const char* encoding, const std::string& origin) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    Refuse("{}: this system cannot read {}; save the file as UTF-8", origin, encoding);
  }
  std::string text(bytes.size() * 3, '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  text.resize(text.size() - out_left);
  if (in_left > 0) {
    Refuse("{}:{}: neither UTF-8 nor {}; save the file as UTF-8", origin,
           std::ranges::count(text, '\n') + 1, encoding);
  }
  return text;
}

}  // namespace

std::string DecodeTextFile(std::string bytes, const std::string& origin, bool keep_line_ends) {
  const bool two = bytes.size() >= 2;
  if (bytes.starts_with("\xFF\xFE") || (two && bytes[0] != 0 && bytes[1] == 0)) {
    bytes = Convert(bytes, "UTF-16LE", origin);
  } else if (bytes.starts_with("\xFE\xFF") || (two && bytes[0] == 0 && bytes[1] != 0)) {
    bytes = Convert(bytes, "UTF-16BE", origin);
  }
  if (bytes.find('\0') != std::string::npos) {
    Refuse("{}: not a text file; save it as UTF-8 text", origin);
  }
  if (!IsUtf8(bytes)) {
    bytes = Convert(bytes, "WINDOWS-1252", origin);
    Warn(fmt::format("{} is not UTF-8, and was read as Windows-1252", origin));
  }
  if (bytes.starts_with("\uFEFF")) bytes.erase(0, 3);
  if (keep_line_ends) return bytes;
  size_t size = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    const char c = bytes[i];
    if (c == '\r' && bytes[i + 1] == '\n') continue;
    bytes[size++] = c == '\r' ? '\n' : c;
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace decodelab
