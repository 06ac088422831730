#include "decodelab/decoding/transforms/history_index.h"

#include <algorithm>

namespace decodelab {

std::shared_ptr<const HistoryIndex> HistoryIndex::Of(const History& history) {
  const HistoryIndex* given = history.index;
  if (given != nullptr && given->tokens_.data() == history.tokens.data() &&
      given->tokens_.size() == history.tokens.size() &&
      given->prompt_length_ == history.prompt_length) {
    return {std::shared_ptr<void>(), given};  // It does not own it.
  }
  const auto index = std::make_shared<HistoryIndex>();
  index->SetPromptLength(history.prompt_length);
  for (const Token token : history.tokens) index->Append(token);
  return index;
}

void HistoryIndex::SetPromptLength(size_t prompt_length) {
  if (prompt_length != prompt_length_) Truncate(std::min(prompt_length, prompt_length_));
  prompt_length_ = prompt_length;
}

void HistoryIndex::Append(Token token) {
  const auto [entry, is_new] = count_index_.try_emplace(token, counts_.size());
  if (is_new) counts_.push_back({token});
  TokenCount& count = counts_[entry->second];
  ++count.all;
  if (tokens_.size() >= prompt_length_) ++count.generated;
  tokens_.push_back(token);
}

void HistoryIndex::Truncate(size_t size) {
  for (; tokens_.size() > size; tokens_.pop_back()) {
    TokenCount& count = counts_[count_index_.at(tokens_.back())];
    if (tokens_.size() > prompt_length_) --count.generated;
    if (--count.all > 0) continue;
    count_index_.erase(tokens_.back());
    counts_.pop_back();
  }
  if (repeats_) repeats_->Truncate(size);
}

const SuffixAutomaton& HistoryIndex::Repeats() const {
  if (!repeats_) repeats_ = std::make_unique<SuffixAutomaton>();
  while (repeats_->size() < tokens_.size()) repeats_->Append(tokens_[repeats_->size()]);
  return *repeats_;
}

}  // namespace decodelab
