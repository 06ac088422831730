// Small tokenizer.json files in the two forms, for tests to alter.
#pragma once

#include <fmt/ranges.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "decodelab/base/json.h"
#include "decodelab/model/tokenizer/pieces.h"
#include "decodelab/model/tokenizer/tokenizer_files.h"

namespace decodelab {

class SmallFile {
 public:
  // Tokens 0 to 255 are the bytes. Nothing splits a text.
  static SmallFile ByteLevel() {
    SmallFile file;
    for (int byte = 0; byte < 256; ++byte) {
      file.Piece(SpellBytes(std::string(1, static_cast<char>(byte))));
    }
    return file.Split("");
  }

  // Tokens 0 to 255 are <0x00> to <0xFF>. Then come "▁", "a", "b", "é", "▁a", <unk> and <s>.
  static SmallFile ByteFallback() {
    SmallFile file;
    for (int byte = 0; byte < 256; ++byte) file.Piece(fmt::format("<0x{:02X}>", byte));
    file.Piece("▁").Piece("a").Piece("b").Piece("é").Merge("▁", "a").Piece("<unk>").Added("<s>");
    return file.With(R"({
      "model": {"byte_fallback": true, "unk_token": "<unk>", "fuse_unk": true},
      "decoder": {"type": "Sequence", "decoders": [
        {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"},
        {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]}})");
  }

  // Applies a JSON merge patch, in which null removes a key.
  SmallFile& With(std::string_view patch) {
    json_.merge_patch(nlohmann::json::parse(patch));
    return *this;
  }
  SmallFile& Piece(const std::string& piece) {
    json_["model"]["vocab"][piece] = size_++;
    return *this;
  }
  SmallFile& Merge(const std::string& left, const std::string& right) {
    json_["model"]["merges"].push_back(nlohmann::json::array({left, right}));
    return Piece(left + right);
  }
  SmallFile& Added(const std::string& text, std::string_view flags = R"({"special": true})") {
    nlohmann::json token = nlohmann::json::parse(flags);
    token["content"] = text;
    token["id"] = size_++;
    json_["added_tokens"].push_back(std::move(token));
    return *this;
  }
  // Runs the pre-tokenizers in `steps`, and then ByteLevel without its pattern.
  SmallFile& Split(std::string_view steps) {
    nlohmann::json list = nlohmann::json::parse(fmt::format("[{}]", steps));
    list.push_back({{"type", "ByteLevel"}, {"use_regex", false}});
    json_["pre_tokenizer"] = {{"type", "Sequence"}, {"pretokenizers", list}};
    return *this;
  }
  // The older way to write spaces as "▁".
  SmallFile& Prepend() {
    return With(R"({"normalizer": {"type": "Sequence", "normalizers": [
      {"type": "Prepend", "prepend": "▁"},
      {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]}})");
  }
  // The newer way.
  SmallFile& Metaspace() {
    return With(R"({"pre_tokenizer":
      {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false}})");
  }
  SmallFile& StartsWith(Token token) {
    With(R"({"post_processor": {"type": "TemplateProcessing",
      "single": [{"SpecialToken": {"id": "start"}}, {"Sequence": {"id": "A"}}]}})");
    json_["post_processor"]["special_tokens"]["start"]["ids"] = nlohmann::json::array({token});
    return *this;
  }

  [[nodiscard]] Tokenizer Open(TokenizerFiles side_files = {}) const {
    side_files["tokenizer.json"] = json_.dump();
    return ParseTokenizer(side_files, "t");
  }

 private:
  nlohmann::json json_ = nlohmann::json::parse(R"({"model": {"type": "BPE", "merges": []}})");
  Token size_ = 0;
};

constexpr Token kSmallUnk = 261;    // Of SmallFile::ByteFallback.
constexpr Token kSmallStart = 262;  // Likewise.

// The bytes of each token of `text`, with bars between them.
inline std::string Barred(const Tokenizer& tokenizer, std::string_view text,
                          TextKind kind = TextKind::kPrompt) {
  std::vector<std::string> pieces;
  for (const Token token : tokenizer.Encode(text, kind)) {
    pieces.push_back(tokenizer.pieces().at(token));
  }
  return fmt::to_string(fmt::join(pieces, "|"));
}

}  // namespace decodelab
