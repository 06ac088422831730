#include "decodelab/engine/visit.h"

#include <cmath>

#include "decodelab/base/errors.h"
#include "decodelab/engine/softmax.h"
#include "decodelab/kernels/logit_math.h"

namespace decodelab {
namespace {

// What all the distributions at one node have in common, as one set sees it.
struct NodeContext {
  const Node& node;
  const ModelRunner& runner;
  const Softmax& model;
  const GenerationConfig& config;
};

class NodeDistribution : public Distribution {
 public:
  NodeDistribution(const NodeContext& context, const Softmax& sampler)
      : context_(context), sampler_(sampler) {}

  [[nodiscard]] Candidate Choose(Token token) const override {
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
    return {token, static_cast<int32_t>(rank), context_.model.Logprob(token),
            sampler_.Logprob(token)};
  }
  [[nodiscard]] Candidate Best() const override { return Choose(sampler_.Top(1)[0].token); }

  [[nodiscard]] std::vector<Candidate> Top(size_t k) const override {
    std::vector<Candidate> top;
    const std::vector<Ranked> ranked = sampler_.Top(k);
    top.reserve(ranked.size());
    for (const Ranked& entry : ranked) top.push_back(Choose(entry.token));
    return top;
  }
  [[nodiscard]] std::vector<Scored> GumbelTop(const Noise& noise, size_t k) const override {
    std::vector<Scored> top;
    for (const Ranked& entry : sampler_.GumbelTop(noise, k)) {
      top.push_back({Choose(entry.token), entry.score});
    }
    return top;
  }
  [[nodiscard]] Located Locate(double u) const override {
    Located found = sampler_.Locate(u);
    found.candidate = Choose(found.candidate.token);
    return found;
  }
  [[nodiscard]] double Entropy() const override { return sampler_.Entropy(); }
  [[nodiscard]] std::unique_ptr<Distribution> Reshape(
      const std::function<void(std::span<float>)>& edit) const override;

  [[nodiscard]] std::vector<std::span<const float>> Hidden() const override {
    Assert(context_.config.strategy.needs_hidden, "a strategy that reads them sets needs_hidden");
    std::vector<std::span<const float>> hidden(context_.node.depth);
    for (const Node* node = &context_.node; node != nullptr; node = node->parent) {
      hidden[node->depth - 1] = context_.runner.Hidden(node->slot);
    }
    return hidden;
  }

 private:
  NodeContext context_;
  const Softmax& sampler_;
};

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

std::shared_ptr<const PositionRecord> RecordPosition(const Softmax& model,
                                                     std::span<const float> extras) {
  const auto record = std::make_shared<PositionRecord>();
  record->entropy = model.Entropy();
  for (const Ranked& entry : model.Top(PositionRecord::kMostTop)) {
    record->top_tokens[record->top_count] = entry.token;
    record->top_logprobs[record->top_count] = model.Logprob(entry.token);
    ++record->top_count;
  }
  record->extras.assign(extras.begin(), extras.end());
  return record;
}

bool TransformsAlike(const RunningSet& a, const RunningSet& b) {
  return a.config().chain.id() == b.config().chain.id() && a.prompt_length() == b.prompt_length();
}

}  // namespace

void VisitNode(const Node& node, std::span<const float> logits,
               std::span<const WaitingPrefix> prefixes, const ModelRunner& runner,
               const ModelInfo& model) {
  // A thread reuses one buffer from node to node. It is taken out while in use, because a strategy
  // or a transform may run another model, and so come back to this function on the same thread.
  thread_local std::vector<float> spare_buffer;
  std::vector<float> edited = std::exchange(spare_buffer, {});

  const Softmax untouched(logits);
  std::optional<Softmax> transformed;
  const RunningSet* transformed_for = nullptr;
  std::shared_ptr<const PositionRecord> record;
  for (const auto& [set, index] : prefixes) {
    const GenerationConfig& config = set->config();
    const Softmax* sampler = &untouched;
    if (!config.chain.empty()) {
      if (transformed_for == nullptr || !TransformsAlike(*transformed_for, *set)) {
        edited.assign(logits.begin(), logits.end());
        config.chain.Apply(edited, {node.Tokens(), set->prompt_length(), model.end_tokens});
        transformed.emplace(edited);
        transformed_for = set;
      }
      sampler = &*transformed;
    }
    if (config.records_positions()) {
      if (!record) record = RecordPosition(untouched, runner.Extras(node.slot));
      const Prefix::State& state = set->waiting()[index].state();
      std::call_once(state.recorded, [&] { state.record = record; });
    }
    set->visitor()(index, NodeDistribution({node, runner, untouched, config}, *sampler));
  }
  spare_buffer = std::move(edited);
}

}  // namespace decodelab
