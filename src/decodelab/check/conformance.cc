// The checks that any strategy must pass, on toy models.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "decodelab/base/errors.h"
#include "decodelab/check/toy_bench.h"
#include "decodelab/decodelab.h"
#include "decodelab/metrics/ngrams.h"

namespace decodelab {
namespace {

using option::kBeamWidth;
using option::kMaxNewTokens;
using option::kSamples;

constexpr size_t kRepeats = 12000;
constexpr double kFalseAlarm = 1e-7;  // For each of at most a dozen tests.

template <class... Args>
void Expect(bool holds, fmt::format_string<Args...> format, Args&&... args) {
  if (!holds) throw std::runtime_error(fmt::format(format, std::forward<Args>(args)...));
}

double Sum(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

bool Near(const std::vector<double>& a, const std::vector<double>& b) {
  return std::ranges::equal(a, b, [](double x, double y) { return std::abs(x - y) < 1e-6; });
}

// Settings with the smallest set, from `samples` up, that the strategy accepts. Its own settings
// may rule some sizes out, as groups do that must divide the beam.
Settings WithAcceptedSize(const Strategy& strategy, Settings settings, int64_t samples) {
  settings.Set(kSamples, samples).Set(kBeamWidth, samples);
  if (!strategy.validate || strategy.size == Size::kOne) return settings;
  const Option<int64_t>& size = strategy.size == Size::kBeam ? kBeamWidth : kSamples;
  Settings larger = settings;
  for (int64_t tried = samples; tried <= static_cast<int64_t>(size.range.max); ++tried) {
    try {
      strategy.validate(larger.Set(size, tried));
      return larger;
    } catch (const UserError&) {
      continue;
    }
  }
  return settings;  // The size is not the cause, and each check will report what is.
}

// Indices of samples in a set, whose joint distribution is tested.
using Picks = std::vector<size_t>;

// Each check throws if it fails. Otherwise it returns what it could not test, if anything.
class Suite {
 public:
  Suite(const Registry& registry, const std::string& name, const Settings& given)
      : strategy_(registry.FindStrategy(name)),
        four_(WithAcceptedSize(strategy_, Settings(given).Set(option::kStrategy, name), 4)),
        eight_(WithAcceptedSize(strategy_, four_, 8)),
        bench_(registry, ToyModel::Random(4, 1)) {}

  [[nodiscard]] std::string Rescoring() const {
    const Settings cell = WithLength(four_, 6)
                              .Set(option::kTemperature, 0.7)
                              .Set(option::kTopK, 3)
                              .Set(option::kRepetitionPenalty, 1.2)
                              .Set(option::kRecord, {"position"});
    for (const SetResult& set : bench_.Run(cell, 30)) {
      Expect(!set.samples.empty(), "a set is empty");
      for (const Sample& sample : set.samples) {
        const auto compare = [&](const std::vector<double>& got, double total,
                                 const Settings& under) {
          const std::vector<double> wanted = bench_.Rescore(sample.tokens, under);
          Expect(Near(got, wanted) && std::abs(total - Sum(wanted)) < 1e-5,
                 "'{}' has the log-probabilities {}, but scores {}", sample.text, got, wanted);
        };
        compare(sample.token_model_logprobs, sample.model_logprob, {});
        if (strategy_.own_distribution) continue;
        compare(sample.token_sampler_logprobs, sample.sampler_logprob,
                strategy_.needs_reference ? Settings() : cell);
      }
    }
    return "";
  }

  [[nodiscard]] std::string Batching() const {
    const Settings cell = WithLength(four_, 5);
    const std::vector<SetResult> alone = bench_.Run(cell, 20);
    const Settings neighbour = Settings().Set(option::kTemperature, 0.5).Set(kMaxNewTokens, 7);
    for (const ToyBench::How& how : {ToyBench::How{.threads = 3},
                                     {.batch_rows = 1},
                                     {.batch_rows = 3, .nodes = 0},
                                     {.kv_cache = false}}) {
      Expect(bench_.Run({neighbour, cell}, 20, how).sets[1] == alone,
             "results change with {} threads, batches of {} rows and {} nodes", how.threads,
             how.batch_rows, how.nodes);
    }
    return "";
  }

  [[nodiscard]] std::string Stopping() const {
    for (const bool at_eos : {true, false}) {
      const Settings cell =
          WithLength(four_, 6).Set(option::kStop, {"ab"}).Set(option::kStopAtEos, at_eos);
      for (const SetResult& set : bench_.Run(cell, 30)) {
        for (const Sample& sample : set.samples) ExpectRightEnding(sample, at_eos);
      }
    }
    const SetResult none = bench_.Run(WithLength(four_, 0))[0];
    Expect(!none.samples.empty() &&
               std::ranges::all_of(none.samples, [](auto& s) { return s.tokens.empty(); }),
           "max_new_tokens 0 should give empty continuations");
    return "";
  }

  [[nodiscard]] std::string SmallSupport() const {
    const Settings cell =
        WithLength(eight_, 2).Set(option::kTopK, 2).Set(option::kStopAtEos, false);
    for (const SetResult& set : bench_.Run(cell, 30)) {
      const size_t size = set.samples.size();
      const size_t asked = cell.Get(kSamples);
      Expect(size >= 1 && size <= asked, "{} sequences came back, for {} asked", size, asked);
      for (const Sample& sample : set.samples) {
        Expect(std::isfinite(sample.sampler_logprob), "'{}' has a token that was removed",
               sample.text);
      }
      if (strategy_.guarantee != Guarantee::kWithoutReplacement || StopsEarly()) continue;
      Expect(size == 4 && DistinctSequences(set.samples).size() == 4,
             "all 4 sequences should come back once, not {}", size);
    }
    return "";
  }

  [[nodiscard]] std::string KeepsGuarantee() const {
    if (strategy_.guarantee == Guarantee::kNone) return "none is declared";
    const Settings whole = WithLength(four_, 3);
    const Settings cut = Settings(whole).Set(option::kTopK, 2).Set(option::kTemperature, 1.5);
    std::set<Picks> untested;
    for (const Settings& cell : {whole, cut}) {
      if (strategy_.guarantee == Guarantee::kDeterministic) {
        const std::vector<SetResult> sets = bench_.Run(Settings(cell).Set(option::kSeed, 7), 20);
        Expect(std::ranges::count(sets, bench_.Run(cell)[0]) == 20,
               "results depend on the seed or the repeat");
        continue;
      }
      const std::vector<SetResult> sets = bench_.Run(cell, kRepeats);
      for (const Picks& picks : PicksToTest()) {
        const double p = TestFrequencies(cell, sets, picks);
        // One sample has at most 40 outcomes, so with true probabilities some are common. Several
        // samples together may rightly have only rare ones.
        if (std::isnan(p) && picks.size() > 1) {
          untested.insert(picks);
          continue;
        }
        Expect(!std::isnan(p), "the probabilities of the samples at {} add up to far less than 1",
               picks);
        Expect(p >= kFalseAlarm,
               "over {} repeats, the samples at {} do not have their exact probabilities (p = "
               "{:.2g})",
               sets.size(), picks, p);
      }
    }
    if (untested.empty()) return "";
    return fmt::format("the samples at {} have too many outcomes to be fully tested together",
                       fmt::join(untested, " and "));
  }

 private:
  static Settings WithLength(const Settings& settings, int64_t length) {
    return Settings(settings).Set(kMaxNewTokens, length);
  }
  [[nodiscard]] bool StopsEarly() const {
    return strategy_.stops_early && strategy_.stops_early(four_);
  }

  // The tokens are a to d, where d is end-of-text. The cell stops at "ab" and at 6 tokens.
  void ExpectRightEnding(const Sample& sample, bool at_eos) const {
    const Strings pieces = bench_.model().Pieces();
    std::string letters;
    for (const Token token : sample.tokens) letters += pieces.at(token);
    size_t length = 6;
    Finish finish = Finish::kLength;
    const size_t stop = letters.find("ab");
    if (stop != std::string::npos && stop + 2 <= length) {
      length = stop + 2;
      finish = Finish::kStop;
    }
    const size_t eos = letters.find('d');
    if (at_eos && eos != std::string::npos && eos + 1 <= length) {
      length = eos + 1;
      finish = Finish::kEos;
    }
    Expect(letters.size() == length && sample.finish == finish,
           "'{}' should end at d, at ab or at 6 tokens, and say which", letters);
  }

  [[nodiscard]] std::vector<Picks> PicksToTest() const {
    if (strategy_.size == Size::kOne || StopsEarly()) return {{0}};
    switch (strategy_.guarantee) {
      case Guarantee::kMarginal:
        return {{0}, {1}, {2}, {3}};
      case Guarantee::kIndependent:
        return {{0}, {3}, {0, 1}, {1, 3}, {0, 1, 2}};
      default:
        return {{0}, {0, 1}, {0, 1, 2}};
    }
  }

  // The exact probability that a set has these sequences at `picks`.
  [[nodiscard]] double JointProbability(const Settings& cell, const SetResult& set,
                                        const Picks& picks) const {
    const bool without_replacement = strategy_.guarantee == Guarantee::kWithoutReplacement;
    std::set<std::vector<Token>> drawn;
    double joint = 1;
    double mass_left = 1;
    for (const size_t i : picks) {
      const Sample& sample = set.samples[i];
      const double logprob = strategy_.own_distribution ? sample.sampler_logprob
                                                        : Sum(bench_.Rescore(sample.tokens, cell));
      const double probability = std::exp(logprob);
      joint *= probability / mass_left;
      if (!without_replacement) continue;
      if (drawn.contains(sample.tokens)) return 0;
      drawn.insert(sample.tokens);
      mass_left -= probability;
    }
    return joint;
  }

  // The joint frequencies of the samples at `picks` against their exact probabilities, as
  // GoodnessOfFit judges them.
  [[nodiscard]] double TestFrequencies(const Settings& cell, const std::vector<SetResult>& sets,
                                       const Picks& picks) const {
    std::map<std::vector<std::vector<Token>>, std::pair<size_t, double>> seen;
    for (const SetResult& set : sets) {
      Expect(set.samples.size() > picks.back(), "a set has only {} of {} sequences",
             set.samples.size(), cell.Get(kSamples));
      std::vector<std::vector<Token>> outcome;
      outcome.reserve(picks.size());
      for (const size_t i : picks) outcome.push_back(set.samples[i].tokens);
      auto& [count, probability] = seen[outcome];
      if (count == 0) probability = JointProbability(cell, set, picks);
      ++count;
    }
    std::vector<std::pair<size_t, double>> outcomes;
    outcomes.reserve(seen.size());
    for (const auto& [outcome, tally] : seen) outcomes.push_back(tally);
    return GoodnessOfFit(outcomes);
  }

  const Strategy& strategy_;
  // The given settings, for sets of four and of eight sequences, or the next size accepted.
  Settings four_;
  Settings eight_;
  ToyBench bench_;
};

}  // namespace

std::vector<CheckResult> CheckStrategy(const Registry& registry, const std::string& strategy,
                                       const Settings& settings) {
  using Check = std::string (Suite::*)() const;
  const std::vector<std::pair<const char*, Check>> checks{{"rescoring", &Suite::Rescoring},
                                                          {"batching", &Suite::Batching},
                                                          {"stopping", &Suite::Stopping},
                                                          {"small support", &Suite::SmallSupport},
                                                          {"guarantee", &Suite::KeepsGuarantee}};
  const Suite suite(registry, strategy, settings);
  std::vector<CheckResult> results;
  for (const auto& [name, check] : checks) {
    try {
      results.push_back({name, true, (suite.*check)()});
    } catch (const Interrupted&) {
      throw;
    } catch (const std::exception& error) {
      results.push_back({name, false, error.what()});
    }
  }
  return results;
}

}  // namespace decodelab
