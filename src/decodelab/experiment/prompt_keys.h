// The keys that shape a prompt: template, chat, system, chat_variables and chat_date.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "decodelab/experiment/keys.h"
#include "decodelab/experiment/prompts/prompt_format.h"

namespace decodelab {

// As ReadValue, for a key that shapes the prompt.
Value ReadPromptKey(const Key& key, const Yaml& node);

// For a cell of an experiment, whose values have been checked already.
PromptFormat FormatOfCell(const Settings& cell);
// For settings that a user's program has made. It checks their values.
PromptFormat CheckedFormat(const Settings& settings, const Keys& keys);
// For the key=value arguments of a command that cannot sweep.
PromptFormat ReadFormat(const Yaml& mapping, const Keys& keys);

// `names`, and then the keys that shape a prompt.
Strings WithPromptKeys(Strings names, const Keys& keys);

// Whether any prompt of the cell is a chat. `conversation_lists` are the values of `prompts` in
// which some record is a conversation.
bool HasChats(const Settings& cell, const std::set<std::string>& conversation_lists);
// A chat that sets no max_new_tokens gets this many, or what the context leaves after each prompt.
constexpr int64_t kChatLimit = 2048;
// Removes `system` and its like from the cells that have no chats, and refuses one that is then
// left in no cell.
void DropChatSettings(std::vector<Settings>& cells, const std::set<std::string>& conversation_lists,
                      const Keys& keys);

// The shell and YAML's single quotes both leave \n as a backslash and a letter.
void WarnOfUnreadLineBreak(const std::string& name, const Yaml& node);

}  // namespace decodelab
