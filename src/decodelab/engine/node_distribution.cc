#include "decodelab/engine/node_distribution.h"

#include <cmath>

#include "decodelab/base/errors.h"
#include "decodelab/kernels/logit_math.h"

namespace decodelab {
namespace {

// A base class, so that it is made before the distribution that refers to it.
struct OwnedLogits {
  explicit OwnedLogits(std::vector<float> values) : logits(std::move(values)), softmax(logits) {}
  std::vector<float> logits;
  Softmax softmax;
};

class Reshaped : private OwnedLogits, public NodeDistribution {
 public:
  Reshaped(const NodeContext& context, std::vector<float> values)
      : OwnedLogits(std::move(values)), NodeDistribution(context, softmax) {}
};

}  // namespace

Candidate NodeDistribution::Choose(Token token) const {
  const std::span<const float> logits = context_.model.logits();
  Assert(token >= 0 && std::cmp_less(token, logits.size()), "a token is in the vocabulary");
  size_t rank = 0;
  if (context_.config.record_rank) {
    // Ties go to the lowest id, so an earlier token is ahead even with an equal logit.
    const float just_below = std::nextafter(logits[token], kRemoved);
    const size_t earlier_ahead = CountAbove(logits.first(token), just_below);
    const size_t later_ahead = CountAbove(logits.subspan(token), logits[token]);
    rank = 1 + earlier_ahead + later_ahead;
  }
  if (context_.notes.offered) {
    context_.notes.offered->Add(token, context_.config.power * context_.transformed.Logprob(token));
  }
  return {token, static_cast<int32_t>(rank), context_.model.Logprob(token),
          sampler_.Logprob(token)};
}

std::vector<Candidate> NodeDistribution::Top(size_t k) const {
  std::vector<Candidate> top;
  const std::vector<Ranked> ranked = sampler_.Top(k);
  top.reserve(ranked.size());
  for (const Ranked& entry : ranked) top.push_back(Choose(entry.token));
  return top;
}

std::vector<Scored> NodeDistribution::GumbelTop(const Noise& noise, size_t k) const {
  std::vector<Scored> top;
  const std::vector<Ranked> ranked = sampler_.GumbelTop(noise, k);
  top.reserve(ranked.size());
  for (const Ranked& entry : ranked) top.push_back({Choose(entry.token), entry.score});
  return top;
}

Located NodeDistribution::Locate(double u) const {
  Located found = sampler_.Locate(u);
  found.candidate = Choose(found.candidate.token);
  return found;
}

std::unique_ptr<Distribution> NodeDistribution::Reshape(
    const std::function<void(std::span<float>)>& edit) const {
  std::vector<float> logprobs(sampler_.logits().size());
  for (Token t = 0; t < std::ssize(logprobs); ++t) {
    logprobs[t] = static_cast<float>(sampler_.Logprob(t));
  }
  edit(logprobs);
  if (CountAbove(logprobs, kRemoved) == 0) logprobs[Best().token] = 0;
  return std::make_unique<Reshaped>(context_, std::move(logprobs));
}

std::vector<std::span<const float>> NodeDistribution::Hidden() const {
  Assert(context_.config.strategy.needs_hidden, "a strategy that reads them sets needs_hidden");
  std::vector<std::span<const float>> hidden(context_.node.depth);
  for (const Node* node = &context_.node; node != nullptr; node = node->parent) {
    hidden[node->depth - 1] = context_.runner.Hidden(node->slot);
  }
  return hidden;
}

Candidate DeadEnd::Choose(Token token) const {
  if (token == kNoToken) return Best();
  Candidate forbidden = NodeDistribution::Choose(token);
  forbidden.logprob = -INFINITY;
  return forbidden;
}

std::vector<Candidate> DeadEnd::Top(size_t k) const {
  if (k == 0) return {};
  return {Best()};
}

std::vector<Scored> DeadEnd::GumbelTop(const Noise& noise, size_t k) const {
  if (k == 0) return {};
  return {{Best(), noise.Gumbel()}};
}

}  // namespace decodelab
