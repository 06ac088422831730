// How long sequences will grow, judged by those so far. Their limit says little about that.
#pragma once

#include <algorithm>
#include <cstddef>

#include "decodelab/decoding/engine/running_set.h"

namespace decodelab {

class LengthForecast {
 public:
  // For a sequence that has `length` tokens so far. One that has gone on for long is expected to go
  // on.
  [[nodiscard]] size_t Length(const GenerationConfig& config, size_t prompt_length,
                              size_t length = 0) const {
    // The mean length of a row is half the length of the sequence that a row is typically in.
    const size_t typical = rows_ == 0 ? 0 : 2 * row_lengths_ / rows_;
    const size_t expected =
        std::max({config.LeastLengthAfter(prompt_length), typical, 1 + length * 3 / 2});
    return std::min(expected, config.LimitAfter(prompt_length));
  }

  // Until a set has shown otherwise, a limit that allows long sequences is taken at its word.
  [[nodiscard]] bool IsLong(const RunningSet& set) const {
    if (!MayBeLong(set.config())) return false;
    return !has_seen_an_end_ ||
           Length(set.config(), set.prompt_length(), set.waiting()[0].length()) > kLongLength;
  }

  // Call it for each step of a set, and once more when the set is done.
  void Learn(const RunningSet& set) {
    if (!MayBeLong(set.config())) return;
    if (set.done()) {
      has_seen_an_end_ = true;
      return;
    }
    for (const Prefix& prefix : set.granted()) row_lengths_ += prefix.length();
    rows_ += set.granted().size();
  }

 private:
  // A given text takes one step, however long it is.
  static bool MayBeLong(const GenerationConfig& config) {
    return config.max_new_tokens > kLongLength && !config.strategy.follows_text();
  }

  size_t rows_ = 0;
  size_t row_lengths_ = 0;
  bool has_seen_an_end_ = false;
};

}  // namespace decodelab
