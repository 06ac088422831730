// The bookkeeping of one beam, which plain and diverse beam search share.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "decodelab/api/strategy.h"

namespace decodelab {

inline const Option<double> kLengthPenalty{
    "length_penalty",
    0,
    "Ranks finished beams, or choices, by logprob / length^penalty.",
    {-10, 10}};

inline double PenalizedLogprob(const Prefix& prefix, double length_penalty) {
  return prefix.logprob() / std::pow(std::max<size_t>(prefix.length(), 1), length_penalty);
}

class BeamState {
 public:
  BeamState(const Search& search, size_t width);

  // How many extensions a step needs, so that `width` go on even if the best ones all end.
  [[nodiscard]] size_t candidates() const;
  // Takes the best candidates() extensions of live(), in order. Those among the first `width` that
  // finish join the pool, and the best `width` unfinished ones go on.
  void Advance(const std::vector<Extension>& best);

  // Empty once the search is over.
  [[nodiscard]] const Prefixes& live() const { return live_; }
  [[nodiscard]] const Prefixes& pool() const { return pool_; }
  [[nodiscard]] size_t width() const { return width_; }
  // The best `count` of `sequences`, in order.
  [[nodiscard]] Prefixes Rank(Prefixes sequences, size_t count) const;

 private:
  [[nodiscard]] double Score(const Prefix& prefix) const;

  const Search& search_;
  size_t width_;
  double length_penalty_;
  Prefixes live_;
  Prefixes pool_;
};

}  // namespace decodelab
