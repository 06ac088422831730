#include "decodelab/run/check/toy_bench.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <boost/math/distributions/binomial.hpp>
#include <boost/math/distributions/chi_squared.hpp>
#include <cmath>
#include <deque>

#include "decodelab/base/errors.h"
#include "decodelab/experiment/cell.h"
#include "decodelab/run/loaded_model.h"
#include "decodelab/run/plan.h"

namespace decodelab {
namespace {

// The far tail of the chi-squared distribution can be trusted only if every bin is this large.
constexpr double kFewestExpected = 50;

struct Bin {
  double observed = 0;
  double expected = 0;
};

double PearsonTest(std::span<const Bin> bins) {
  double statistic = 0;
  for (const Bin& bin : bins) {
    const double excess = bin.observed - bin.expected;
    statistic += excess * excess / bin.expected;
  }
  const boost::math::chi_squared distribution(static_cast<double>(bins.size() - 1));
  return cdf(complement(distribution, statistic));
}

// Exact and two-sided, for a bin of any size.
double BinomialTest(const Bin& bin, double draws) {
  const boost::math::binomial distribution(draws, std::max(0.0, bin.expected / draws));
  const double at_most = cdf(distribution, bin.observed);
  const double at_least = bin.observed > 0 ? cdf(complement(distribution, bin.observed - 1)) : 1;
  return std::min(1.0, 2 * std::min(at_most, at_least));
}

}  // namespace

ToyBench::Outcome ToyBench::Run(const std::vector<Settings>& cells, size_t repeats, How how) const {
  std::deque<GenerationConfig> configs;
  std::vector<SetConstraint> constraints;
  for (const Settings& given : cells) {
    Settings cell = NormalizeCell(given, keys_);
    GenerationConfig& config = configs.emplace_back(ConfigureCell(
        cell, {}, model_.info(), keys_.registry(), std::bind_front(&ToyBench::Encode, this)));
    if (config.strategy.needs_choices) config.MakeRoomFor(choices);
    constraints.push_back(StartConstraints(cell));
    how.nodes = std::max(how.nodes,
                         prompt.size() + config.Nodes(config.fewest_live(), config.max_new_tokens));
  }
  Outcome outcome{{cells.size(), std::vector<SetResult>(repeats)}, {}};
  Job job{prompt};
  for (size_t repeat = 0; repeat < repeats; ++repeat) {
    for (size_t c = 0; c < cells.size(); ++c) {
      SetResult* into = &outcome.sets[c][repeat];
      job.sets.push_back({&configs[c], prompt.size(),
                          SetNoise(cells[c].Get(option::kSeed), prompt, 0, repeat), reference,
                          [into](SetResult set) { *into = std::move(set); }, constraints[c]});
      job.sets.back().choices = choices;
    }
  }
  const Budget budget{how.threads, how.batch_rows, how.batch_rows, how.nodes};
  const LoadedModel model(model_, pieces_, {.threads = how.threads, .kv_cache = how.kv_cache});
  outcome.work = model.RunOne(std::move(job), budget);
  return outcome;
}

SetConstraint ToyBench::StartConstraints(const Settings& cell) const {
  const std::vector<Constraint>& constraints = keys_.registry().constraints();
  const Strings fields = ConstraintFields(constraints, cell);
  if (!fields.empty()) {
    Refuse("the toy model's prompt has no field '{}' for a constraint", fields[0]);
  }
  return ModelConstraints(constraints, pieces_, model_.info().vocabulary).Start(cell, {});
}

std::vector<Token> ToyBench::Encode(std::string_view text) const {
  std::vector<Token> tokens;
  while (!text.empty()) {
    const auto fit = [&](const std::string& piece) {
      return text.starts_with(piece) ? piece.size() : 0;
    };
    const auto longest = std::ranges::max_element(pieces_, {}, fit);
    if (fit(*longest) == 0) {
      Refuse("the toy model has only the tokens {}", fmt::join(pieces_, ", "));
    }
    tokens.push_back(static_cast<Token>(longest - pieces_.begin()));
    text.remove_prefix(longest->size());
  }
  return tokens;
}

std::optional<Token> ToyBench::ForcedAfter(std::span<const Token> tokens,
                                           const Settings& settings) const {
  const std::optional<ThinkingBudget> budget =
      ReadThinkingBudget(settings, std::bind_front(&ToyBench::Encode, this), {});
  if (!budget || tokens.size() < budget->tokens) return std::nullopt;
  const auto text_of = [&](std::span<const Token> some) {
    std::string text;
    for (const Token token : some) text += pieces_.at(token);
    return text;
  };
  const auto has_ended = [&](const std::string& end) {
    return text_of(prompt).ends_with(end) ||
           text_of(tokens.first(budget->tokens)).find(end) != std::string::npos;
  };
  if (std::ranges::any_of(budget->ends, has_ended)) return std::nullopt;
  return budget->ForcedAfter(tokens.size());
}

std::vector<double> ToyBench::Rescore(std::span<const Token> tokens,
                                      const Settings& settings) const {
  const TransformChain chain(keys_.registry().transforms(), settings);
  std::vector<Token> history = prompt;
  std::vector<double> logprobs;
  for (const Token token : tokens) {
    std::vector<float> logits = model_.Logits(history);
    chain.Apply(logits, {history, prompt.size(), model_.info().end_tokens, nullptr, pieces_});
    if (const auto forced = ForcedAfter(std::span(history).subspan(prompt.size()), settings)) {
      std::ranges::fill(logits, -INFINITY);
      logits[*forced] = 0;
    }
    const double top = std::ranges::max(logits);
    double total = 0;
    for (const float logit : logits) total += std::exp(logit - top);
    logprobs.push_back(logits.at(token) - top - std::log(total));
    history.push_back(token);
  }
  return logprobs;
}

double GoodnessOfFit(std::span<const std::pair<size_t, double>> outcomes) {
  double draws = 0;
  for (const auto& [count, probability] : outcomes) draws += static_cast<double>(count);

  std::vector<Bin> bins;
  Bin rare{draws, draws};  // All the outcomes that have no bin of their own, seen or not.
  for (const auto& [count, probability] : outcomes) {
    if (!(probability > 0)) return 0;
    const Bin bin{static_cast<double>(count), probability * draws};
    if (bin.expected < kFewestExpected) continue;
    bins.push_back(bin);
    rare.observed -= bin.observed;
    rare.expected -= bin.expected;
  }
  if (bins.empty()) return NAN;
  if (rare.expected < -1e-3 * draws) return 0;  // The probabilities add up to more than 1.

  if (rare.expected >= kFewestExpected) {
    bins.push_back(rare);
  } else if (bins.size() == 1) {
    return BinomialTest(rare, draws);
  } else {
    bins.back().observed += rare.observed;
    bins.back().expected += rare.expected;
  }
  return PearsonTest(bins);
}

}  // namespace decodelab
