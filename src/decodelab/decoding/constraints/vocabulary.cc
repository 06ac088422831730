#include <algorithm>
#include <numeric>

#include "decodelab/api/constraint.h"

namespace decodelab {

Vocabulary::Vocabulary(std::span<const std::string> pieces, size_t size)
    : pieces_(pieces.begin(), pieces.end()) {
  pieces_.resize(size);
  for (const std::string& piece : pieces_) longest_ = std::max(longest_, piece.size());
}

// In the order of their bytes, each token leaves the path of the one before it at one point.
void Vocabulary::BuildTrie() const {
  sorted_.resize(size());
  std::iota(sorted_.begin(), sorted_.end(), 0);
  std::ranges::stable_sort(sorted_, {}, [&](Token token) { return Bytes(token); });

  trie_.emplace_back();
  std::vector<size_t> path{0};  // The nodes from the root to the last token.
  const auto close_below = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back()) trie_[path.back()].after_subtree = trie_.size();
  };
  std::string_view previous;
  for (uint32_t i = 0; i < sorted_.size(); ++i) {
    const std::string_view bytes = Bytes(sorted_[i]);
    const size_t shared = std::ranges::mismatch(previous, bytes).in1 - previous.begin();
    close_below(shared + 1);
    for (const char byte : bytes.substr(shared)) {
      const auto depth = static_cast<uint32_t>(path.size());
      path.push_back(trie_.size());
      trie_.push_back({static_cast<uint8_t>(byte), depth, i, i});
    }
    trie_[path.back()].end_token = i + 1;
    previous = bytes;
  }
  close_below(0);
}

}  // namespace decodelab
