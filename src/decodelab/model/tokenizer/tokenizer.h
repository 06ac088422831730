// Text to tokens and back, by byte-pair encoding in its byte-level or its byte-fallback form, or
// else by another's code.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "decodelab/api/sample.h"
#include "decodelab/model/tokenizer/definition.h"

namespace decodelab {

// The kind of a text decides what Encode puts before it.
enum class TextKind : uint8_t {
  kPrompt,        // The start tokens, once, and the space that some tokenizers put first.
  kChat,          // Only that space, since a chat template writes its own start tokens.
  kContinuation,  // Nothing.
};

// A tokenizer of transformers, of a kind that we do not implement.
struct ForeignTokenizer {
  // It adds no start token. A continuation gets no space before it either.
  std::function<std::vector<Token>(std::string_view text, bool is_continuation)> encode;
  std::vector<std::string> pieces;  // The bytes of each token.
  std::vector<Token> added;
  std::vector<Token> start_tokens;
  std::optional<Token> bos_token;
  std::optional<Token> eos_token;
  bool strips_first_space = false;
  std::string hash;
};

// Its const methods are safe to call from several threads.
class Tokenizer {
 public:
  explicit Tokenizer(TokenizerDefinition definition);
  explicit Tokenizer(ForeignTokenizer foreign);

  // Takes any bytes that the vocabulary can spell, and refuses the others.
  [[nodiscard]] std::vector<Token> Encode(std::string_view text,
                                          TextKind kind = TextKind::kPrompt) const;
  // Gives the bytes of every token, start tokens included. That need not be the text that was
  // encoded, which may have been normalised or given a space. If the tokenizer strips a first
  // space, it does so for a prompt or a chat, and never for a continuation.
  [[nodiscard]] std::string Decode(std::span<const Token> tokens,
                                   TextKind kind = TextKind::kContinuation) const;

  // Lets Decode take the ids of a model with more rows than there are tokens. They have no bytes.
  void AllowIdsBelow(size_t rows) { rows_ = rows; }

  // What Encode puts before a prompt.
  [[nodiscard]] const std::vector<Token>& start_tokens() const { return start_tokens_; }
  // The tokens that the files name as bos_token and eos_token.
  [[nodiscard]] std::optional<Token> bos_token() const { return bos_token_; }
  [[nodiscard]] std::optional<Token> eos_token() const { return eos_token_; }

  // Whether it is cut out of a text whole, as the markers of a chat are. Some tokenizers cut out
  // runs of white space too, and those do not count.
  [[nodiscard]] bool IsMarker(Token token) const;

  // The bytes of each token.
  [[nodiscard]] const std::vector<std::string>& pieces() const { return pieces_; }
  // Equal for tokenizers that behave alike, whichever files they came from. It leaves out a start
  // token that tokenizer_config.json asks for and tokenizer.json does not.
  [[nodiscard]] const std::string& hash() const { return hash_; }

 private:
  void Add(AddedToken token, const PieceDecoder& decoder);
  [[nodiscard]] std::vector<Token> EncodeByMerges(std::string_view text,
                                                  bool is_continuation) const;

  decltype(ForeignTokenizer::encode) encode_foreign_;  // If it is set, the next five are not used.
  // In the order in which they see a text.
  AddedTokenTrie raw_tokens_;
  std::vector<NormalizerStep> normalizer_;
  AddedTokenTrie normalized_tokens_;
  std::vector<PreTokenizerStep> pre_tokenizer_;
  Bpe bpe_;

  std::set<Token> added_;
  std::vector<Token> start_tokens_;
  std::optional<Token> bos_token_;
  std::optional<Token> eos_token_;
  bool strips_first_space_;
  std::vector<std::string> pieces_;
  size_t rows_ = 0;
  std::string hash_;
};

}  // namespace decodelab
