// Which tokens would complete a stop string, and so end a sequence.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "decodelab/api/constraint.h"

namespace decodelab {

class StopTokens {
 public:
  StopTokens(const Vocabulary& vocabulary, const Strings& stops);

  // `tail` is the end of the text, with at least tail_bytes() of it if it has that many.
  [[nodiscard]] TokenMask After(std::string_view tail) const;
  [[nodiscard]] size_t tail_bytes() const { return tail_bytes_; }
  [[nodiscard]] size_t vocabulary() const { return holding_.size(); }

 private:
  // A stop string cut in two: the text ends with `head`, and each token starts with the rest.
  struct Overlap {
    std::string head;
    std::vector<Token> tokens{};
  };

  TokenMask holding_;  // The tokens that have a whole stop string in them.
  std::vector<Overlap> overlaps_;
  size_t tail_bytes_ = 0;
};

}  // namespace decodelab
