// The checks that any strategy must pass, on table models.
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

class Suite {
 public:
  Suite(const Registry& registry, const std::string& name, Settings given)
      : strategy_(registry.FindStrategy(name)),
        given_(std::move(given)),
        bench_(registry, ToyModel::Random(4, 1)) {
    given_.Set(option::kStrategy, name);
  }

  void Rescoring() const {
    const Settings cell = CellSettings(4, 6)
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
          Expect(std::ranges::equal(got, wanted,
                                    [](double a, double b) { return std::abs(a - b) < 1e-6; }) &&
                     std::abs(total - Sum(wanted)) < 1e-5,
                 "'{}' has the log-probabilities {}, but scores {}", sample.text, got, wanted);
        };
        compare(sample.token_model_logprobs, sample.model_logprob, {});
        if (strategy_.own_distribution) continue;
        compare(sample.token_sampler_logprobs, sample.sampler_logprob,
                strategy_.needs_reference ? Settings() : cell);
      }
    }
  }

  void Batching() const {
    const Settings cell = CellSettings(4, 5);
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
  }

  void Stopping() const {
    for (const bool at_eos : {true, false}) {
      const Settings cell =
          CellSettings(4, 6).Set(option::kStop, {"ab"}).Set(option::kStopAtEos, at_eos);
      for (const SetResult& set : bench_.Run(cell, 30)) {
        for (const Sample& sample : set.samples) {
          std::string letters;
          for (const Token token : sample.tokens) letters += bench_.model().Pieces().at(token);
          const size_t eos = at_eos ? letters.find('d') : std::string::npos;
          const size_t stop =
              letters.find("ab") + (letters.find("ab") != std::string::npos ? 1 : 0);
          const size_t last = std::min({eos, stop, size_t{5}});
          const Finish finish = last == eos    ? Finish::kEos
                                : last == stop ? Finish::kStop
                                               : Finish::kLength;
          Expect(letters.size() == last + 1 && sample.finish == finish,
                 "'{}' should end at d, at ab or at 6 tokens, and say which", letters);
        }
      }
    }
    const SetResult none = bench_.Run(CellSettings(4, 0))[0];
    Expect(!none.samples.empty() &&
               std::ranges::all_of(none.samples, [](auto& s) { return s.tokens.empty(); }),
           "max_new_tokens 0 should give empty continuations");
  }

  void SmallSupport() const {
    const Settings cell = CellSettings(8, 2).Set(option::kTopK, 2).Set(option::kStopAtEos, false);
    for (const SetResult& set : bench_.Run(cell, 30)) {
      const size_t size = set.samples.size();
      Expect(size >= 1 && size <= 8, "{} sequences came back, for 8 asked", size);
      for (const Sample& sample : set.samples) {
        Expect(std::isfinite(sample.sampler_logprob), "'{}' has a token that was removed",
               sample.text);
      }
      if (strategy_.guarantee != Guarantee::kWithoutReplacement || StopsEarly()) continue;
      Expect(size == 4 && DistinctSequences(set.samples).size() == 4,
             "all 4 sequences should come back once, not {}", size);
    }
  }

  void KeepsGuarantee() const {
    if (strategy_.guarantee == Guarantee::kNone) return;
    const Settings whole = CellSettings(4, 3);
    const Settings cut = CellSettings(4, 3).Set(option::kTopK, 2).Set(option::kTemperature, 1.5);
    for (const Settings& cell : {whole, cut}) {
      if (strategy_.guarantee == Guarantee::kDeterministic) {
        const std::vector<SetResult> sets = bench_.Run(Settings(cell).Set(option::kSeed, 7), 20);
        Expect(std::ranges::count(sets, bench_.Run(cell)[0]) == 20,
               "results depend on the seed or the repeat");
        continue;
      }
      const std::vector<SetResult> sets = bench_.Run(cell, kRepeats);
      using Picks = std::vector<std::vector<size_t>>;
      const Picks tests = strategy_.size == Size::kOne || StopsEarly()  ? Picks{{0}}
                          : strategy_.guarantee == Guarantee::kMarginal ? Picks{{0}, {1}, {2}, {3}}
                          : strategy_.guarantee == Guarantee::kIndependent
                              ? Picks{{0}, {3}, {0, 1}, {1, 3}, {0, 1, 2}}
                              : Picks{{0}, {0, 1}, {0, 1, 2}};
      for (const std::vector<size_t>& picks : tests) Frequencies(cell, sets, picks);
    }
  }

 private:
  [[nodiscard]] Settings CellSettings(int64_t samples, int64_t length) const {
    return Settings(given_)
        .Set(kSamples, samples)
        .Set(option::kBeamWidth, samples)
        .Set(kMaxNewTokens, length);
  }
  [[nodiscard]] bool StopsEarly() const {
    return strategy_.stops_early && strategy_.stops_early(given_);
  }

  // The joint frequencies of the samples at `picks`, against their exact probabilities.
  void Frequencies(const Settings& cell, const std::vector<SetResult>& sets,
                   const std::vector<size_t>& picks) const {
    std::map<std::vector<std::vector<Token>>, std::pair<size_t, double>> seen;
    for (const SetResult& set : sets) {
      Expect(set.samples.size() > picks.back(), "a set has only {} of 4 sequences",
             set.samples.size());
      std::vector<std::vector<Token>> outcome;
      outcome.reserve(picks.size());
      for (const size_t i : picks) outcome.push_back(set.samples[i].tokens);
      auto& [count, probability] = seen[outcome];
      if (count++ > 0) continue;
      const bool removes = strategy_.guarantee == Guarantee::kWithoutReplacement;
      probability =
          removes && std::set(outcome.begin(), outcome.end()).size() < picks.size() ? 0 : 1;
      double left = 1;
      for (const size_t i : picks) {
        const Sample& sample = set.samples[i];
        const double p =
            std::exp(strategy_.own_distribution ? sample.sampler_logprob
                                                : Sum(bench_.Rescore(sample.tokens, cell)));
        probability *= p / left;
        if (removes) left -= p;
      }
    }
    std::vector<std::pair<size_t, double>> outcomes;
    outcomes.reserve(seen.size());
    for (const auto& [outcome, tally] : seen) outcomes.push_back(tally);
    const double p = GoodnessOfFit(outcomes);
    Expect(p >= kFalseAlarm,
           "over {} repeats, the samples at {} do not have their exact probabilities (p = {:.2g})",
           sets.size(), picks, p);
  }

  const Strategy& strategy_;
  Settings given_;
  ToyBench bench_;
};

}  // namespace

std::vector<CheckResult> CheckStrategy(const Registry& registry, const std::string& strategy,
                                       const Settings& settings) {
  const Suite suite(registry, strategy, settings);
  std::vector<CheckResult> results;
  for (const auto& [name, check] : std::vector<std::pair<const char*, void (Suite::*)() const>>{
           {"rescoring", &Suite::Rescoring},
           {"batching", &Suite::Batching},
           {"stopping", &Suite::Stopping},
           {"small support", &Suite::SmallSupport},
           {"guarantee", &Suite::KeepsGuarantee}}) {
    try {
      (suite.*check)();
      const bool empty = check == &Suite::KeepsGuarantee &&
                         registry.FindStrategy(strategy).guarantee == Guarantee::kNone;
      results.push_back({name, true, empty ? "none is declared" : ""});
    } catch (const Interrupted&) {
      throw;
    } catch (const std::exception& error) {
      results.push_back({name, false, error.what()});
    }
  }
  return results;
}

}  // namespace decodelab
