// The checks that any strategy must pass, on toy models.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "decodelab/base/errors.h"
#include "decodelab/base/values.h"
#include "decodelab/decodelab.h"
#include "decodelab/experiment/cell.h"
#include "decodelab/results/metrics/ngrams.h"
#include "decodelab/run/check/exact_target.h"
#include "decodelab/run/check/frequencies.h"
#include "decodelab/run/check/toy_bench.h"

namespace decodelab {
namespace {

using option::kBeamWidth;
using option::kMaxNewTokens;
using option::kSamples;

constexpr size_t kRepeats = 12000;

// Ends a check that the given settings leave nothing to test in.
struct Untestable {
  std::string why;
};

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

// Those of `settings` that make a target, or else the others.
Settings PartOf(const Settings& settings, const Keys& keys, bool target) {
  Settings part;
  for (const auto& [name, value] : settings.values()) {
    const Key* key = keys.Lookup(name);
    if ((key != nullptr && key->target) == target) part.Set(name, value);
  }
  return part;
}

// The toy model writes no sentences or lines, so by default its traces fork at every token.
Settings WithToyDefaults(Settings settings, const Strategy& strategy) {
  if (strategy.guarantee == Guarantee::kForks && !settings.Has(option::kForkAt.name)) {
    settings.Set(option::kForkAt, "1");
  }
  return settings.Set(option::kStrategy, strategy.name);
}

ToyModel ToyModelFor(const Settings& given) {
  ToyModel model = ToyModel::Random(4, 1);
  const Value* precision = given.Find(option::kPrecision.name);
  if (precision == nullptr) return model;
  if (CheckValue(option::kPrecision, *precision) == Value("bfloat16")) {
    Refuse(
        "`check` compares bits, which precision=bfloat16 does not promise; use float32 or int16");
  }
  return *precision == Value("int16") ? model.InInt16() : model;
}

// Each check throws if it fails. Otherwise it returns what it could not test, if anything.
class Suite {
 public:
  Suite(const Registry& registry, const std::string& name, const Settings& given)
      : strategy_(registry.FindStrategy(name)),
        bench_(registry, ToyModelFor(given)),
        target_(PartOf(given, bench_.keys(), true)),
        four_(WithAcceptedSize(strategy_,
                               WithToyDefaults(PartOf(given, bench_.keys(), false), strategy_), 4)),
        eight_(WithAcceptedSize(strategy_, four_, 8)),
        guarantee_(strategy_.GuaranteeFor(four_)) {}

  [[nodiscard]] bool has_target() const {
    return !strategy_.follows_text() &&
           (strategy_.aim != Aim::kStepByStep || !target_.values().empty());
  }

  [[nodiscard]] std::string Rescoring() const {
    const Settings cell = WithLength(four_, 6)
                              .Set(option::kTemperature, 0.7)
                              .Set(option::kTopK, 3)
                              .Set(option::kRepetitionPenalty, 1.2)
                              .Set(option::kRecord, {"position"});
    for (const SetResult& set : Run(cell, 30)) {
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
                strategy_.follows_text() ? Settings() : cell);
      }
    }
    return "";
  }

  [[nodiscard]] std::string Batching() const {
    const Settings cell = WithLength(four_, 5);
    const std::vector<SetResult> alone = Run(cell, 20);
    const Settings neighbour = Settings().Set(option::kTemperature, 0.5).Set(kMaxNewTokens, 7);
    for (const ToyBench::How& how : {ToyBench::How{.threads = 3},
                                     {.batch_rows = 1},
                                     {.batch_rows = 3, .nodes = 0},
                                     {.kv_cache = false}}) {
      Expect(bench_.Run({neighbour, cell}, 20, how).sets[1] == alone,
             "results change with {} threads, batches of {} rows, {} nodes and the cache {}",
             how.threads, how.batch_rows, how.nodes, how.kv_cache ? "on" : "off");
    }
    return "";
  }

  [[nodiscard]] std::string Stopping() const {
    if (strategy_.needs_choices) return WholeChoices();
    for (const bool at_eos : {true, false}) {
      const Settings cell =
          WithLength(four_, 6).Set(option::kStop, {"ab"}).Set(option::kStopAtEos, at_eos);
      for (const SetResult& set : Run(cell, 30)) {
        for (const Sample& sample : set.samples) ExpectRightEnding(sample, at_eos);
      }
    }
    const SetResult none = Run(WithLength(four_, 0), 1)[0];
    Expect(!none.samples.empty() &&
               std::ranges::all_of(none.samples, [](auto& s) { return s.tokens.empty(); }),
           "max_new_tokens 0 should give empty continuations");
    return "";
  }

  [[nodiscard]] std::string SmallSupport() const {
    if (strategy_.needs_choices) throw Untestable{"no transform applies to choices"};
    const Settings cell =
        WithLength(eight_, 2).Set(option::kTopK, 2).Set(option::kStopAtEos, false);
    for (const SetResult& set : Run(cell, 30)) {
      const size_t size = set.samples.size();
      // A trace of two tokens forks twice at most.
      const size_t asked =
          guarantee_ == Guarantee::kForks ? 1 + 2 * cell.Get(kSamples) : cell.Get(kSamples);
      Expect(size >= 1 && size <= asked, "{} sequences came back, for {} asked", size, asked);
      for (const Sample& sample : set.samples) {
        Expect(std::isfinite(sample.sampler_logprob), "'{}' has a token that was removed",
               sample.text);
      }
      if (guarantee_ != Guarantee::kWithoutReplacement || StopsEarly()) continue;
      double mass = 0;
      for (const Sample& sample : set.samples) {
        mass += std::exp(Sum(bench_.Rescore(sample.tokens, cell)));
      }
      Expect(std::abs(mass - 1) < 1e-5 && DistinctSequences(set.samples).size() == size,
             "every sequence should come back once, but {} came with a mass of {:.3g}", size, mass);
    }
    return "";
  }

  [[nodiscard]] std::string KeepsGuarantee() const {
    if (guarantee_ == Guarantee::kNone) return "none is declared";
    const Settings whole = WithLength(four_, 3);
    const Settings cut = Settings(whole).Set(option::kTopK, 2).Set(option::kTemperature, 1.5);
    FrequencyTests tests(guarantee_);
    for (const Settings& cell : {whole, cut}) {
      if (guarantee_ == Guarantee::kDeterministic) {
        const std::vector<SetResult> sets = Run(Settings(cell).Set(option::kSeed, 7), 20);
        Expect(std::ranges::count(sets, Run(cell, 1)[0]) == 20,
               "results depend on the seed or the repeat");
      } else if (guarantee_ == Guarantee::kWeighted) {
        ExactTarget(bench_, cell).CheckWeights(Run(cell, kRepeats));
      } else if (strategy_.aim == Aim::kApproximate) {
        throw Untestable{"it holds only in the limit"};
      } else {
        const auto logprobs = [&](const Sample& sample) {
          return strategy_.own_distribution ? sample.token_sampler_logprobs
                                            : bench_.Rescore(sample.tokens, cell);
        };
        tests.Check(Run(cell, kRepeats), PicksToTest(), logprobs);
      }
    }
    return tests.DescribeUntested();
  }

  [[nodiscard]] std::string Target() const {
    const Settings cell = TargetCell();
    const ExactTarget target(bench_, cell);
    if (target.normalizer() == 0) {
      throw Untestable{"the toy model's texts, of a, b and c, are all forbidden"};
    }
    const bool random = guarantee_ != Guarantee::kDeterministic;
    const std::vector<SetResult> sets = Run(cell, random ? kRepeats : 1);
    for (const SetResult& set : sets) target.CheckRecords(strategy_, set);
    if (!random || guarantee_ == Guarantee::kNone) return "";
    if (guarantee_ == Guarantee::kWeighted) {
      target.CheckWeights(sets);
      return "";
    }
    if (strategy_.aim == Aim::kApproximate) return "its frequencies hold only in the limit";

    const auto logprobs = [&](const Sample& sample) -> std::vector<double> {
      if (strategy_.aim == Aim::kStepByStep) return sample.token_sampler_logprobs;
      return {sample.log_target.value_or(NAN) - std::log(target.normalizer())};
    };
    FrequencyTests tests(guarantee_);
    tests.Check(sets, PicksToTest(), logprobs);
    if (strategy_.arrival_keys) target.CheckArrivals(sets);
    return tests.DescribeUntested();
  }

 private:
  [[nodiscard]] std::vector<SetResult> Run(const Settings& cell, size_t repeats) const {
    std::vector<SetResult> sets = bench_.Run(cell, repeats);
    if (std::ranges::any_of(sets, [](const SetResult& set) { return set.outcome.out_of_rows; })) {
      throw Untestable{"a set ran out of rows"};
    }
    return sets;
  }

  // A cell with the given target. By default it has one in which some sequences end early and some
  // fail.
  [[nodiscard]] Settings TargetCell() const {
    Settings cell = WithLength(four_, 3);
    for (const auto& [name, value] : target_.values()) cell.Set(name, value);
    if (target_.values().empty()) {
      cell.Set(option::kConstraint, "[bc]*a[ab]|c*");
      cell.Set(option::kPower, 1.5);
    }
    return NormalizeCell(cell, bench_.keys());
  }

  static Settings WithLength(const Settings& settings, int64_t length) {
    return Settings(settings).Set(kMaxNewTokens, length);
  }
  [[nodiscard]] bool StopsEarly() const {
    return strategy_.stops_early && strategy_.stops_early(four_);
  }

  // No limit, stop string or end token cuts a choice.
  [[nodiscard]] std::string WholeChoices() const {
    const SetResult set = Run(WithLength(four_, 1).Set(option::kStop, {"ab"}), 1)[0];
    std::set<size_t> seen;
    for (const Sample& sample : set.samples) {
      const size_t index = sample.choice_index.value_or(SIZE_MAX);
      Expect(index < bench_.choices.size() && sample.tokens == bench_.choices[index] &&
                 seen.insert(index).second,
             "'{}' is not a whole choice with its own index", sample.text);
    }
    Expect(seen.size() == bench_.choices.size(), "{} of {} choices came back", seen.size(),
           bench_.choices.size());
    return "";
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
    switch (guarantee_) {
      case Guarantee::kMarginal:
        return {{0}, {1}, {2}, {3}};
      case Guarantee::kIndependent:
        return {{0}, {3}, {0, 1}, {1, 3}, {0, 1, 2}};
      default:
        return {{0}, {0, 1}, {0, 1, 2}};
    }
  }

  const Strategy& strategy_;
  ToyBench bench_;
  Settings target_;  // Those of the given settings that make a target.
  // The other given settings, for sets of four and of eight, or of the next size that is accepted.
  Settings four_;
  Settings eight_;
  Guarantee guarantee_;
};

}  // namespace

std::vector<CheckResult> CheckStrategy(const Registry& registry, const std::string& strategy,
                                       const Settings& settings) {
  using Check = std::string (Suite::*)() const;
  std::vector<std::pair<const char*, Check>> checks{{"rescoring", &Suite::Rescoring},
                                                    {"batching", &Suite::Batching},
                                                    {"stopping", &Suite::Stopping},
                                                    {"small support", &Suite::SmallSupport},
                                                    {"guarantee", &Suite::KeepsGuarantee}};
  const Suite suite(registry, strategy, settings);
  if (suite.has_target()) checks.emplace_back("target", &Suite::Target);
  std::vector<CheckResult> results;
  for (const auto& [name, check] : checks) {
    try {
      results.push_back({name, true, (suite.*check)()});
    } catch (const Interrupted&) {
      throw;
    } catch (const Untestable& untestable) {
      results.push_back({name, true, "not tested, since " + untestable.why});
    } catch (const std::exception& error) {
      results.push_back({name, false, error.what()});
    }
  }
  return results;
}

}  // namespace decodelab
