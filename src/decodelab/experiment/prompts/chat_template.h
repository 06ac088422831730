// A model's chat template, from its tokenizer's files.
#pragma once

#include <string>

#include "decodelab/base/json.h"
#include "decodelab/model/tokenizer/tokenizer_files.h"

namespace decodelab {

// A tokenizer and the files that it came from.
struct ChatSource {
  const TokenizerFiles& files;
  const Tokenizer& tokenizer;
  std::string name;  // The id or folder, for messages.
};

// This does not check the template, so that a faulty one cannot stop a run that has no chats.
bool HasChatTemplate(const ChatSource& source);

// The text of each template by its name, which is "default" if there is just one. The object is
// empty if the model has none.
Json ReadChatTemplates(const ChatSource& source);

// The variables that a template gets from the tokenizer, such as bos_token, each with its text.
Json ReadSpecialTokenVariables(const ChatSource& source);

}  // namespace decodelab
