#include <cmath>
#include <map>

#include "decodelab/api/pattern.h"
#include "decodelab/strategies/answer_tally.h"
#include "decodelab/strategies/builtin.h"
#include "decodelab/strategies/stochastic_beam.h"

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
    .help = "Stops drawing once the likeliest answer is known for certain.",
    .yields = true};

bool UntilCertified(const Settings& settings) { return settings.Get(kUntilCertified); }

bool StopsEarly(const Settings& settings) {
  return settings.Get(kUntilMass) < 1 || !settings.Get(kUntil).empty() || UntilCertified(settings);
}

std::optional<Pattern> Until(const Settings& settings) {
  if (settings.Get(kUntil).empty()) return std::nullopt;
  return Pattern(settings.Get(kUntil), "until");
}

// Expands the keyed tree best first. Sequences come out in the order of their keys, so they are
// those of stochastic_beam, and nothing is computed for draws that turn out not to be needed.
Task<Prefixes> Incremental(Search& search) {
  const double until_mass = search.settings().Get(kUntilMass);
  const std::optional<Pattern> until = Until(search.settings());
  const bool until_certified = UntilCertified(search.settings());
  std::multimap<double, Prefix, std::greater<>> frontier{{0, KeyedRoot(search)}};
  Prefixes drawn;
  double mass = 0;
  AnswerTally tally;
  while (!frontier.empty() && drawn.size() < search.samples()) {
    const Prefix best = frontier.extract(frontier.begin()).mapped();
    if (best.finished()) {
      drawn.push_back(best);
      mass += std::exp(best.logprob());
      if (until_mass < 1 && mass >= until_mass) break;
      if (until && until->FoundIn(search.Text(best))) break;
      if (until_certified) {
        tally.Add(search.Answer(best), std::exp(best.logprob()));
        if (tally.certified()) break;
      }
      continue;
    }
    // Every prefix in the frontier yields at least one sequence, so the frontier need hold no more
    // prefixes than there are sequences still to draw.
    const size_t room = search.samples() - drawn.size();
    const auto expand = [&](size_t, const Distribution& next) {
      return KeyedChildren(search, best, next, room);
    };
    const auto children = co_await search.Map(Prefixes(1, best), expand);
    for (const Scored& child : children[0]) {
      if (frontier.size() >= room && child.score <= frontier.rbegin()->first) break;
      frontier.emplace(child.score, KeyedExtend(search, best, child));
      if (frontier.size() > room) frontier.erase(std::prev(frontier.end()));
    }
  }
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
          .needs_answers = UntilCertified};
}

}  // namespace decodelab
