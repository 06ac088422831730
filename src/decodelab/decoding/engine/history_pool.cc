#include "decodelab/decoding/engine/history_pool.h"

#include <algorithm>
#include <ranges>

namespace decodelab {

std::unique_ptr<HistoryPool::Entry> HistoryPool::Take(const Node& node, size_t prompt_length) {
  std::unique_ptr<Entry> entry;
  {
    const std::scoped_lock lock(mutex_);
    const auto nearest = Nearest(node, /*may_take_any=*/idle_tokens_ + node.depth > most_tokens_);
    entry = nearest == idle_.end() ? std::make_unique<Entry>() : Remove(nearest);
  }
  entry->index.SetPromptLength(prompt_length);
  entry->ids.resize(entry->index.tokens().size());

  std::vector<const Node*> lacking;
  for (const Node* at = &node; at != nullptr && !entry->PassesThrough(*at); at = at->parent) {
    lacking.push_back(at);
  }
  entry->ids.resize(node.depth - lacking.size());
  entry->index.Truncate(entry->ids.size());
  for (const Node* at : lacking | std::views::reverse) {
    entry->ids.push_back(at->id);
    entry->index.Append(at->token);
  }
  return entry;
}

void HistoryPool::Give(std::unique_ptr<Entry> entry) {
  const std::scoped_lock lock(mutex_);
  entry->step = step_;
  idle_tokens_ += entry->ids.size();
  idle_.push_back(std::move(entry));
  while (idle_tokens_ > most_tokens_ && idle_.size() > 1) Remove(idle_.begin());
}

// It looks ever further up the node's ancestors. A history that another branch is still using is
// taken only if it is so near that the other can take it back cheaply.
HistoryPool::Entries::iterator HistoryPool::Nearest(const Node& node, bool may_take_any) {
  constexpr size_t kNear = 32;
  const Node* ancestor = &node;
  for (size_t reach = 1; ancestor != nullptr; reach *= 2) {
    while (ancestor != nullptr && node.depth - ancestor->depth < reach) ancestor = ancestor->parent;
    const size_t common = ancestor == nullptr ? 0 : ancestor->depth;
    const auto found = std::ranges::find_if(idle_, [&](const std::unique_ptr<Entry>& entry) {
      if (ancestor != nullptr && !entry->PassesThrough(*ancestor)) return false;
      const bool is_near = std::max(node.depth, entry->ids.size()) - common <= kNear;
      return is_near || entry->step + 1 < step_ || may_take_any;
    });
    if (found != idle_.end()) return found;
  }
  return idle_.end();
}

std::unique_ptr<HistoryPool::Entry> HistoryPool::Remove(Entries::iterator entry) {
  std::unique_ptr<Entry> removed = std::move(*entry);
  idle_.erase(entry);
  idle_tokens_ -= removed->ids.size();
  return removed;
}

}  // namespace decodelab
