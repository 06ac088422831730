// The Distributions that a strategy is given.
#pragma once

#include "decodelab/decoding/engine/prefix.h"
#include "decodelab/decoding/transforms/softmax.h"

namespace decodelab {

// What all the distributions at one node have in common, as one set sees it.
struct NodeContext {
  const Softmax* model;
  const Softmax* transformed;  // Before any mask or power. Under mask_first, it has only the mix.
  const VisitNotes* notes;
  bool record_rank;
  double power;
  // That of compare_with. If there is none, or if it allows no token, every token has the
  // log-probability below.
  const Softmax* compared = nullptr;
  double compared_logprob = 0;
  std::shared_ptr<const OtherRows> others{};  // Set only if the strategy needs them.
  // Set only if the strategy needs hidden vectors. Always null in a copy.
  const Node* node = nullptr;
  const ModelRunner* runner = nullptr;
};

class NodeDistribution : public Distribution {
 public:
  // The buffers that a copy owns. During a visit, the visit owns them.
  using Owned = std::vector<std::shared_ptr<const void>>;
  NodeDistribution(const NodeContext& context, const Softmax& sampler, Owned owned = {})
      : context_(context), sampler_(sampler), owned_(std::move(owned)) {}

  [[nodiscard]] Candidate Choose(Token token) const override;
  [[nodiscard]] Candidate Best() const override { return Choose(sampler_.Top(1)[0].token); }
  [[nodiscard]] std::vector<Candidate> Top(size_t k) const override;
  [[nodiscard]] std::vector<Scored> GumbelTop(const Noise& noise, size_t k) const override;
  [[nodiscard]] Located Locate(double u) const override;
  [[nodiscard]] double Entropy() const override { return sampler_.Entropy(); }
  [[nodiscard]] std::unique_ptr<Distribution> Reshape(
      const std::function<void(std::span<float>)>& edit) const override;
  [[nodiscard]] std::vector<std::span<const float>> Hidden() const override;
  [[nodiscard]] const OtherRows& Others() const override;
  [[nodiscard]] double LogKept() const override { return context_.notes->log_kept; }
  [[nodiscard]] size_t vocabulary() const override { return sampler_.logits().size(); }
  [[nodiscard]] std::vector<float> Logprobs() const override;
  [[nodiscard]] std::unique_ptr<Distribution> Copy() const override;

 protected:
  [[nodiscard]] const NodeContext& context() const { return context_; }
  [[nodiscard]] const Owned& owned() const { return owned_; }
  // Copies the context so that it outlives the visit, and adds its buffers to `owned`.
  [[nodiscard]] NodeContext CopyContext(Owned& owned) const;

 private:
  NodeContext context_;
  const Softmax& sampler_;
  Owned owned_;
};

// Where a constraint allows no token, the sequence is sure to fail. That is offered as one
// candidate like any other, so that no strategy needs a case for it.
class DeadEnd : public NodeDistribution {
 public:
  explicit DeadEnd(const NodeContext& context, Owned owned = {})
      : NodeDistribution(context, *context.transformed, std::move(owned)) {}

  [[nodiscard]] Candidate Choose(Token token) const override;
  [[nodiscard]] Candidate Best() const override { return {.token = kNoToken}; }
  [[nodiscard]] std::vector<Candidate> Top(size_t k) const override;
  [[nodiscard]] std::vector<Scored> GumbelTop(const Noise& noise, size_t k) const override;
  [[nodiscard]] Located Locate(double /*u*/) const override { return {Best()}; }
  [[nodiscard]] double Entropy() const override { return 0; }
  [[nodiscard]] std::unique_ptr<Distribution> Reshape(
      const std::function<void(std::span<float>)>& /*edit*/) const override {
    return std::make_unique<DeadEnd>(context(), owned());
  }
  [[nodiscard]] std::vector<float> Logprobs() const override;
  [[nodiscard]] std::unique_ptr<Distribution> Copy() const override;
};

}  // namespace decodelab
