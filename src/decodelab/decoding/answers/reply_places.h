// Places in a reply: where its opening ends, and where it forks. A place is the number of tokens
// before it.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "decodelab/api/settings.h"

namespace decodelab {

// The number that `distinct_until` gives. Empty if it gives a text, or nothing.
std::optional<size_t> TokensOfOpening(const Settings& settings);

class ForkPlaces {
 public:
  // Reads `fork_at` and `forks`, and refuses a `fork_at` that it does not know.
  explicit ForkPlaces(const Settings& settings);

  [[nodiscard]] bool reads_entropies() const { return rule_ == Rule::kEntropy; }
  // In increasing order. Each has a token of the trace after it. The arguments have an entry for
  // each token: its bytes, and the entropy of the distribution that it was drawn from.
  [[nodiscard]] std::vector<size_t> In(std::span<const std::string_view> pieces,
                                       std::span<const double> entropies) const;
  // About how many a trace of this length has.
  [[nodiscard]] size_t Expected(size_t length) const;

 private:
  enum class Rule : uint8_t { kSentence, kLine, kTokens, kEntropy };

  Rule rule_ = Rule::kTokens;
  size_t count_ = 0;  // The tokens between two places, or under kEntropy the number of places.
};

}  // namespace decodelab
