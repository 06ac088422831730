// The Distributions that a strategy is given.
#pragma once

#include "decodelab/engine/generation_config.h"
#include "decodelab/engine/prefix.h"
#include "decodelab/engine/softmax.h"

namespace decodelab {

// What all the distributions at one node have in common, as one set sees it.
struct NodeContext {
  const Node& node;
  const ModelRunner& runner;
  const Softmax& model;
  const Softmax& transformed;  // Before any mask and power.
  const GenerationConfig& config;
  const VisitNotes& notes;
};

class NodeDistribution : public Distribution {
 public:
  NodeDistribution(const NodeContext& context, const Softmax& sampler)
      : context_(context), sampler_(sampler) {}

  [[nodiscard]] Candidate Choose(Token token) const override;
  [[nodiscard]] Candidate Best() const override { return Choose(sampler_.Top(1)[0].token); }
  [[nodiscard]] std::vector<Candidate> Top(size_t k) const override;
  [[nodiscard]] std::vector<Scored> GumbelTop(const Noise& noise, size_t k) const override;
  [[nodiscard]] Located Locate(double u) const override;
  [[nodiscard]] double Entropy() const override { return sampler_.Entropy(); }
  [[nodiscard]] std::unique_ptr<Distribution> Reshape(
      const std::function<void(std::span<float>)>& edit) const override;
  [[nodiscard]] std::vector<std::span<const float>> Hidden() const override;
  [[nodiscard]] double LogKept() const override { return context_.notes.log_kept; }

 protected:
  [[nodiscard]] const NodeContext& context() const { return context_; }

 private:
  NodeContext context_;
  const Softmax& sampler_;
};

// Where a constraint allows no token, the sequence is sure to fail. That is offered as one
// candidate like any other, so that no strategy needs a case for it.
class DeadEnd : public NodeDistribution {
 public:
  explicit DeadEnd(const NodeContext& context) : NodeDistribution(context, context.transformed) {}

  [[nodiscard]] Candidate Choose(Token token) const override;
  [[nodiscard]] Candidate Best() const override { return {.token = kNoToken}; }
  [[nodiscard]] std::vector<Candidate> Top(size_t k) const override;
  [[nodiscard]] std::vector<Scored> GumbelTop(const Noise& noise, size_t k) const override;
  [[nodiscard]] Located Locate(double /*u*/) const override { return {Best()}; }
  [[nodiscard]] double Entropy() const override { return 0; }
  [[nodiscard]] std::unique_ptr<Distribution> Reshape(
      const std::function<void(std::span<float>)>& /*edit*/) const override {
    return std::make_unique<DeadEnd>(context());
  }
};

}  // namespace decodelab
