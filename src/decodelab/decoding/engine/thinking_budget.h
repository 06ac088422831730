// A limit on a model's thought. Whether a token is forced depends on its prefix alone, so the cell
// still has one distribution of sequences, and every strategy keeps its guarantee.
// The cells of a sweep draw with the same noise, so its budgets are branches of one trace.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "decodelab/api/sample.h"
#include "decodelab/api/settings.h"

namespace decodelab {

using Encoder = std::function<std::vector<Token>(std::string_view text)>;

struct ThinkingBudget {
  size_t tokens = 0;
  Strings ends;  // Any of them ends the thought.
  std::vector<Token> force;
  size_t answer_tokens = 0;  // The most that follow those, or 0 for no limit.

  // What must come after this many tokens, in a sequence whose thought did not end in time.
  [[nodiscard]] std::optional<Token> ForcedAfter(size_t length) const {
    if (length < tokens || length - tokens >= force.size()) return std::nullopt;
    return force[length - tokens];
  }
};

// Empty if the cell has none. It refuses a `force` that would end the sequence.
std::optional<ThinkingBudget> ReadThinkingBudget(const Settings& cell, const Encoder& encode,
                                                 std::span<const Token> end_tokens);

}  // namespace decodelab
