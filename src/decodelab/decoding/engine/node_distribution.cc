#include "decodelab/decoding/engine/node_distribution.h"

#include <cmath>

#include "decodelab/base/errors.h"
#include "decodelab/model/backends/cpu/kernels/logit_math.h"

namespace decodelab {
namespace {

template <class T>
const T* Own(const std::shared_ptr<const T>& value, NodeDistribution::Owned& owned) {
  owned.push_back(value);
  return value.get();
}

}  // namespace

Candidate NodeDistribution::Choose(Token token) const {
  const std::span<const float> logits = context_.model->logits();
  Assert(token >= 0 && std::cmp_less(token, logits.size()), "a token is in the vocabulary");
  size_t rank = 0;
  if (context_.record_rank) {
    // Ties go to the lowest id, so an earlier token is ahead even with an equal logit.
    const float just_below = std::nextafter(logits[token], kRemoved);
    const size_t earlier_ahead = CountAbove(logits.first(token), just_below);
    const size_t later_ahead = CountAbove(logits.subspan(token), logits[token]);
    rank = 1 + earlier_ahead + later_ahead;
  }
  if (context_.notes->offered) {
    context_.notes->offered->Add(token, context_.power * context_.transformed->Logprob(token));
  }
  return {
      token, static_cast<int32_t>(rank), context_.model->Logprob(token), sampler_.Logprob(token),
      context_.compared != nullptr ? context_.compared->Logprob(token) : context_.compared_logprob};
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

std::vector<float> NodeDistribution::Logprobs() const {
  std::vector<float> logprobs(vocabulary());
  for (Token t = 0; t < std::ssize(logprobs); ++t) {
    logprobs[t] = static_cast<float>(sampler_.Logprob(t));
  }
  return logprobs;
}

std::unique_ptr<Distribution> NodeDistribution::Reshape(
    const std::function<void(std::span<float>)>& edit) const {
  std::vector<float> logprobs = Logprobs();
  edit(logprobs);
  if (CountAbove(logprobs, kRemoved) == 0) logprobs[Best().token] = 0;
  Owned owned = owned_;
  const Softmax* sampler = Own(Softmax::Owning(std::move(logprobs)), owned);
  return std::make_unique<NodeDistribution>(context_, *sampler, std::move(owned));
}

NodeContext NodeDistribution::CopyContext(Owned& owned) const {
  return {
      .model = Own(context_.model->Shared(), owned),
      .transformed = Own(context_.transformed->Shared(), owned),
      .notes = Own(std::make_shared<const VisitNotes>(*context_.notes), owned),
      .record_rank = context_.record_rank,
      .power = context_.power,
      .compared = context_.compared != nullptr ? Own(context_.compared->Shared(), owned) : nullptr,
      .compared_logprob = context_.compared_logprob,
      .others = context_.others};
}

std::unique_ptr<Distribution> NodeDistribution::Copy() const {
  Owned owned;
  const NodeContext context = CopyContext(owned);
  const Softmax* sampler = Own(sampler_.Shared(), owned);
  return std::make_unique<NodeDistribution>(context, *sampler, std::move(owned));
}

std::vector<std::span<const float>> NodeDistribution::Hidden() const {
  Assert(context_.node != nullptr,
         "a strategy that reads hidden vectors sets needs_hidden, and does not use a Copy");
  std::vector<std::span<const float>> hidden(context_.node->depth);
  for (const Node* node = context_.node; node != nullptr; node = node->parent) {
    hidden[node->depth - 1] = context_.runner->Hidden(node->slot);
  }
  return hidden;
}

const OtherRows& NodeDistribution::Others() const {
  if (!context_.others) Refuse("a strategy that reads the others' rows must set needs_others");
  return *context_.others;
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

std::vector<float> DeadEnd::Logprobs() const {
  std::vector<float> logprobs(vocabulary(), kRemoved);
  return logprobs;
}

std::unique_ptr<Distribution> DeadEnd::Copy() const {
  Owned owned;
  const NodeContext context = CopyContext(owned);
  return std::make_unique<DeadEnd>(context, std::move(owned));
}

}  // namespace decodelab
