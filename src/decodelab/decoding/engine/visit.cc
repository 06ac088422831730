#include "decodelab/decoding/engine/visit.h"

#include <cmath>

#include "decodelab/decoding/engine/node_distribution.h"
#include "decodelab/model/backends/cpu/kernels/logit_math.h"

namespace decodelab {
namespace {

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
  return a.config().chain.id() == b.config().chain.id() && a.prompt_length() == b.prompt_length() &&
         a.config().model_end_tokens == b.config().model_end_tokens;
}

// Neighbours at one node have the same text, so within a cell they have the same mask.
bool TargetsAlike(const RunningSet& a, const RunningSet& b) {
  return &a.config() == &b.config() && a.prompt_length() == b.prompt_length() &&
         a.constraint().start == b.constraint().start;
}

// The distribution of one step under a constraint or a power. It points into a buffer.
struct TargetStep {
  std::optional<Softmax> sampler{};  // Empty if no token is left.
  double log_kept = -INFINITY;
};

// Masks the transformed distribution, raises it to the power and renormalises it.
TargetStep MaskLast(const Softmax& transformed, const RunningSet& set, const Prefix::State& prefix,
                    std::vector<float>& buffer) {
  const double power = set.config().power;
  buffer.assign(transformed.logits().begin(), transformed.logits().end());
  if (prefix.constraint) RemoveUnless(buffer, set.AllowedAfter(prefix).words());
  const std::vector<Ranked> best = Likeliest(buffer, 1);
  if (best.empty()) return {};
  const Token token = best[0].token;
  if (power != 1) Sharpen(buffer, buffer[token], static_cast<float>(power));
  Softmax sampler(buffer);
  // Every allowed token's mass is renormalised by the same factor, so one token shows it.
  const double log_kept = power * transformed.Logprob(token) - sampler.Logprob(token);
  return {std::move(sampler), std::min(0.0, log_kept)};
}

// Truncation then chooses among the allowed tokens. It may keep some that the target lacks and drop
// some that the target has, so no share of the target's mass describes the step.
TargetStep MaskFirst(std::span<const float> logits, const History& history, const RunningSet& set,
                     const Prefix::State& prefix, std::vector<float>& buffer) {
  const GenerationConfig& config = set.config();
  buffer.assign(logits.begin(), logits.end());
  if (!config.chain.ApplyMasked(buffer, history, set.AllowedAfter(prefix))) return {};
  if (config.power != 1) {
    Sharpen(buffer, std::ranges::max(buffer), static_cast<float>(config.power));
  }
  return {Softmax(buffer), NAN};
}

}  // namespace

void VisitNode(const Node& node, std::span<const float> logits,
               std::span<const WaitingPrefix> prefixes, const ModelRunner& runner,
               HistoryPool& histories) {
  // A thread reuses its buffers from node to node. They are taken out while in use, because a
  // strategy or a transform may run another model, and so come back here on the same thread.
  thread_local std::array<std::vector<float>, 2> spare_buffers;
  std::array<std::vector<float>, 2> buffers = std::exchange(spare_buffers, {});
  std::vector<float>& edited = buffers[0];
  std::vector<float>& masked = buffers[1];

  const Softmax untouched(logits);
  std::optional<Softmax> after_chain;
  const RunningSet* transformed_for = nullptr;
  std::unique_ptr<HistoryPool::Entry> known;
  TargetStep step;
  const RunningSet* step_for = nullptr;
  std::shared_ptr<const PositionRecord> record;
  for (const auto& [set, index] : prefixes) {
    const GenerationConfig& config = set->config();
    const Prefix::State& state = set->waiting()[index].state();
    const bool masks_first = config.masks_first && state.constraint;
    const bool transforms = !config.chain.empty() && !masks_first;
    if (!known && config.chain.reads_tokens()) known = histories.Take(node, set->prompt_length());
    History history{{}, set->prompt_length(), config.model_end_tokens, nullptr, set->pieces()};
    if (known) {
      history.tokens = known->index.tokens();
      history.index = &known->index;
    }
    if (transforms && (transformed_for == nullptr || !TransformsAlike(*transformed_for, *set))) {
      edited.assign(logits.begin(), logits.end());
      config.chain.Apply(edited, history);
      after_chain.emplace(edited);
      transformed_for = set;
    }
    const Softmax& transformed = transforms ? *after_chain : untouched;

    const bool reweighs = !state.finish && (state.constraint || config.power != 1);
    if (reweighs && (step_for == nullptr || !TargetsAlike(*step_for, *set))) {
      step = masks_first ? MaskFirst(logits, history, *set, state, masked)
                         : MaskLast(transformed, *set, state, masked);
      step_for = set;
    }
    if (config.records_positions() && !record) {
      record = RecordPosition(untouched, runner.Extras(node.slot));
    }
    if (config.records_positions() || reweighs || set->has_log_target()) {
      std::call_once(state.noted, [&] {
        if (config.records_positions()) state.notes.record = record;
        if (reweighs) state.notes.log_kept = step.log_kept;
        if (config.strategy.own_distribution && set->has_log_target()) {
          state.notes.offered = std::make_shared<OfferedTargets>();
        }
      });
    }

    NodeContext context{&untouched, &transformed, &state.notes, config.record_rank, config.power};
    if (config.strategy.needs_hidden) {
      context.node = &node;
      context.runner = &runner;
    }
    if (!reweighs) {
      set->visitor()(index, NodeDistribution(context, transformed));
    } else if (step.sampler) {
      set->visitor()(index, NodeDistribution(context, *step.sampler));
    } else {
      set->visitor()(index, DeadEnd(context));
    }
  }
  if (known) histories.Give(std::move(known));
  spare_buffers = std::move(buffers);
}

}  // namespace decodelab
