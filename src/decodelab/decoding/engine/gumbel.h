// The Gumbel top-k step, which draws noise only for tokens that can still win.
//
// A token's Gumbel noise is -log E, with E exponential. For each block of kBlock tokens the noise
// gives the smallest E and the token that has it. Exponentials are memoryless, so each of the
// others is that plus a fresh exponential. They are exactly independent, and one draw bounds a
// block.
#pragma once

#include <span>
#include <vector>

#include "decodelab/api/distribution.h"

namespace decodelab {

struct Ranked {
  double score;
  Token token;

  // Better first; ties go to the lowest id.
  bool operator<(const Ranked& other) const {
    return score != other.score ? score > other.score : token < other.token;
  }
};

// The best k of logit - top + noise, in order. `maxima` holds each block's largest logit.
std::vector<Ranked> PerturbedTop(std::span<const float> logits, std::span<const float> maxima,
                                 float top, const Noise& noise, size_t k);
// The best k of the logits themselves, in order, without those removed.
std::vector<Ranked> PlainTop(std::span<const float> logits, std::span<const float> maxima,
                             size_t k);

// The noise that PerturbedTop adds to one token.
double TokenGumbel(const Noise& noise, Token token);
// 53 random bits as a number strictly between 0 and 1.
double OpenUniform(uint64_t bits);

}  // namespace decodelab
