#include <bit>

#include "decodelab/api/constraint.h"
#include "decodelab/base/errors.h"

namespace decodelab {
namespace {

void CheckSameSize(const TokenMask& a, const TokenMask& b) {
  if (a.size() == b.size()) return;
  Refuse("a constraint mixes masks of {} and {} tokens; make each with Vocabulary::size()",
         a.size(), b.size());
}

}  // namespace

std::vector<Token> TokenMask::Tokens() const {
  std::vector<Token> tokens;
  for (size_t i = 0; i < words_.size(); ++i) {
    for (uint64_t word = words_[i]; word != 0; word &= word - 1) {
      tokens.push_back(static_cast<Token>(64 * i + std::countr_zero(word)));
    }
  }
  return tokens;
}

TokenMask& TokenMask::operator&=(const TokenMask& other) {
  CheckSameSize(*this, other);
  for (size_t i = 0; i < words_.size(); ++i) words_[i] &= other.words_[i];
  return *this;
}

TokenMask& TokenMask::operator|=(const TokenMask& other) {
  CheckSameSize(*this, other);
  for (size_t i = 0; i < words_.size(); ++i) words_[i] |= other.words_[i];
  return *this;
}

TokenMask& TokenMask::operator-=(const TokenMask& other) {
  CheckSameSize(*this, other);
  for (size_t i = 0; i < words_.size(); ++i) words_[i] &= ~other.words_[i];
  return *this;
}

TokenMask ConstraintState::Completing(const TokenMask& among) const {
  TokenMask completing(among.size());
  for (const Token token : among.Tokens()) {
    const Pointer next = After(token);
    if (next && next->accepts()) completing.Add(token);
  }
  return completing;
}

}  // namespace decodelab
