#include "decodelab/decoding/strategies/keyed_beam.h"

#include "decodelab/decoding/strategies/stochastic_beam.h"

namespace decodelab {

KeyedBeam::KeyedBeam(const Search& search, size_t width, IsLeaf is_leaf)
    : search_(search), is_leaf_(std::move(is_leaf)), lanes_(width) {
  Place(KeyedRoot(search), lanes_[0]);
  Advance(0);
}

void KeyedBeam::Place(Prefix prefix, Lane& lane) const {
  lane.is_live = !prefix.finished() && !(is_leaf_ && is_leaf_(prefix));
  lane.prefix = std::move(prefix);
}

void KeyedBeam::OfferChildren(size_t i, const Distribution& next) {
  // Each of the lanes before this one offers something that beats all of these children.
  const size_t rank = live_ranks_[i];
  const std::vector<Scored> children = KeyedChildren(search_, live_[i], next, lanes_.size() - rank);
  const std::scoped_lock lock(mutex_);
  for (size_t c = 0; c < children.size(); ++c) {
    Add(lanes_[rank].level + 1, {children[c].score, rank, c, live_[i], children[c].candidate});
  }
}

void KeyedBeam::Advance(size_t count) {
  size_t moved = 0;
  std::vector<size_t> ranks;
  for (size_t rank = final_lanes_; rank < lanes_.size(); ++rank) {
    if (moved < count && live_ranks_[moved] == rank) {
      MoveUp(rank);
      ++moved;
    }
    CatchUp(rank);
    if (lanes_[rank].is_live) ranks.push_back(rank);
  }
  live_ranks_ = std::move(ranks);
  live_.clear();
  for (const size_t rank : live_ranks_) live_.push_back(lanes_[rank].prefix.value());
}

Prefixes KeyedBeam::Sequences() const {
  Prefixes sequences;
  for (const Lane& lane : lanes_) {
    if (lane.prefix) sequences.push_back(*lane.prefix);
  }
  return sequences;
}

// A rank's key never falls from one level to the next. So nothing below the last lane's can be
// taken.
void KeyedBeam::Add(size_t level, Offer offer) {
  const std::optional<Prefix>& last = lanes_.back().prefix;
  if (last && offer.key < last->gumbel) return;
  std::set<Offer>& offers = offers_[level];
  if (offers.size() == lanes_.size()) {
    if (!(offer < *offers.rbegin())) return;
    offers.erase(std::prev(offers.end()));
  }
  offers.insert(std::move(offer));
}

// The lanes before this one have taken theirs, so its own is the best that is left.
void KeyedBeam::MoveUp(size_t rank) {
  Lane& lane = lanes_[rank];
  lane = {lane.level + 1};
  const auto offers = offers_.find(lane.level);
  if (offers == offers_.end()) return;
  const Offer best = std::move(offers->second.extract(offers->second.begin()).value());
  Place(
      best.candidate ? KeyedExtend(search_, best.parent, {*best.candidate, best.key}) : best.parent,
      lane);
  if (offers->second.empty() || rank + 1 == lanes_.size()) offers_.erase(offers);
}

// A lane without a live prefix needs no model. It follows the lane before it, and may meet a
// prefix with a better key on the way.
void KeyedBeam::CatchUp(size_t rank) {
  const Lane& lane = lanes_[rank];
  while (!lane.is_live && rank > 0 && lane.level < lanes_[rank - 1].level) {
    if (lane.prefix) {
      Add(lane.level + 1, {lane.prefix->gumbel.value(), rank, 0, *lane.prefix, std::nullopt});
    }
    MoveUp(rank);
  }
  if (!lane.is_live && rank == final_lanes_) ++final_lanes_;
}

}  // namespace decodelab
