// A set in the making: its strategy's coroutine, and the Search that the strategy talks to.
#pragma once

#include <optional>

#include "decodelab/decoding/engine/prefix.h"
#include "decodelab/decoding/engine/work.h"

namespace decodelab {

class RunningSet : public Search {
 public:
  // `pieces` holds the bytes of each token.
  RunningSet(SetRequest request, Tree& tree, NodeRef prompt, size_t max_live,
             std::span<const std::string> pieces);

  // Runs the strategy until it waits for the model or returns. It throws what the strategy throws.
  void Resume();
  // Finds or makes the nodes of the prefixes waited for.
  void Resolve();

  [[nodiscard]] bool done() const { return waiting_ == nullptr; }
  [[nodiscard]] const Prefixes& waiting() const { return *waiting_; }
  [[nodiscard]] const Visitor& visitor() const { return *visitor_; }
  [[nodiscard]] const GenerationConfig& config() const { return *request_.config; }
  [[nodiscard]] size_t prompt_length() const { return request_.prompt_length; }
  // The most sequences that it has room to keep alive.
  [[nodiscard]] size_t max_live() const override { return max_live_; }
  // The effort spent since the last call; over all calls it adds up to Effort(config).
  double TakeEffort();
  [[nodiscard]] int64_t generated_tokens() const { return generated_tokens_; }
  [[nodiscard]] std::span<const std::string> pieces() const { return pieces_; }
  [[nodiscard]] const SetConstraint& constraint() const { return request_.constraint; }
  // Whether its samples have a log_target.
  [[nodiscard]] bool has_log_target() const { return config().record_kept; }
  // The tokens that the constraint allows after this prefix, which must be constrained.
  [[nodiscard]] TokenMask AllowedAfter(const Prefix::State& state) const;

  [[nodiscard]] const Settings& settings() const override { return config().settings; }
  [[nodiscard]] Noise noise(std::string_view purpose) const override;
  [[nodiscard]] std::span<const Token> reference() const override { return request_.reference; }
  [[nodiscard]] std::span<const Token> end_tokens() const override { return config().end_tokens; }
  [[nodiscard]] Prefix root() const override { return root_; }
  [[nodiscard]] Prefix Extend(const Prefix& prefix, const Candidate& next) const override;
  [[nodiscard]] std::string Text(const Prefix& prefix) const override;
  [[nodiscard]] std::optional<std::string> Answer(const Prefix& prefix) const override;
  void ReportRows(size_t rows) override { reported_rows_ = rows; }
  void ReportOutcome(const SearchOutcome& outcome) override;

 private:
  void Request(const Prefixes& prefixes, const Visitor& visitor,
               std::coroutine_handle<> resume) override;
  [[nodiscard]] std::string Bytes(std::span<const Token> tokens) const;
  // The bytes of the last tokens: at least `bytes` of them, if there are that many.
  [[nodiscard]] std::string Tail(const Prefix::State& state, size_t bytes) const;
  [[nodiscard]] std::optional<Finish> Ending(const Prefix::State& state) const;
  [[nodiscard]] Sample ToSample(const Prefix& prefix) const;
  void RemoveRepeatedVisits();
  void Deliver(Prefixes sequences);

  SetRequest request_;
  Tree& tree_;
  NodeRef prompt_;
  size_t limit_;
  size_t max_live_;
  std::span<const std::string> pieces_;
  Prefix root_;

  const Prefixes* waiting_ = nullptr;
  const Visitor* visitor_ = nullptr;
  std::coroutine_handle<> resume_;
  size_t visits_ = 0;
  std::vector<uint64_t> visited_;  // The id of each generated prefix, perhaps several times.
  size_t distinct_visited_ = 0;    // The size of `visited_` when its duplicates were last removed.
  std::optional<size_t> reported_rows_;
  SearchOutcome outcome_;
  double effort_taken_ = 0;
  int64_t generated_tokens_ = 0;
  std::optional<Task<Prefixes>> task_;
};

}  // namespace decodelab
