// One distribution from the rows of several contexts. It comes before all transforms.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "decodelab/api/constraint.h"
#include "decodelab/api/settings.h"
#include "decodelab/decoding/transforms/context_rows.h"

namespace decodelab {

// By the names of `others`. No weight is 0.
using MixWeights = std::map<std::string, double>;

MixWeights WeightsOfMix(const Settings& cell);
// What the others leave of 1 for the cell's own context.
double OwnWeight(const MixWeights& weights);

class Mixture {
 public:
  Mixture() = default;
  Mixture(const Settings& cell, const ContextsByName& contexts);

  // Fills `scores`, which is as long as the own vocabulary. Ids that some model lacks are removed.
  // If no token would be left, the likeliest under the own model stays. With `allowed`, the floor
  // is a share of the likeliest of those tokens.
  void Apply(ContextRows& rows, std::span<float> scores, const TokenMask* allowed = nullptr) const;

  [[nodiscard]] bool empty() const { return terms_.empty(); }
  [[nodiscard]] bool has_floor() const { return floor_ > 0; }
  // Equal for mixes that do the same.
  [[nodiscard]] uint64_t id() const { return id_; }

 private:
  struct Term {
    size_t context;
    double weight;
  };

  std::vector<Term> terms_;
  bool is_arithmetic_ = false;
  double floor_ = 0;
  uint64_t id_ = 0;
};

}  // namespace decodelab
