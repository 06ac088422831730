// A set in the making: its strategy's coroutine, and the Search that the strategy talks to.
#pragma once

#include <algorithm>
#include <map>
#include <optional>

#include "decodelab/decoding/engine/prefix.h"
#include "decodelab/decoding/engine/row_forecast.h"
#include "decodelab/decoding/engine/work.h"

namespace decodelab {

class RunningSet : public Search {
 public:
  // `pieces` holds the bytes of each token. Memory is planned for sequences of `expected_length`.
  RunningSet(SetRequest request, Tree& tree, size_t expected_length,
             std::span<const std::string> pieces);

  // Runs the strategy until it waits for the model or returns. It throws what the strategy throws.
  void Resume();
  // Lets the first `count` of the prefixes that it waits for into the next step.
  void Grant(size_t count) { waiting_->granted = count; }
  // Finds or makes the nodes of the granted prefixes.
  void Resolve();
  // Once waiting()[index] has been visited: if the strategy has said which prefix it will want
  // next, gives that its slots, and appends the new ones. Other prefixes may be visited meanwhile.
  void AllocateSuccessor(size_t index, std::vector<ContextSlot>& slots) const;
  // Notes that the granted prefixes are being visited, and returns the effort of that.
  double RecordStep();
  // Gives its request back, to be started again or given up. The set cannot go on after that.
  SetRequest TakeRequest() { return std::move(request_); }

  [[nodiscard]] bool done() const { return waiting_ == nullptr; }
  [[nodiscard]] const Prefixes& waiting() const { return *waiting_->prefixes; }
  [[nodiscard]] std::span<const Prefix> granted() const {
    return std::span(waiting()).first(waiting_->granted);
  }
  [[nodiscard]] bool is_divisible() const { return waiting_->is_divisible; }
  [[nodiscard]] const Visitor& visitor() const { return *waiting_->visitor; }
  // Its sequences all start from one prefix, so at first it is taken to have as many as it may.
  [[nodiscard]] size_t live_sequences() const {
    return steps_ < RowForecast::kSettlingSteps ? config().most_live() : waiting().size();
  }
  // That of its cell, or more once a trace has forked in several places.
  [[nodiscard]] size_t width() const { return std::max(config().width, unrolled_); }
  [[nodiscard]] size_t unstarted_sequences() const {
    return config().strategy.unrolls ? config().width - std::min(config().width, unrolled_) : 0;
  }

  [[nodiscard]] const GenerationConfig& config() const { return *request_.config; }
  [[nodiscard]] size_t prompt_length() const { return request_.prompt_length; }
  [[nodiscard]] bool keeps_sequences() const {
    return request_.keeper && config().strategy.returns_unrolled;
  }
  // What it holds beside its nodes: by the end of the next step, and as it is expected to end.
  [[nodiscard]] int64_t bytes() const { return bytes_; }
  [[nodiscard]] int64_t planned_bytes() const { return std::max(bytes_, expected_bytes_); }
  // Its tokens so far, but no more than MostEffort.
  [[nodiscard]] double Effort() const;
  [[nodiscard]] int64_t generated_tokens() const { return generated_tokens_; }  // Once it is done.

  [[nodiscard]] std::span<const std::string> pieces() const { return pieces_; }
  [[nodiscard]] const Tree& tree() const { return tree_; }
  [[nodiscard]] const SetConstraint& constraint() const { return request_.constraint; }
  // Whether its samples have a log_target.
  [[nodiscard]] bool has_log_target() const { return config().record_kept; }
  // The tokens that the constraint allows after this prefix, which must be constrained.
  [[nodiscard]] TokenMask AllowedAfter(const Prefix::State& state) const;

  // The token that the thinking_budget writes after this prefix, if any.
  [[nodiscard]] std::optional<Token> ForcedAfter(const Prefix::State& state) const {
    if (!state.is_budgeted) return std::nullopt;
    return config().thinking_budget.value().ForcedAfter(state.length);
  }

  [[nodiscard]] const Settings& settings() const override { return config().settings; }
  [[nodiscard]] Noise noise(std::string_view purpose) const override;
  [[nodiscard]] PromptInfo prompt() const override { return request_.prompt; }
  [[nodiscard]] std::span<const std::vector<Token>> choices() const override {
    return request_.choices;
  }
  [[nodiscard]] std::span<const Token> reference() const override { return request_.reference; }
  [[nodiscard]] std::span<const Token> end_tokens() const override { return config().end_tokens; }
  [[nodiscard]] Prefix root() const override { return root_; }
  [[nodiscard]] Prefix Extend(const Prefix& prefix, const Candidate& next) const override;
  [[nodiscard]] std::string Text(const Prefix& prefix) const override;
  [[nodiscard]] std::string_view Piece(Token token) const override;
  [[nodiscard]] bool Completes(const Prefix& prefix, std::string_view text) const override {
    return Completes(prefix.state(), text);
  }
  [[nodiscard]] std::optional<std::string> Answer(const Prefix& prefix) const override;
  void ReportRows(size_t rows) override { reported_rows_ = rows; }
  void ReportOutcome(const SearchOutcome& outcome) override;

 private:
  void Submit(Request& request) override;
  void SaveSequence(size_t index, const Prefix& sequence, size_t rows) override;
  bool RestoreSequence(size_t index, const Prefix& start) override;
  void ChargeForLength();
  [[nodiscard]] std::string Bytes(std::span<const Token> tokens) const;
  // The bytes of the last tokens: at least `bytes` of them, if there are that many.
  [[nodiscard]] std::string Tail(const Prefix::State& state, size_t bytes) const;
  [[nodiscard]] bool Completes(const Prefix::State& state, std::string_view text) const;
  // The length at which a sequence with this start ends, at the latest.
  [[nodiscard]] size_t LimitOf(const Prefix::State& state) const;
  [[nodiscard]] bool PromptEndsThought() const;
  [[nodiscard]] bool EndsThoughtInTime(const Prefix::State& state) const;
  [[nodiscard]] std::optional<Finish> Ending(const Prefix::State& state) const;
  void RemoveRepeatedVisits();
  void Deliver(Prefixes sequences);

  SetRequest request_;
  Tree& tree_;
  NodeRef prompt_;
  size_t limit_;
  std::span<const std::string> pieces_;
  Prefix root_;

  size_t charged_length_;    // The length of sequences that `bytes_` covers.
  size_t charged_sets_ = 1;  // How many times its cell's width that covers.
  int64_t bytes_;
  int64_t expected_bytes_;

  Request* waiting_ = nullptr;
  size_t steps_ = 0;
  size_t unrolled_ = 0;  // How many sequences Unroll has come to.
  size_t visits_ = 0;
  std::vector<uint64_t> visited_;  // The id of each generated prefix, perhaps several times.
  size_t distinct_visited_ = 0;    // The size of `visited_` when its duplicates were last removed.
  std::optional<size_t> reported_rows_;
  SearchOutcome outcome_;
  std::map<size_t, Sample> restored_;  // By index in the set.
  size_t given_tokens_ = 0;  // Those that unrolled sequences began with, or were restored with.
  int64_t generated_tokens_ = 0;
  std::optional<Task<Prefixes>> task_;
};

}  // namespace decodelab
