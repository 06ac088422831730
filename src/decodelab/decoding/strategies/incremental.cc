#include <algorithm>
#include <cmath>

#include "decodelab/api/pattern.h"
#include "decodelab/decoding/answers/answer_tally.h"
#include "decodelab/decoding/strategies/builtin.h"
#include "decodelab/decoding/strategies/frontier.h"
#include "decodelab/decoding/strategies/stochastic_beam.h"

namespace decodelab {
namespace {

const Option<double> kUntilMass{"until_mass",
                                1,
                                "Stops drawing once the set holds this much probability; 1 is off.",
                                {.min = 0, .max = 1, .open_min = true}};
const Option<std::string> kUntil{
    .name = "until",
    .fallback = "",
    .help = "Stops drawing at the first text that matches this pattern.",
    .free_text = true};
const Option<bool> kUntilCertified{
    .name = "until_certified",
    .fallback = false,
    .help = "Stops drawing once the likeliest answer is known for certain."};

bool UntilCertified(const Settings& settings) { return settings.Get(kUntilCertified); }

bool StopsEarly(const Settings& settings) {
  return settings.Get(kUntilMass) < 1 || !settings.Get(kUntil).empty() || UntilCertified(settings);
}

std::optional<Pattern> Until(const Settings& settings) {
  if (settings.Get(kUntil).empty()) return std::nullopt;
  return Pattern(settings.Get(kUntil), "until");
}

// Expands the keyed tree best first. Sequences come out in the order of their keys, so they are
// those of stochastic_beam, and no row is counted for draws that turn out not to be needed.
Task<Prefixes> Incremental(Search& search) {
  const double until_mass = search.settings().Get(kUntilMass);
  const std::optional<Pattern> until = Until(search.settings());
  const bool until_certified = UntilCertified(search.settings());
  Frontier frontier(search, Frontier::Tree::kStepByStep, KeyedRoot(search), KeyedChildren);
  Prefixes drawn;
  double mass = 0;
  AnswerTally tally;
  while (drawn.size() < search.samples()) {
    // If the set may stop at any draw, the search looks ahead by no more draws than it has made.
    size_t expected = search.samples() - drawn.size();
    if (StopsEarly(search.settings())) expected = std::min(expected, 1 + drawn.size());
    const std::optional<Prefix> next = co_await frontier.Next({expected});
    if (!next) break;
    drawn.push_back(*next);
    mass += std::exp(next->logprob());
    if (until_mass < 1 && mass >= until_mass) break;
    if (until && !next->failed() && until->FoundIn(search.Text(*next))) break;
    if (until_certified) {
      tally.Add(search.Answer(*next), std::exp(next->logprob()));
      if (tally.certified()) break;
    }
  }
  frontier.Report();
  co_return drawn;
}

}  // namespace

Strategy IncrementalStrategy() {
  return {.name = "incremental",
          .summary = "Without replacement, one at a time, until a condition holds.",
          .citation = "Shi, Bieber and Sutton 2020, arXiv 2002.09067",
          .run = Incremental,
          .guarantee = Guarantee::kWithoutReplacement,
          .settings = {kUntilMass, kUntil, kUntilCertified},
          .validate = Until,
          .stops_early = StopsEarly,
          .subsets = Subsets::kFirst,
          .needs_answers = UntilCertified,
          .visits_first = true};
}

}  // namespace decodelab
