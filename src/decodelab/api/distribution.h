// What a strategy sees at one prefix: the next token's distribution, and noise to draw from it.
// Implemented in decoding/engine/node_distribution.cc and decoding/engine/noise.cc.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "decodelab/api/sample.h"

namespace decodelab {

// Counter-based random numbers: the same labels always give the same number. So a result cannot
// depend on the order of work, and cells that ask the same question agree.
class Noise {
 public:
  Noise() = default;
  Noise(uint64_t key, uint64_t stream) : key_(key), stream_(stream) {}

  // Independent noise for each label.
  [[nodiscard]] Noise Fork(uint64_t label) const;
  [[nodiscard]] std::array<uint64_t, 2> Bits(uint64_t index) const;
  [[nodiscard]] double Uniform(uint64_t index = 0) const;  // Never 0 or 1.
  [[nodiscard]] double Gumbel(uint64_t index = 0) const;

 private:
  uint64_t key_ = 0;
  uint64_t stream_ = 0;
};

// A possible next token. Get one from a Distribution.
struct Candidate {
  Token token = 0;
  int32_t rank = 0;  // Under the untouched model, from 1. Filled only if `rank` is recorded.
  double model_logprob = 0;
  double logprob = 0;        // After any mix, and the transforms.
  double other_logprob = 0;  // The same for the other of `compare_with`, if that is set.
};

struct Scored {
  Candidate candidate;
  double score = 0;
};

// A token with its share [low, high) of the unit interval.
struct Located {
  Candidate candidate;
  double low = 0;
  double high = 1;
};

// For each of an experiment's `others`: its untouched log-probability of every token, after its own
// prompt and the same continuation. Each row is as long as the vocabulary of the cell's model.
using OtherRows = std::map<std::string, std::vector<float>, std::less<>>;

// The distribution after any mix, the transforms, any constraint's mask and any power. It lives
// only during the call that receives it. Ties go to the lowest token id, and a removed token is
// never offered.
class Distribution {
 public:
  virtual ~Distribution() = default;

  // The candidate for a given token. Its logprob is -infinity if a transform removed it.
  [[nodiscard]] virtual Candidate Choose(Token token) const = 0;
  [[nodiscard]] virtual Candidate Best() const = 0;
  // The k likeliest, in order.
  [[nodiscard]] virtual std::vector<Candidate> Top(size_t k) const = 0;
  // The k largest of logprob + Gumbel noise, in order: a sample without replacement.
  [[nodiscard]] virtual std::vector<Scored> GumbelTop(const Noise& noise, size_t k) const = 0;
  [[nodiscard]] Candidate Draw(const Noise& noise) const {
    return GumbelTop(noise, 1).front().candidate;
  }
  // The token whose interval holds u, with intervals laid out in the order of token ids.
  [[nodiscard]] virtual Located Locate(double u) const = 0;
  [[nodiscard]] virtual double Entropy() const = 0;

  // This distribution after `edit` has changed its log-probabilities, renormalised. If `edit` sets
  // them all to -infinity, the likeliest token stays.
  [[nodiscard]] virtual std::unique_ptr<Distribution> Reshape(
      const std::function<void(std::span<float>)>& edit) const = 0;

  // The model's final hidden vector at each position, from the prompt's first token to the
  // prefix's last. Needs Strategy::needs_hidden.
  [[nodiscard]] virtual std::vector<std::span<const float>> Hidden() const = 0;

  // Needs Strategy::needs_others.
  [[nodiscard]] virtual const OtherRows& Others() const = 0;
  // The logarithm of the mass that the mask and the power left, before it was renormalised. It is 0
  // without a target, and -infinity if the only candidate is kNoToken. Otherwise it is NaN if the
  // mask came before a truncation, which it never does for a strategy that sets its aim.
  [[nodiscard]] virtual double LogKept() const = 0;

  [[nodiscard]] virtual size_t vocabulary() const = 0;
  // The log-probability of every token, which is -infinity for one that is removed.
  [[nodiscard]] virtual std::vector<float> Logprobs() const = 0;
  // A copy that outlives the call, and has everything but Hidden. Its memory is reserved only if
  // the strategy sets Strategy::copies_distributions.
  [[nodiscard]] virtual std::unique_ptr<Distribution> Copy() const = 0;
};

}  // namespace decodelab
