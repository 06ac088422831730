// Where a reply to a chat ends.
#pragma once

#include "decodelab/experiment/prompts/prompts.h"
#include "decodelab/model/model.h"
#include "decodelab/model/tokenizer/tokenizer.h"

namespace decodelab {

// `endings` is what the template writes after a reply that ends the chat, and after one that the
// user answers. It is empty if the template shows no reply.
TurnEnd FindTurnEnd(const Strings& endings, const Tokenizer& tokenizer);

// Adds the token to the end tokens of `model`, or else the text to the `stop` of `cell`. It changes
// neither if the cell already stops there, or has stop_at_eos off.
void StopAtTurnEnd(const TurnEnd& end, Settings& cell, ModelInfo& model);

}  // namespace decodelab
