// How a decoding strategy is written: a coroutine that grows prefixes and returns finished ones.
// Implemented in decoding/engine/.
#pragma once

#include <coroutine>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "decodelab/api/distribution.h"
#include "decodelab/api/options.h"
#include "decodelab/api/prompt.h"
#include "decodelab/api/settings.h"
#include "decodelab/api/task.h"

namespace decodelab {

// A continuation of the prompt. It is cheap to copy. The model's cache for it lasts while a copy
// does, unless memory is short; it is then computed again when it is needed.
class Prefix {
 public:
  struct State;

  Prefix() = default;
  explicit Prefix(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  [[nodiscard]] size_t length() const;   // Generated tokens.
  [[nodiscard]] double logprob() const;  // Their sum after the transforms.
  [[nodiscard]] bool finished() const;   // By end-of-text, a stop condition or the length limit.
  [[nodiscard]] uint64_t id() const;     // A hash of the tokens, to fork noise by.
  [[nodiscard]] std::vector<Token> tokens() const;
  [[nodiscard]] const State& state() const { return *state_; }

  [[nodiscard]] bool failed() const;  // Finished, with a text that a constraint does not allow.
  // `power` times the log-probability before any mask, or -infinity if it failed. Subtracting
  // logprob() gives the logarithm of the importance weight. It is NaN where Distribution::LogKept
  // is.
  [[nodiscard]] double log_target() const;

  // If a strategy sets these, they are saved with the sample.
  std::optional<double> gumbel;
  std::optional<double> log_weight;
  std::optional<size_t> fork_position;
  std::optional<size_t> opening_length;
  std::optional<size_t> choice_index;

 private:
  std::shared_ptr<const State> state_;
};

using Prefixes = std::vector<Prefix>;

// One of the best extensions of several prefixes.
struct Extension {
  size_t parent = 0;  // An index into those prefixes.
  Candidate candidate;
  double score = 0;
};

// How the search for a target ended. It is saved with the set.
struct SearchOutcome {
  bool out_of_rows = false;  // It gave up, so the set is not what was asked for.
  // Certain bounds on the target's total mass.
  std::optional<double> log_lower_bound{};
  std::optional<double> log_upper_bound{};
  // The tokens that it drew, kept or not. The engine counts them if the aim is kApproximate.
  std::optional<int64_t> drawn_tokens{};

  bool operator==(const SearchOutcome&) const = default;
};

// The making of one set: one cell, prompt and repeat. While it awaits, the engine batches its
// prefixes with those of other sets. Functions given to it may run at once on several threads, so
// each call should change only what belongs to its own index.
//
// Map and Best need all their prefixes in memory at once. A strategy that awaits only Unroll or
// VisitFirst can make a set that is larger than memory, and says so in its Strategy.
class Search {
 public:
  using Visitor = std::function<void(size_t index, const Distribution&)>;
  using Scorer = std::function<std::vector<Scored>(size_t index, const Distribution&)>;
  using Step = std::function<Candidate(size_t index, const Prefix&, const Distribution&)>;

  virtual ~Search() = default;

  [[nodiscard]] virtual const Settings& settings() const = 0;
  [[nodiscard]] size_t samples() const { return settings().Get(option::kSamples); }
  [[nodiscard]] size_t beam_width() const { return settings().Get(option::kBeamWidth); }
  // Fixed by the seed, the prompt, the repeat and `purpose`, and by no other setting.
  [[nodiscard]] virtual Noise noise(std::string_view purpose) const = 0;
  // It lasts as long as the search. Needs Strategy::reads_prompt.
  [[nodiscard]] virtual PromptInfo prompt() const = 0;
  // The tokens of each of the record's choices. Needs Strategy::needs_choices.
  [[nodiscard]] virtual std::span<const std::vector<Token>> choices() const = 0;
  // The tokens of the prompt's first reference. Needs Strategy::needs_reference.
  [[nodiscard]] virtual std::span<const Token> reference() const = 0;
  // The tokens that finish a prefix. A chat model has several; without stop_at_eos there are none.
  [[nodiscard]] virtual std::span<const Token> end_tokens() const = 0;

  [[nodiscard]] virtual Prefix root() const = 0;
  [[nodiscard]] virtual Prefix Extend(const Prefix& prefix, const Candidate& next) const = 0;
  [[nodiscard]] virtual std::string Text(const Prefix& prefix) const = 0;
  // The bytes that a token adds to a text. They may be part of a character.
  [[nodiscard]] virtual std::string_view Piece(Token token) const = 0;
  // Whether the prefix's last token holds the end of an occurrence of `text`.
  [[nodiscard]] virtual bool Completes(const Prefix& prefix, std::string_view text) const = 0;
  // The answer in the prefix's text, as the analysis reads it. Needs Strategy::needs_answers.
  [[nodiscard]] virtual std::optional<std::string> Answer(const Prefix& prefix) const = 0;
  // A strategy that visits prefixes ahead of need, to fill a batch, says how many it has needed.
  // That is then the set's model_rows.
  virtual void ReportRows(size_t rows) = 0;
  // Needs a Strategy::aim other than kStepByStep.
  virtual void ReportOutcome(const SearchOutcome& outcome) = 0;

  // function(i, distribution after prefixes[i]), for each i.
  template <class F, class R = std::invoke_result_t<F, size_t, const Distribution&>>
  Task<std::vector<R>> Map(Prefixes prefixes, F function) {
    static_assert(!std::is_same_v<R, bool>, "threads cannot share a vector<bool>; return an int");
    std::vector<R> results(prefixes.size());
    const Visitor visitor = [&](size_t i, const Distribution& d) { results[i] = function(i, d); };
    co_await Visit(*this, prefixes, visitor);
    co_return results;
  }

  // Calls `visitor` for as many of the first prefixes as there is room for, and returns how many
  // that was: at least one, if there are any. With the most urgent prefixes first, a set can be
  // larger than memory. Its results must not depend on the number.
  Task<size_t> VisitFirst(Prefixes prefixes, Visitor visitor);

  // The k highest scores that `scorer` gives over all the prefixes, in order.
  Task<std::vector<Extension>> Best(Prefixes prefixes, size_t k, Scorer scorer);

  // Grows `count` sequences from the root, each by the tokens that `step` picks, until they finish.
  Task<Prefixes> Unroll(size_t count, Step step);
  // The same from each of these prefixes. One that is finished stays as it is.
  Task<Prefixes> UnrollFrom(Prefixes sequences, Step step);

  // The root followed by `tokens`, or by as many as it takes to finish.
  Task<Prefix> Follow(std::span<const Token> tokens);
  // The same for each of these lists of tokens, all in one step.
  Task<Prefixes> FollowEach(std::span<const std::vector<Token>> lists);

 protected:
  // The prefix that will be wanted after prefixes[i], once that has been visited.
  using Successor = std::function<const Prefix&(size_t index)>;

  // It lasts until `resume` is called.
  struct Request {
    const Prefixes* prefixes = nullptr;
    const Visitor* visitor = nullptr;
    bool is_divisible = false;             // Whether the first few prefixes will do.
    const Successor* successor = nullptr;  // With it, the model can go on before `resume`.
    std::coroutine_handle<> resume{};
    size_t granted = 0;  // How many prefixes the engine visits.
  };
  virtual void Submit(Request& request) = 0;

  // For Strategy::returns_unrolled. `rows` is how many of the sequence's prefixes were expanded.
  virtual void SaveSequence(size_t index, const Prefix& sequence, size_t rows) = 0;
  // Called before each sequence starts. Returns whether an earlier run saved it, in which case the
  // engine puts it into the set.
  virtual bool RestoreSequence(size_t index, const Prefix& start) = 0;

 private:
  class Visit {
   public:
    Visit(Search& search, const Prefixes& prefixes, const Visitor& visitor,
          bool is_divisible = false, const Successor* successor = nullptr)
        : search_(search), request_{&prefixes, &visitor, is_divisible, successor} {}

    // NOLINTBEGIN(readability-identifier-naming): the language fixes these names.
    [[nodiscard]] bool await_ready() const { return request_.prefixes->empty(); }
    void await_suspend(std::coroutine_handle<> resume) {
      request_.resume = resume;
      search_.Submit(request_);
    }
    size_t await_resume() const { return request_.granted; }  // NOLINT(modernize-use-nodiscard)
    // NOLINTEND(readability-identifier-naming)

   private:
    Search& search_;
    Request request_;
  };
};

// What a strategy promises about a set. The conformance suite tests it; it selects the estimators.
enum class Guarantee : uint8_t {
  kDeterministic,       // The seed does not matter.
  kIndependent,         // Independent draws.
  kWithoutReplacement,  // Successive draws without replacement, in order.
  kMarginal,            // Each sequence alone is an exact draw.
  kNone,
  kWeighted,  // Each has a Prefix::log_weight, and the mean weight estimates the target's mass.
  // The first Prefix::opening_length tokens of each are drawn without replacement, in order. Each
  // then goes on by itself.
  kDistinctOpenings,
  // The first is an exact draw. Each other shares its first Prefix::fork_position tokens, and then
  // goes on by itself. There are `samples` of them at each position.
  kForks,
};

// Which distribution a guarantee is about, where a constraint or a power makes a target.
enum class Aim : uint8_t {
  kStepByStep,   // That of drawing each token from its Distribution.
  kExact,        // The target itself. Masks may then also remove what cannot be finished in time.
  kApproximate,  // The target, in the limit of many particles or steps.
};

// Which settings give the size of a set.
enum class Size : uint8_t { kSamples, kBeam, kOne };

// Which K sequences of a set are what `samples: K` would give, for no more rows than their own
// prefixes. Only then is the cost of a part of a set known.
enum class Subsets : uint8_t { kUnknown, kFirst, kEvenlySpaced };

struct Strategy {
  std::string name;
  std::string summary{};
  std::string citation{};
  // Returns the set in order. A Prefix that is not finished counts as cut by length.
  std::function<Task<Prefixes>(Search&)> run{};
  Guarantee guarantee = Guarantee::kNone;
  Size size = Size::kSamples;
  std::vector<Setting> settings{};

  // The most sequences alive at once, if that is not beam_width or samples. Memory is planned by
  // it.
  std::function<size_t(const Settings&)> width{};
  // Throws a UserError for settings that are each in range and do not fit together.
  std::function<void(const Settings&)> validate{};
  // Whether, with these settings, what was drawn decides when to stop. That biases estimators.
  std::function<bool(const Settings&)> stops_early{};

  bool unrolls = false;  // Uses only Unroll and UnrollFrom, so a large set can be made in parts.
  bool own_distribution = false;  // Draws from a reshaped distribution, and records that one.
  bool threshold_keys = false;    // Sets Prefix::gumbel such that the threshold estimators hold.
  bool needs_hidden = false;
  bool needs_reference = false;  // Follows given text: the transforms and estimators do not apply.
  int revision = 1;              // Raise it when results change, so that stored sets are redone.
  // Any text that changes whenever the code of an outside strategy does, or a file that it
  // reads. If it is empty, the hash of the program stands for the code.
  std::string fingerprint{};
  Subsets subsets = Subsets::kUnknown;
  // Whether, with these settings, it calls Search::Answer. The answer keys are then part of a cell.
  std::function<bool(const Settings&)> needs_answers{};

  // Unless it is kStepByStep, samples record their log-probability before the mask and the power.
  Aim aim = Aim::kStepByStep;
  // Sets Prefix::gumbel to -log of the time at which the sequence arrives, if each does so at the
  // rate of its mass in the target.
  bool arrival_keys = false;
  // For a search that holds far more prefixes than `width`: the most that it visits.
  std::function<size_t(const Settings&)> most_visits{};
  // Keeps a Distribution::Copy for each live sequence, of this step and of the one before.
  bool copies_distributions = false;
  // Awaits only VisitFirst, so it needs no more cache than one sequence takes.
  bool visits_first = false;
  // Returns the result of one Unroll as it is. Long sequences are then saved as they end.
  bool returns_unrolled = false;
  bool needs_others = false;  // Calls Distribution::Others, so that all of `others` must run.
  // Follows the texts that each record lists in `choices_field`. They alone decide the size of a
  // set and its lengths; the transforms and estimators do not apply.
  bool needs_choices = false;
  // Whether it may call Search::prompt. A stored set of a user's strategy is then reused only for
  // the same record.
  bool reads_prompt = true;
  // About how many sequences it unrolls in all, if they have this length. Set it if that is more
  // than `width`, so that effort and memory can be forecast.
  std::function<size_t(const Settings&, size_t length)> expected_sequences{};
  // If some settings make it promise something other than `guarantee`, this says what.
  std::function<std::optional<Guarantee>(const Settings&)> other_guarantee{};

  [[nodiscard]] Guarantee GuaranteeFor(const Settings& cell) const {
    return other_guarantee ? other_guarantee(cell).value_or(guarantee) : guarantee;
  }
  // Whether it aims at the target, or weights its samples for it. Masks then keep to its
  // definition.
  [[nodiscard]] bool is_for_target() const {
    return aim != Aim::kStepByStep || guarantee == Guarantee::kWeighted;
  }
  [[nodiscard]] bool follows_text() const { return needs_reference || needs_choices; }
};

}  // namespace decodelab
