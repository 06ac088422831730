// The beam of stochastic beam search: at each length, the k prefixes with the largest keys.
//
// A finished sequence keeps its key, and competes for its place to the end. A live prefix passes
// its key to one of its children. So the prefix of rank i at one length depends only on the ranks
// up to i at the length before, and the first ranks can go ahead of the others. The same prefixes
// are then visited in another order, with only a few of the sequences in the cache at a time.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <tuple>
#include <vector>

#include "decodelab/api/strategy.h"

namespace decodelab {

class KeyedBeam {
 public:
  // A prefix for which it is true counts as finished, and grows no further.
  using IsLeaf = std::function<bool(const Prefix&)>;

  KeyedBeam(const Search& search, size_t width, IsLeaf is_leaf);

  // The prefixes to visit, by rank. There are none once the beam is finished.
  [[nodiscard]] const Prefixes& live() const { return live_; }
  // Takes the distribution after live()[i]. It may be called from several threads.
  void OfferChildren(size_t i, const Distribution& next);
  // Moves on the first `count` of live(), which have offered their children.
  void Advance(size_t count);
  // The finished beam, by rank.
  [[nodiscard]] Prefixes Sequences() const;

 private:
  // The holder of one rank, at the level that it has reached. No lane is ahead of the one before
  // it, unless that one is final.
  struct Lane {
    size_t level = 0;
    std::optional<Prefix> prefix{};  // Empty if that level has too few prefixes.
    bool is_live = false;            // Whether it has a prefix, and that can grow.
  };
  // A child of `parent`, or without a candidate the finished `parent` itself.
  struct Offer {
    double key;
    size_t parent_rank;
    size_t child_rank;
    Prefix parent;
    std::optional<Candidate> candidate;

    bool operator<(const Offer& other) const {
      return std::tie(other.key, parent_rank, child_rank) <
             std::tie(key, other.parent_rank, other.child_rank);
    }
  };

  void Place(Prefix prefix, Lane& lane) const;
  void Add(size_t level, Offer offer);
  void MoveUp(size_t rank);
  void CatchUp(size_t rank);

  const Search& search_;
  IsLeaf is_leaf_;
  std::vector<Lane> lanes_;
  size_t final_lanes_ = 0;  // How many of the first lanes have their last sequence.
  Prefixes live_;
  std::vector<size_t> live_ranks_;

  std::mutex mutex_;
  std::map<size_t, std::set<Offer>> offers_;  // By level: what no lane has taken yet, best first.
};

}  // namespace decodelab
