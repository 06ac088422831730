#include "decodelab/decoding/engine/kept_starts.h"

namespace decodelab {

std::vector<KeptStarts::Trie::const_iterator> KeptStarts::Path(
    std::span<const Token> tokens) const {
  std::vector<Trie::const_iterator> path;
  for (const Token token : tokens) {
    const auto child = trie_.find({path.empty() ? 0 : path.back()->second.number, token});
    if (child == trie_.end()) break;
    path.push_back(child);
  }
  return path;
}

SharedPrompt KeptStarts::Take(std::span<const Token> tokens, std::optional<size_t> shared_later) {
  std::vector<Trie::const_iterator> path = Path(tokens);
  SharedPrompt prompt{.shared_earlier = path.size(), .shared_later = shared_later.value_or(0)};
  prompt.positions.reserve(tokens.size());
  for (const auto kept : path) prompt.positions.push_back(kept->second.position);
  while (prompt.positions.size() < tokens.size()) {
    prompt.positions.push_back(std::make_shared<PromptPosition>(positions_));
  }
  if (!shared_later) return prompt;

  while (path.size() > *shared_later) {
    trie_.erase(path.back());
    path.pop_back();
  }
  for (size_t i = path.size(); i < *shared_later; ++i) {
    const uint64_t parent = path.empty() ? 0 : path.back()->second.number;
    path.emplace_back(
        trie_.emplace(std::pair(parent, tokens[i]), Kept{++last_number_, prompt.positions[i]})
            .first);
  }
  return prompt;
}

bool KeptStarts::DropUnused() {
  return std::erase_if(
             trie_, [](const auto& entry) { return entry.second.position.use_count() == 1; }) > 0;
}

}  // namespace decodelab
