#include "decodelab/engine/prefix.h"

namespace decodelab {

std::vector<Token> Prefix::State::LastTokens(size_t count) const {
  std::vector<Token> tokens(count);
  for (const Link* link = last.get(); count > 0; link = link->previous.get()) {
    tokens[--count] = link->candidate.token;
  }
  return tokens;
}

size_t Prefix::length() const { return state_->length; }
double Prefix::logprob() const { return state_->logprob; }
bool Prefix::finished() const { return state_->finish.has_value(); }
uint64_t Prefix::id() const { return state_->id; }
std::vector<Token> Prefix::tokens() const { return state_->LastTokens(length()); }

}  // namespace decodelab
