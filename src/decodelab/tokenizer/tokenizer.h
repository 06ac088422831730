// GPT-2's byte-level byte-pair encoding.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "decodelab/api/pattern.h"
#include "decodelab/api/sample.h"

namespace decodelab {

// A tokenizer as its files give it. Pieces are in GPT-2's printable alphabet for bytes.
struct BpeDefinition {
  std::vector<std::pair<std::string, Token>> pieces;
  std::vector<std::pair<std::string, std::string>> merges;  // In order of priority.
  std::vector<std::pair<std::string, Token>> added;         // Plain text that is never split.
};

// What a text is to the model. That decides what is put before it.
enum class TextKind : uint8_t {
  kPrompt,        // The start tokens, once, and the space that some tokenizers put first.
  kChat,          // That space alone: a chat template writes its own start tokens.
  kContinuation,  // Nothing.
};

class Tokenizer {
 public:
  explicit Tokenizer(const BpeDefinition& definition);

  // Takes any bytes, and Decode gives them back.
  [[nodiscard]] std::vector<Token> Encode(std::string_view text,
                                          TextKind kind = TextKind::kPrompt) const;
  [[nodiscard]] std::string Decode(std::span<const Token> tokens,
                                   TextKind kind = TextKind::kContinuation) const;

  // Lets Decode take the ids of a model with more rows than there are tokens. They have no bytes.
  void AllowIdsBelow(size_t rows) { rows_ = rows; }

  // What Encode puts before a prompt.
  [[nodiscard]] const std::vector<Token>& start_tokens() const { return start_tokens_; }
  // The tokens that the files name as bos_token and eos_token.
  [[nodiscard]] std::optional<Token> bos_token() const { return bos_token_; }
  [[nodiscard]] std::optional<Token> eos_token() const { return eos_token_; }

  // The bytes of each token.
  [[nodiscard]] const std::vector<std::string>& pieces() const { return pieces_; }
  // Equal for tokenizers that behave alike, whichever files they came from.
  [[nodiscard]] const std::string& hash() const { return hash_; }

 private:
  struct Merge {
    uint32_t rank;
    Token result;
  };
  void EncodePlain(std::string_view text, std::vector<Token>& tokens) const;
  void EncodeWord(std::string_view word, std::vector<Token>& tokens) const;

  Pattern words_;
  std::vector<std::string> pieces_;
  std::vector<Token> byte_tokens_;
  boost::unordered_flat_map<std::pair<Token, Token>, Merge> merges_;
  std::vector<std::pair<std::string, Token>> added_;
  std::string hash_;
  size_t rows_ = 0;
  std::vector<Token> start_tokens_;
  std::optional<Token> bos_token_;
  std::optional<Token> eos_token_;
};

}  // namespace decodelab
