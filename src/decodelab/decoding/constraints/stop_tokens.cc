#include "decodelab/decoding/constraints/stop_tokens.h"

#include <algorithm>

namespace decodelab {

StopTokens::StopTokens(const Vocabulary& vocabulary, const Strings& stops)
    : holding_(vocabulary.size()) {
  const auto size = static_cast<Token>(vocabulary.size());
  for (const std::string_view stop : stops) {
    for (Token token = 0; token < size; ++token) {
      if (vocabulary.Bytes(token).find(stop) != std::string_view::npos) holding_.Add(token);
    }
    for (size_t rest = 1; rest < stop.size() && rest <= vocabulary.longest(); ++rest) {
      const size_t cut = stop.size() - rest;
      Overlap overlap{std::string(stop.substr(0, cut))};
      for (Token token = 0; token < size; ++token) {
        if (vocabulary.Bytes(token).starts_with(stop.substr(cut))) overlap.tokens.push_back(token);
      }
      if (overlap.tokens.empty()) continue;
      tail_bytes_ = std::max(tail_bytes_, cut);
      overlaps_.push_back(std::move(overlap));
    }
  }
}

TokenMask StopTokens::After(std::string_view tail) const {
  TokenMask stopping = holding_;
  for (const auto& [head, tokens] : overlaps_) {
    if (!tail.ends_with(head)) continue;
    for (const Token token : tokens) stopping.Add(token);
  }
  return stopping;
}

}  // namespace decodelab
