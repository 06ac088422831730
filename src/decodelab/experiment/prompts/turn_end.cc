#include "decodelab/experiment/prompts/turn_end.h"

#include <algorithm>
#include <utility>

#include "decodelab/api/options.h"
#include "decodelab/api/pattern.h"
#include "decodelab/base/strings.h"

namespace decodelab {
namespace {

TurnEnd TurnEndAt(Token token, const Tokenizer& tokenizer) {
  return {token, RepairUtf8(tokenizer.pieces().at(token))};
}

// White space and punctuation alone may well be part of a reply.
bool CanMarkTurn(std::string_view text) {
  static const Pattern kLetter(R"(\p{L})", "");
  return kLetter.FoundIn(text);
}

}  // namespace

TurnEnd FindTurnEnd(const Strings& endings, const Tokenizer& tokenizer) {
  if (endings.empty()) {
    const std::optional<Token> eos = tokenizer.eos_token();
    return eos ? TurnEndAt(*eos, tokenizer) : TurnEnd();
  }
  // Some templates close no turn. A reply then ends at the token that opens the user's.
  for (const std::string& ending : endings) {
    for (const Token token : tokenizer.Encode(ending, TextKind::kContinuation)) {
      if (tokenizer.IsMarker(token)) return TurnEndAt(token, tokenizer);
    }
  }
  const std::string& before_user = endings.back();
  std::string marker(before_user.begin(), std::ranges::mismatch(before_user, endings[0]).in1);
  marker.resize(ValidUtf8Length(marker));
  if (!CanMarkTurn(marker)) marker = before_user;
  if (!CanMarkTurn(marker)) return {};
  // A last space is usually part of the next token.
  marker.resize(marker.find_last_not_of(" \t\r\n") + 1);
  return {.text = marker};
}

void StopAtTurnEnd(const TurnEnd& end, Settings& cell, ModelInfo& model) {
  if (end.text.empty() || !cell.Get(option::kStopAtEos)) return;
  Strings stops = cell.Get(option::kStop);
  const auto is_met = [&](const std::string& stop) {
    return end.text.find(stop) != std::string::npos;
  };
  if (std::ranges::any_of(stops, is_met)) return;
  if (!end.token) {
    stops.push_back(end.text);
    cell.Set(option::kStop, stops);
  } else if (std::cmp_less(*end.token, model.vocabulary) &&
             std::ranges::count(model.end_tokens, *end.token) == 0) {
    model.end_tokens.push_back(*end.token);
  }
}

}  // namespace decodelab
