// A tokenizer as its files describe it, whichever files those were.
#pragma once

#include <optional>
#include <vector>

#include "decodelab/api/sample.h"
#include "decodelab/model/tokenizer/added_tokens.h"
#include "decodelab/model/tokenizer/bpe.h"
#include "decodelab/model/tokenizer/normalizer.h"
#include "decodelab/model/tokenizer/piece_bytes.h"
#include "decodelab/model/tokenizer/pre_tokenizer.h"

namespace decodelab {

struct TokenizerDefinition {
  std::vector<AddedToken> added;
  std::vector<NormalizerStep> normalizer;
  std::vector<PreTokenizerStep> pre_tokenizer;
  BpeDefinition bpe;
  PieceDecoder decoder;
  std::vector<Token> start_tokens;
  // Whether add_bos_token asked for them, beside a tokenizer.json that has none.
  bool start_is_beside_file = false;
  std::vector<Token> appended_tokens;  // What the files would put after a text.
  std::optional<Token> bos_token;
  std::optional<Token> eos_token;
};

}  // namespace decodelab
