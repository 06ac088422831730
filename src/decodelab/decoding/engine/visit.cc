#include "decodelab/decoding/engine/visit.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include "decodelab/decoding/engine/node_distribution.h"
#include "decodelab/decoding/engine/row_shaper.h"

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

// Here and in Compare, a null distribution is one that allows no token.
Divergence::Top LikeliestOf(const Softmax* distribution) {
  Divergence::Top top;
  top.fill({kNoToken, 0});
  if (distribution == nullptr) return top;
  const std::vector<Ranked> ranked = distribution->Top(top.size());
  for (size_t i = 0; i < ranked.size(); ++i) {
    top[i] = {ranked[i].token, static_cast<float>(distribution->Logprob(ranked[i].token))};
  }
  return top;
}

// Ids from `size` on are padding that only one of the two models has. They are left out.
Divergence Compare(const Softmax* p, const Softmax* q, size_t size) {
  Divergence divergence{INFINITY, 1, LikeliestOf(p), LikeliestOf(q)};
  if (p == nullptr || q == nullptr) return divergence;
  std::optional<Softmax> without_padding;
  if (size < p->logits().size()) {
    if (CountAbove(p->logits().first(size), kRemoved) == 0) return divergence;
    p = &without_padding.emplace(p->logits().first(size));
  }
  const RowDistances distances = MeasureDistances(p->normalized(), q->normalized());
  divergence.kl = distances.kl;
  divergence.total_variation = distances.total_variation;
  return divergence;
}

// Makes each set's distribution at one node, and keeps what the next set may share.
class NodeVisit {
 public:
  NodeVisit(const Node& node, ContextRows rows, const ModelRunner& runner, HistoryPool& histories)
      : node_(node), rows_(std::move(rows)), runner_(runner), histories_(histories) {}

  void Visit(const RunningSet& set, size_t index) {
    const GenerationConfig& config = set.config();
    const Prefix::State& state = set.waiting()[index].state();
    const History history = HistoryOf(set);
    const ShapedRow row = own_shaper_.Shape(MixOf(set, state), set, state, history);
    if (config.compared) CompareRow(row, set, state, history);
    Note(row, set, state);

    NodeContext context{&rows_.own(), row.transformed, &state.notes, config.record_rank,
                        config.power};
    if (config.compared) {
      context.compared = compared_;
      context.compared_logprob = -INFINITY;
    }
    if (config.strategy.needs_others) context.others = OthersOf(config);
    if (config.strategy.needs_hidden) {
      context.node = &node_;
      context.runner = &runner_;
    }
    if (row.sampler != nullptr) {
      set.visitor()(index, NodeDistribution(context, *row.sampler));
    } else {
      set.visitor()(index, DeadEnd(context));
    }
  }

  void End() {
    if (known_) histories_.Give(std::move(known_));
  }

 private:
  // The id of a mix and, if it has read a mask, the cell of that mask.
  using MixKey = std::pair<uint64_t, const GenerationConfig*>;

  // One name may stand for different contexts in two cells, if their prompts were truncated.
  const std::shared_ptr<const OtherRows>& OthersOf(const GenerationConfig& config) {
    std::shared_ptr<const OtherRows>& others = others_[config.others];
    if (!others) others = std::make_shared<const OtherRows>(rows_.ForPlugins(config.others));
    return others;
  }

  History HistoryOf(const RunningSet& set) {
    const GenerationConfig& config = set.config();
    if (!known_ && config.chain.reads_tokens()) {
      known_ = histories_.Take(node_, set.prompt_length());
    }
    History history{{}, set.prompt_length(), config.model_end_tokens, nullptr, set.pieces()};
    history.prompt = set.prompt();
    if (known_) {
      history.tokens = known_->index.tokens();
      history.index = &known_->index;
    }
    if (config.chain.needs_others()) history.others = OthersOf(config).get();
    return history;
  }

  const Softmax& MixOf(const RunningSet& set, const Prefix::State& state) {
    const GenerationConfig& config = set.config();
    if (config.mix.empty()) return rows_.own();
    // Like a truncation, the floor then chooses among the allowed tokens.
    const bool reads_mask =
        config.masks_first && config.mix.has_floor() && state.constraint && !state.finish;
    const MixKey key{config.mix.id(), reads_mask ? &config : nullptr};
    if (!mixed_ || mix_key_ != key) {
      scores_.values.resize(rows_.vocabulary(0));
      if (reads_mask) {
        const TokenMask allowed = set.AllowedAfter(state);
        config.mix.Apply(rows_, scores_.values, &allowed);
      } else {
        config.mix.Apply(rows_, scores_.values);
      }
      mixed_.emplace(scores_.values);
      mix_key_ = key;
    }
    return *mixed_;
  }

  // A penalty in the other context reads that context's prompt. `tokens` holds the result's.
  [[nodiscard]] static History AfterPrompt(const PromptNodes& prompt, History history,
                                           std::vector<Token>& tokens) {
    tokens = prompt.back()->node->Tokens();
    if (std::ranges::equal(tokens, history.tokens.first(history.prompt_length))) return history;
    const std::span<const Token> generated = history.tokens.subspan(history.prompt_length);
    tokens.insert(tokens.end(), generated.begin(), generated.end());
    history.tokens = tokens;
    history.prompt_length = prompt.size();
    history.index = nullptr;
    return history;
  }

  // Sets `compared_` and `compared_record_`.
  void CompareRow(const ShapedRow& row, const RunningSet& set, const Prefix::State& state,
                  History history) {
    const GenerationConfig& config = set.config();
    if (std::exchange(compared_for_, &config) == &config) return;
    const size_t context = config.compared.value();
    std::vector<Token> tokens;
    if (config.chain.reads_tokens()) {
      history = AfterPrompt(set.tree().prompt(context), history, tokens);
    } else {
      history.prompt_length = set.tree().prompt(context).size();
      history.tokens = {};
    }
    const size_t size = rows_.vocabulary(0);
    compared_ = other_shaper_.Shape(rows_.Of(context, size), set, state, history).sampler;

    const auto record = std::make_shared<PositionRecord>(*PlainRecord());
    record->divergence = std::make_shared<const Divergence>(
        Compare(row.sampler, compared_, std::min(size, rows_.vocabulary(context))));
    compared_record_ = record;
  }

  const std::shared_ptr<const PositionRecord>& PlainRecord() {
    if (!record_) record_ = RecordPosition(rows_.own(), runner_.Extras(node_.slot));
    return record_;
  }

  // Leaves with the prefix what its children will need.
  void Note(const ShapedRow& row, const RunningSet& set, const Prefix::State& state) {
    const GenerationConfig& config = set.config();
    if (!config.records_positions() && !row.log_kept && !set.has_log_target()) return;
    std::shared_ptr<const PositionRecord> record;
    if (config.records_positions()) record = config.compared ? compared_record_ : PlainRecord();
    std::call_once(state.noted, [&] {
      state.notes.record = record;
      state.notes.log_kept = row.log_kept.value_or(0);
      if (config.strategy.own_distribution && set.has_log_target()) {
        state.notes.offered = std::make_shared<OfferedTargets>();
      }
    });
  }

  const Node& node_;
  ContextRows rows_;
  const ModelRunner& runner_;
  HistoryPool& histories_;
  std::unique_ptr<HistoryPool::Entry> known_;
  std::map<ContextsByName, std::shared_ptr<const OtherRows>> others_;
  std::shared_ptr<const PositionRecord> record_;

  ScratchRow scores_;
  std::optional<Softmax> mixed_;
  MixKey mix_key_;
  RowShaper own_shaper_;

  RowShaper other_shaper_;
  const GenerationConfig* compared_for_ = nullptr;
  const Softmax* compared_ = nullptr;
  std::shared_ptr<const PositionRecord> compared_record_;
};

}  // namespace

void VisitNode(const Node& node, ContextRows rows, std::span<const WaitingPrefix> prefixes,
               const ModelRunner& runner, HistoryPool& histories) {
  NodeVisit visit(node, std::move(rows), runner, histories);
  for (const auto& [set, index] : prefixes) visit.Visit(*set, index);
  visit.End();
}

}  // namespace decodelab
