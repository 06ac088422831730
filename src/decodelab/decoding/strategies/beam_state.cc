#include "decodelab/decoding/strategies/beam_state.h"

#include <algorithm>
#include <cmath>

namespace decodelab {

BeamState::BeamState(const Search& search, size_t width)
    : search_(search), width_(width), length_penalty_(search.settings().Get(kLengthPenalty)) {
  const Prefix root = search.root();
  if (root.finished()) {
    pool_.push_back(root);
  } else {
    live_.push_back(root);
  }
}

size_t BeamState::candidates() const {
  return width_ * std::max<size_t>(2, 1 + search_.end_tokens().size());
}

double BeamState::Score(const Prefix& prefix) const {
  if (prefix.failed()) return -INFINITY;
  return PenalizedLogprob(prefix, length_penalty_);
}

Prefixes BeamState::Rank(Prefixes sequences, size_t count) const {
  std::ranges::stable_sort(sequences, std::greater(), [&](const Prefix& p) { return Score(p); });
  sequences.resize(std::min(count, sequences.size()));
  return sequences;
}

void BeamState::Advance(const std::vector<Extension>& best) {
  Prefixes next;
  for (size_t i = 0; i < best.size() && next.size() < width_; ++i) {
    Prefix child = search_.Extend(live_[best[i].parent], best[i].candidate);
    if (!child.finished()) {
      next.push_back(std::move(child));
    } else if (i < width_) {
      pool_.push_back(std::move(child));
    }
  }
  pool_ = Rank(std::move(pool_), width_);
  const bool can_improve =
      pool_.size() < width_ ||
      std::ranges::any_of(next, [&](const Prefix& p) { return Score(p) > Score(pool_.back()); });
  if (!can_improve) next.clear();
  live_ = std::move(next);
}

}  // namespace decodelab
