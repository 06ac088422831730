#include "decodelab/model/open/tokenizer_fit.h"

#include <fmt/format.h>

#include <algorithm>

#include "decodelab/base/errors.h"
#include "decodelab/base/system/log.h"

namespace decodelab {

void WarnOfTokenizerSize(NamedTokenizer used, const std::string& model, size_t vocabulary) {
  // Models pad their rows to a round number, and Gemma 3 1B has no row for its image token.
  constexpr size_t kMostPaddedRows = 1024;
  constexpr size_t kMostTokensWithoutRows = 1;
  const size_t tokens = used.tokenizer.pieces().size();
  const bool too_few = tokens + kMostPaddedRows < vocabulary;
  const bool too_many = tokens > vocabulary + kMostTokensWithoutRows;
  if (!too_few && !too_many) return;
  Warn(fmt::format(
      "the tokenizer of {} has {} tokens, but {} has a vocabulary of {}, so {}; set `tokenizer` to "
      "the one that the model was trained with",
      used.name, tokens, model, vocabulary,
      too_few ? "some of its output has no text" : "it cannot read some text"));
}

void RefuseOtherTokens(NamedTokenizer used, NamedTokenizer own) {
  const auto& used_pieces = used.tokenizer.pieces();
  const auto& own_pieces = own.tokenizer.pieces();
  const size_t shared = std::min(used_pieces.size(), own_pieces.size());
  size_t differing = 0;
  for (size_t i = 0; i < shared; ++i) {
    if (used_pieces[i] != own_pieces[i]) ++differing;
  }
  // A chat model often renames a few of its base model's reserved tokens.
  if (differing <= shared / 100) return;
  Refuse(
      "the tokenizer of {} does not fit {}: {} of {} ids stand for other text than in the model's "
      "own tokenizer; leave `tokenizer` out to use that, or remove the model's own if it is the "
      "wrong one",
      used.name, own.name, differing, shared);
}

}  // namespace decodelab
