// A tokenizer as its files describe it, whichever files those were.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "decodelab/api/sample.h"
#include "decodelab/base/errors.h"
#include "decodelab/model/tokenizer/added_tokens.h"
#include "decodelab/model/tokenizer/bpe.h"
#include "decodelab/model/tokenizer/normalizer.h"
#include "decodelab/model/tokenizer/pieces.h"
#include "decodelab/model/tokenizer/pre_tokenizer.h"

namespace decodelab {

struct TokenizerDefinition {
  std::vector<AddedToken> added;
  std::vector<NormalizerStep> normalizer;
  std::vector<PreTokenizerStep> pre_tokenizer;
  BpeDefinition bpe;
  PieceDecoder decoder;
  std::vector<Token> start_tokens;
  // Whether they come only from add_bos_token in tokenizer_config.json, and not from
  // tokenizer.json.
  bool start_is_beside_file = false;
  std::vector<Token> appended_tokens;  // What the files would put after a text.
  std::optional<Token> bos_token;
  std::optional<Token> eos_token;
};

// Refuses whatever a tokenizer's files ask for and this program lacks.
[[noreturn]] inline void RefuseTokenizerFeature(std::string_view what) {
  throw Unimplemented(fmt::format("{} is not implemented in our own tokenizer", what));
}

}  // namespace decodelab
