// What is behind a Prefix.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "decodelab/api/constraint.h"
#include "decodelab/api/strategy.h"
#include "decodelab/decoding/engine/tree.h"

namespace decodelab {

// How a cell's distribution at one position differs from that of its `compare_with`.
struct Divergence {
  static constexpr size_t kMostTop = 3;
  // The likeliest tokens with their log-probabilities. If there are fewer, kNoToken follows.
  using Top = std::array<std::pair<Token, float>, kMostTop>;

  double kl = 0;
  double total_variation = 0;
  Top own_top{};
  Top other_top{};
};

// What `record` and `compare_with` keep about the position that predicts a token. A large set holds
// one for each of its tokens, so the likeliest tokens are stored in place.
struct PositionRecord {
  static constexpr size_t kMostTop = 5;

  double entropy = 0;
  std::array<double, kMostTop> top_logprobs{};
  std::array<Token, kMostTop> top_tokens{};
  uint32_t top_count = 0;
  std::vector<float> extras;
  std::shared_ptr<const Divergence> divergence;

  [[nodiscard]] TopLogprobs Top() const;
};

// One generated token, with a pointer back. Unlike a node it belongs to one set, as its
// log-probabilities depend on the cell, and it holds no cache.
struct Link {
  Link(std::shared_ptr<const Link> previous, const Candidate& candidate,
       std::shared_ptr<const PositionRecord> record, double log_kept)
      : previous(std::move(previous)),
        candidate(candidate),
        record(std::move(record)),
        log_kept(log_kept) {}
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link();

  std::shared_ptr<const Link> previous;
  Candidate candidate;
  std::shared_ptr<const PositionRecord> record;
  double log_kept;  // Distribution::LogKept of the step that offered the token.
};

// For each token offered at one prefix, what it adds to log_target. A strategy that reshapes its
// distribution needs this, since its candidates hold the reshaped log-probabilities.
class OfferedTargets {
 public:
  void Add(Token token, double log_target);
  [[nodiscard]] std::optional<double> Find(Token token) const;

 private:
  mutable std::mutex mutex_;
  std::map<Token, double> log_targets_;
};

// What the first visit of a prefix leaves for its children.
struct VisitNotes {
  std::shared_ptr<const PositionRecord> record;
  double log_kept = 0;
  std::shared_ptr<OfferedTargets> offered;

  // What `next` adds to log_target.
  [[nodiscard]] double LogTarget(const Candidate& next) const;
};

struct Prefix::State {
  std::shared_ptr<const Link> last;
  size_t length = 0;
  double logprob = 0;
  double log_target = 0;  // Of its tokens, even if it failed.
  uint64_t id = 0;
  std::optional<Finish> finish;
  // Whether there is a thinking_budget, and the thought has not ended within it.
  bool is_budgeted = false;
  ConstraintState::Pointer constraint;  // Null if there is none, or if the prefix is finished.

  // It is an ancestor's node until the prefix has been visited, and then its own. A finished prefix
  // has none, so that its cache is evicted first.
  mutable NodeRef node;
  // Several threads may visit one prefix.
  mutable VisitNotes notes;
  mutable std::once_flag noted;

  [[nodiscard]] std::vector<Token> LastTokens(size_t count) const;
};

}  // namespace decodelab
