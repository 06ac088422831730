#include "decodelab/decoding/engine/prefix.h"

#include <cmath>

namespace decodelab {

TopLogprobs PositionRecord::Top() const {
  TopLogprobs top(top_count);
  for (size_t i = 0; i < top.size(); ++i) top[i] = {top_tokens[i], top_logprobs[i]};
  return top;
}

// If each link destroyed the one before it, a long sequence would overflow the stack. Here a link
// is destroyed while this loop holds its predecessor, so its own destructor has nothing to do.
Link::~Link() {
  std::shared_ptr<const Link> link = std::move(previous);
  while (link.use_count() == 1) {
    std::shared_ptr<const Link> before = link->previous;
    link = std::move(before);
  }
}

void OfferedTargets::Add(Token token, double log_target) {
  const std::scoped_lock lock(mutex_);
  log_targets_[token] = log_target;
}

std::optional<double> OfferedTargets::Find(Token token) const {
  const std::scoped_lock lock(mutex_);
  const auto found = log_targets_.find(token);
  if (found == log_targets_.end()) return std::nullopt;
  return found->second;
}

double VisitNotes::LogTarget(const Candidate& next) const {
  const std::optional<double> known = offered ? offered->Find(next.token) : std::nullopt;
  return known.value_or(next.logprob + log_kept);
}

std::vector<Token> Prefix::State::LastTokens(size_t count) const {
  std::vector<Token> tokens(count);
  const Link* link = last.get();
  for (size_t i = count; i > 0; --i) {
    tokens[i - 1] = link->candidate.token;
    link = link->previous.get();
  }
  return tokens;
}

size_t Prefix::length() const { return state_->length; }
double Prefix::logprob() const { return state_->logprob; }
bool Prefix::finished() const { return state_->finish.has_value(); }
bool Prefix::failed() const { return state_->finish == Finish::kFailed; }
double Prefix::log_target() const { return failed() ? -INFINITY : state_->log_target; }
uint64_t Prefix::id() const { return state_->id; }
std::vector<Token> Prefix::tokens() const { return state_->LastTokens(length()); }

}  // namespace decodelab
