#include "decodelab/engine/visit.h"

#include <cmath>

#include "decodelab/base/errors.h"
#include "decodelab/engine/softmax.h"
#include "decodelab/kernels/logit_math.h"

namespace decodelab {
namespace {

constexpr size_t kTopRecorded = 5;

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
      rank = 1 + CountAbove(logits.first(token), std::nextafter(logits[token], kRemoved)) +
             CountAbove(logits.subspan(token), logits[token]);
    }
    return {token, static_cast<int32_t>(rank), context_.model.Logprob(token),
            sampler_.Logprob(token)};
  }
  [[nodiscard]] Candidate Best() const override { return Choose(sampler_.Top(1)[0].token); }

  [[nodiscard]] std::vector<Candidate> Top(size_t k) const override {
    std::vector<Candidate> top;
    for (const Ranked& entry : sampler_.Top(k)) top.push_back(Choose(entry.token));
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
    for (const Node* node = &context_.node; node->depth > 0; node = node->parent) {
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

std::shared_ptr<const Notes> TakeNotes(const Softmax& model, std::span<const float> extras) {
  Notes notes{model.Entropy(), {}, {extras.begin(), extras.end()}};
  for (const Ranked& entry : model.Top(kTopRecorded)) {
    notes.top.emplace_back(entry.token, model.Logprob(entry.token));
  }
  return std::make_shared<const Notes>(std::move(notes));
}

}  // namespace

void VisitNode(const Node& node, std::span<const float> logits, std::span<const Waiter> waiters,
               const ModelRunner& runner, const ModelInfo& model) {
  const Softmax untouched(logits);
  thread_local std::vector<float> edited;
  std::optional<Softmax> transformed;
  const RunningSet* transformed_for = nullptr;
  std::shared_ptr<const Notes> notes;

  for (const auto& [set, index] : waiters) {
    const GenerationConfig& config = set->config();
    if (!config.chain.empty() &&
        (transformed_for == nullptr || transformed_for->config().chain.id() != config.chain.id() ||
         transformed_for->prompt_length() != set->prompt_length())) {
      edited.assign(logits.begin(), logits.end());
      config.chain.Apply(edited, {node.Tokens(), set->prompt_length(), model.end_tokens});
      transformed.emplace(edited);
      transformed_for = set;
    }
    if (config.takes_notes()) {
      if (!notes) notes = TakeNotes(untouched, runner.Extras(node.slot));
      const Prefix::State& state = set->waiting()[index].state();
      std::call_once(state.noted, [&] { state.notes = notes; });
    }
    const Softmax& sampler = transformed && !config.chain.empty() ? *transformed : untouched;
    set->visitor()(index, NodeDistribution({node, runner, untouched, config}, sampler));
  }
}

}  // namespace decodelab
