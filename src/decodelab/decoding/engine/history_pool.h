// Gives transforms the history of a node, in a time that does not grow with its length.
//
// The pool has about one history for each branch that is advancing. For a node it takes the
// nearest, undoes that back to their common ancestor, and appends the rest. Usually that is one
// token. The work grows if the pool has no room for a history of each branch. Under compare_with,
// the penalties of another prompt's context have no index, and read its history in full.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "decodelab/decoding/engine/node.h"
#include "decodelab/decoding/transforms/history_index.h"

namespace decodelab {

class HistoryPool {
 public:
  struct Entry {
    HistoryIndex index;
    std::vector<uint64_t> ids;  // Of the node at each of its tokens.
    size_t step = 0;            // When it was last used.

    [[nodiscard]] bool PassesThrough(const Node& node) const {
      return node.depth <= ids.size() && ids[node.depth - 1] == node.id;
    }
  };

  // The histories that are not in use hold no more than `most_tokens` together, or there is only
  // one.
  explicit HistoryPool(size_t most_tokens) : most_tokens_(most_tokens) {}

  void StartStep() { ++step_; }
  // These two may be called from several threads.
  std::unique_ptr<Entry> Take(const Node& node, size_t prompt_length);
  void Give(std::unique_ptr<Entry> entry);

 private:
  using Entries = std::vector<std::unique_ptr<Entry>>;

  Entries::iterator Nearest(const Node& node, bool may_take_any);
  std::unique_ptr<Entry> Remove(Entries::iterator entry);

  size_t most_tokens_;
  size_t step_ = 0;
  std::mutex mutex_;
  Entries idle_;  // The latest to be used is last.
  size_t idle_tokens_ = 0;
};

}  // namespace decodelab
