#include "decodelab/base/system/text_file.h"

#include <iconv.h>
#include <zlib.h>

#include <algorithm>
#include <functional>
#include <optional>

#include "decodelab/base/errors.h"
#include "decodelab/base/files.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/interrupts.h"
#include "decodelab/base/system/log.h"

namespace decodelab {

// Turns "\r\n" and "\r" into "\n", in text that comes in pieces.
class LineEndConverter {
 public:
  std::string Convert(std::string text) {
    if (!after_return_ && text.find('\r') == std::string::npos) return text;
    std::string converted;
    for (const char c : text) {
      const bool ends_pair = after_return_ && c == '\n';
      after_return_ = c == '\r';
      if (!ends_pair) converted += after_return_ ? '\n' : c;
    }
    return converted;
  }

 private:
  bool after_return_ = false;
};

namespace {

constexpr size_t kTextPieceBytes = 1 << 16;
constexpr size_t kMaxCharacterBytes = 4;

// Each call gives the next piece of a file, and an empty one at its end.
using ByteStream = std::function<std::string()>;
// Each call starts again from the first byte.
using ByteSource = std::function<ByteStream()>;

ByteSource BytesInMemory(std::string bytes) {
  return [shared = std::make_shared<std::string>(std::move(bytes))] {
    return [shared, offset = size_t{0}]() mutable {
      std::string piece = shared->substr(offset, kTextPieceBytes);
      offset += piece.size();
      return piece;
    };
  };
}

// zlib passes a file that is not compressed through as it is.
ByteStream OpenBytes(const fs::path& path, size_t max_bytes) {
  const std::shared_ptr<gzFile_s> file(gzopen(path.c_str(), "rbe"), gzclose);
  if (!file) Refuse("cannot read {}: {}", path.string(), std::generic_category().message(errno));
  return [=, total = size_t{0}]() mutable {
    ThrowIfInterrupted();
    std::string piece(kTextPieceBytes, '\0');
    const int length = gzread(file.get(), piece.data(), kTextPieceBytes);
    int status = Z_OK;
    const char* problem = gzerror(file.get(), &status);  // Starts with the path.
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

ByteSource BytesInFile(const fs::path& path, size_t max_bytes) {
  // ReadFile refuses what is missing or too large, and takes in a pipe, which has only one pass.
  if (!fs::is_regular_file(path) || fs::file_size(path) > max_bytes) {
    return BytesInMemory(ReadFile(path, max_bytes));
  }
  return [=] { return OpenBytes(path, max_bytes); };
}

void RefuseIfBinary(std::string_view text, const std::string& origin) {
  if (text.find('\0') != std::string_view::npos) {
    Refuse("{}: not a text file; save it as UTF-8 text", origin);
  }
}

// The first line that is not UTF-8, if there is one.
std::optional<size_t> FindBadLine(const ByteStream& read, const std::string& origin) {
  LineEndConverter line_ends;
  size_t line = 1;
  std::string rest;  // May be a character that the end of a piece has cut.
  for (std::string piece = read(); !piece.empty(); piece = read()) {
    RefuseIfBinary(piece, origin);
    rest += piece;
    const size_t valid = ValidUtf8Length(rest);
    line += std::ranges::count(line_ends.Convert(rest.substr(0, valid)), '\n');
    rest.erase(0, valid);
    if (rest.size() >= kMaxCharacterBytes) break;
  }
  if (rest.empty()) return std::nullopt;
  return line;
}

}  // namespace

// One bad byte anywhere makes the whole file Windows-1252. ASCII reads the same either way, so the
// file is searched for such a byte only when the reader reaches the first one that is not ASCII.
class TextDecoder {
 public:
  TextDecoder(ByteSource source, std::string origin, bool keep_line_ends)
      : source_(std::move(source)),
        read_(source_()),
        origin_(std::move(origin)),
        keep_line_ends_(keep_line_ends),
        bytes_(read_()) {
    if (bytes_.size() < 2) return;
    if (bytes_.starts_with("\xFF\xFE") || (bytes_[0] != 0 && bytes_[1] == 0)) {
      ConvertFrom("UTF-16LE");
    } else if (bytes_.starts_with("\xFE\xFF") || (bytes_[0] == 0 && bytes_[1] != 0)) {
      ConvertFrom("UTF-16BE");
    }
  }

  // The next piece of the text. It is empty only at the end.
  std::string Next() {
    std::string text;
    while (text.empty()) {
      if (bytes_.size() < kMaxCharacterBytes) bytes_ += read_();
      if (bytes_.empty()) break;
      text = DecodeSome();
      RefuseIfBinary(text, origin_);
      if (at_start_ && text.starts_with("\uFEFF")) text.erase(0, 3);
      at_start_ = false;
      if (!keep_line_ends_) text = line_ends_.Convert(std::move(text));
    }
    line_ += std::ranges::count(text, '\n');
    return text;
  }

 private:
  void ConvertFrom(const char* encoding) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (reinterpret_cast<intptr_t>(converter) == -1) {
      Refuse("{}: this system cannot read {}; save the file as UTF-8", origin_, encoding);
    }
    converter_.reset(converter, iconv_close);
    encoding_ = encoding;
  }

  void ChooseEncoding() {
    encoding_ = "UTF-8";
    if (const std::optional<size_t> line = FindBadLine(source_(), origin_)) {
      Warn(fmt::format("{}:{}: this line is not UTF-8, so the whole file is read as Windows-1252",
                       origin_, *line));
      ConvertFrom("WINDOWS-1252");
    }
  }

  // Takes at least one byte from `bytes_`.
  std::string DecodeSome() {
    if (encoding_.empty()) {
      const auto is_ascii = [](unsigned char c) { return c > 0 && c < 0x80; };
      const size_t ascii = std::ranges::find_if_not(bytes_, is_ascii) - bytes_.begin();
      if (ascii > 0) {
        std::string text = bytes_.substr(0, ascii);
        bytes_.erase(0, ascii);
        return text;
      }
      ChooseEncoding();
    }
    if (!converter_) return std::exchange(bytes_, {});

    std::string text(bytes_.size() * 3, '\0');
    char* in = bytes_.data();
    char* out = text.data();
    size_t in_left = bytes_.size();
    size_t out_left = text.size();
    iconv(static_cast<iconv_t>(converter_.get()), &in, &in_left, &out, &out_left);
    if (in_left == bytes_.size()) {
      Refuse("{}:{}: neither UTF-8 nor {}; save the file as UTF-8", origin_, line_, encoding_);
    }
    bytes_.erase(0, bytes_.size() - in_left);
    text.resize(text.size() - out_left);
    return text;
  }

  ByteSource source_;
  ByteStream read_;
  std::string origin_;
  bool keep_line_ends_;
  std::string bytes_;     // Read, and not yet decoded.
  std::string encoding_;  // Empty while all has been ASCII.
  std::shared_ptr<void> converter_;
  LineEndConverter line_ends_;
  bool at_start_ = true;
  size_t line_ = 1;
};

std::string DecodeTextFile(std::string bytes, const std::string& origin, bool keep_line_ends) {
  std::string text;
  text.reserve(bytes.size());
  TextDecoder decoder(BytesInMemory(std::move(bytes)), origin, keep_line_ends);
  for (std::string piece = decoder.Next(); !piece.empty(); piece = decoder.Next()) text += piece;
  return text;
}

TextReader::TextReader(const fs::path& path, size_t max_bytes)
    : decoder_(std::make_unique<TextDecoder>(BytesInFile(path, max_bytes), path.string(), false)) {}

TextReader::~TextReader() = default;

void TextReader::Load(size_t end) {
  while (buffer_offset_ + buffer_.size() < end) {
    const std::string piece = decoder_->Next();
    if (piece.empty()) return;
    buffer_ += piece;
  }
}

std::string_view TextReader::From(size_t offset) {
  Load(offset + 1);
  return std::string_view(buffer_).substr(std::min(offset - buffer_offset_, buffer_.size()));
}

std::string_view TextReader::Slice(size_t begin, size_t end) {
  if (begin == end) return {};
  Load(end);
  return From(begin).substr(0, end - begin);
}

size_t TextReader::Find(std::string_view characters, size_t begin, size_t end) {
  while (begin < end) {
    const std::string_view text = From(begin).substr(0, end - begin);
    const size_t before = std::ranges::find_first_of(text, characters) - text.begin();
    begin += before;
    if (text.empty() || before < text.size()) break;
  }
  return begin;
}

void TextReader::Discard(size_t offset) {
  // Waiting until half of the buffer can go keeps the copying linear.
  const size_t unwanted = std::min(offset - buffer_offset_, buffer_.size());
  if (unwanted < buffer_.size() / 2) return;
  buffer_.erase(0, unwanted);
  buffer_offset_ += unwanted;
}

}  // namespace decodelab
