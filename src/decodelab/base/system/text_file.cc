#include "decodelab/base/system/text_file.h"

#include <iconv.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "decodelab/base/errors.h"
#include "decodelab/base/files.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/interrupts.h"

namespace decodelab {
namespace {

constexpr const char* kEncodingRemedy =
    "save the file as UTF-8, or name its encoding, such as encoding=cp1252 for Western Windows";

// Each call gives the next piece of a file, and an empty one at its end.
using ByteStream = std::function<std::string()>;

// zlib passes a file that is not compressed through as it is.
ByteStream OpenBytes(const fs::path& path, size_t max_bytes) {
  constexpr size_t kPieceBytes = 1 << 16;
  CheckFileSize(path, max_bytes);
  const std::shared_ptr<gzFile_s> file(gzopen(path.c_str(), "rbe"), gzclose);
  if (!file) Refuse("cannot read {}: {}", path.string(), std::generic_category().message(errno));
  return [=, total = size_t{0}]() mutable {
    ThrowIfInterrupted();
    std::string piece(kPieceBytes, '\0');
    const int length = gzread(file.get(), piece.data(), kPieceBytes);
    int status = Z_OK;
    const char* problem = gzerror(file.get(), &status);  // It starts with the path.
    if (length < 0 || status != Z_OK) {
      Refuse("cannot read {}; the file is damaged or cut short, so fetch it again", problem);
    }
    piece.resize(length);
    total += length;
    if (total > max_bytes) {
      Refuse("{} unpacks to more than the limit of {}iB", path.string(),
             FormatBytes(static_cast<int64_t>(max_bytes)));
    }
    return piece;
  };
}

// Python reads the tables, so its names for an encoding must mean the same here. iconv's own
// Shift_JIS would turn a backslash into a yen sign.
std::string NameForIconv(const std::string& encoding) {
  const std::string name = ReplaceAll(Lowercase(encoding), "_", "-");
  if (name == "shift-jis" || name == "sjis") return "CP932";
  if (name == "utf-8-sig") return "UTF-8";
  return name == "latin-1" ? "latin1" : encoding;
}

class TextDecoder {
 public:
  TextDecoder(ByteStream read, std::string origin, const std::string& encoding, const char* remedy)
      : read_(std::move(read)), origin_(std::move(origin)), remedy_(remedy), bytes_(read_()) {
    if (!encoding.empty()) encoding_ = NameForIconv(encoding);
    TakeByteOrderMark();
    iconv_t converter = iconv_open("UTF-8", encoding_.c_str());
    if (reinterpret_cast<intptr_t>(converter) == -1) {
      Refuse("{}: unknown encoding '{}'; write a name such as cp1252, latin1, gbk or utf-16le",
             origin_, encoding_);
    }
    converter_.reset(converter, iconv_close);
  }

  // The next piece of the text, with its line ends as they are. It is empty only at the end. A bad
  // byte is refused only after all the text before it has been returned.
  std::string Next() {
    while (true) {
      std::string text = Convert();
      if (!text.empty()) return text;
      const std::string more = is_stuck_ ? "" : read_();
      if (more.empty()) break;
      bytes_ += more;
    }
    if (bytes_.empty() && !is_stuck_) return Convert(/*at_end=*/true);
    Refuse("{}:{}: this line is not {} text, or has a NUL; {}", origin_, line_, encoding_, remedy_);
  }

 private:
  void TakeByteOrderMark() {
    using namespace std::string_view_literals;
    constexpr std::array kMarks{
        std::pair("\xEF\xBB\xBF"sv, "UTF-8"), std::pair("\xFF\xFE\0\0"sv, "UTF-32LE"),
        std::pair("\0\0\xFE\xFF"sv, "UTF-32BE"), std::pair("\xFF\xFE"sv, "UTF-16LE"),
        std::pair("\xFE\xFF"sv, "UTF-16BE")};
    for (const auto& [mark, encoding] : kMarks) {
      if (!bytes_.starts_with(mark)) continue;
      bytes_.erase(0, mark.size());
      encoding_ = encoding;
      return;
    }
  }

  // Decodes `bytes_` up to a bad byte, or up to a character that the end of the piece has cut.
  // At the end it gives any letter that iconv has held back in case an accent follows.
  std::string Convert(bool at_end = false) {
    if (is_stuck_) return "";
    std::string text(4 * (bytes_.size() + 4), '\0');
    char* in = bytes_.data();
    char* out = text.data();
    size_t in_left = bytes_.size();
    size_t out_left = text.size();
    auto* converter = static_cast<iconv_t>(converter_.get());
    const bool failed =
        iconv(converter, at_end ? nullptr : &in, &in_left, &out, &out_left) == SIZE_MAX;
    is_stuck_ = failed && errno == EILSEQ;
    bytes_.erase(0, bytes_.size() - in_left);
    text.resize(text.size() - out_left);
    // No text has a NUL, so it shows a binary file or UTF-16 with no mark.
    if (const size_t nul = text.find('\0'); nul != std::string::npos) {
      text.resize(nul);
      is_stuck_ = true;
    }
    for (const char c : text) {
      if (c == '\r' || (c == '\n' && last_ != '\r')) ++line_;
      last_ = c;
    }
    return text;
  }

  ByteStream read_;
  std::string origin_;
  const char* remedy_;
  std::string bytes_;  // Those that have been read, and not yet decoded.
  std::string encoding_ = "UTF-8";
  std::shared_ptr<void> converter_;
  bool is_stuck_ = false;  // Whether a bad byte comes next.
  size_t line_ = 1;
  char last_ = 0;
};

std::string WholeText(TextDecoder decoder) {
  std::string text;
  for (std::string piece = decoder.Next(); !piece.empty(); piece = decoder.Next()) text += piece;
  return text;
}

std::string WithPlainLineEnds(std::string text) {
  if (text.find('\r') == std::string::npos) return text;
  return ReplaceAll(ReplaceAll(text, "\r\n", "\n"), "\r", "\n");
}

}  // namespace

std::string DecodeTextFile(std::string bytes, const std::string& origin) {
  const auto read = [&] { return std::exchange(bytes, ""); };
  return WithPlainLineEnds(WholeText({read, origin, "", "save the file as UTF-8"}));
}

void CheckFileSize(const fs::path& path, size_t max_bytes) {
  if (fs::is_other(path)) return;  // A pipe has no size.
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  if (error) Refuse("cannot read {}: {}", path.string(), error.message());
  if (size > max_bytes) {
    Refuse("{} is larger than the limit of {}iB", path.string(),
           FormatBytes(static_cast<int64_t>(max_bytes)));
  }
}

std::string ReadTextFile(const fs::path& path, const std::string& encoding, size_t max_bytes) {
  return WholeText({OpenBytes(path, max_bytes), path, encoding, kEncodingRemedy});
}

void ReadTextLines(const fs::path& path, const std::string& encoding, size_t max_bytes,
                   size_t max_line_bytes,
                   const std::function<bool(std::string_view, size_t)>& visit) {
  TextDecoder decoder(OpenBytes(path, max_bytes), path, encoding, kEncodingRemedy);
  std::string line;
  size_t number = 1;
  bool after_return = false;
  for (std::string piece = decoder.Next(); !piece.empty(); piece = decoder.Next()) {
    // The end of a piece may have split "\r\n".
    if (after_return && piece.starts_with('\n')) piece.erase(0, 1);
    after_return = piece.ends_with('\r');
    piece = WithPlainLineEnds(std::move(piece));
    size_t begin = 0;
    for (size_t end = piece.find('\n'); end != std::string::npos; end = piece.find('\n', begin)) {
      line.append(piece, begin, end - begin);
      if (!visit(line, number++)) return;
      line.clear();
      begin = end + 1;
    }
    line.append(piece, begin);
    if (line.size() > max_line_bytes) break;
  }
  if (!line.empty()) visit(line, number);
}

}  // namespace decodelab
