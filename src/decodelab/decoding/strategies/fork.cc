#include "decodelab/decoding/answers/reply_places.h"
#include "decodelab/decoding/strategies/ancestral.h"
#include "decodelab/decoding/strategies/builtin.h"

namespace decodelab {
namespace {

// The trace is ancestral's sample 0, and ending i of every place draws as its sample i + 1 does. So
// the endings of one place are independent, of each other and of the trace. An ending that follows
// the trace as far as the next place is that place's ending too, and costs no more rows.
Task<Prefixes> ForkTrace(Search& search) {
  const ForkPlaces rule(search.settings());
  Prefixes prefixes;  // Of the trace, by length.
  std::vector<double> entropies;
  const auto draw_trace = [&](size_t /*index*/, const Prefix& prefix, const Distribution& next) {
    prefixes.push_back(prefix);
    entropies.push_back(rule.reads_entropies() ? next.Entropy() : 0);
    return DrawAncestrally(search, 0, prefix, next);
  };
  Prefixes set = co_await search.Unroll(1, draw_trace);

  std::vector<std::string_view> pieces;
  for (const Token token : set[0].tokens()) pieces.push_back(search.Piece(token));
  entropies.resize(pieces.size());  // A trace that failed had a last step with no token.
  const std::vector<size_t> places = rule.In(pieces, entropies);
  const size_t samples = search.samples();
  Prefixes starts;
  for (const size_t place : places) starts.insert(starts.end(), samples, prefixes[place]);
  prefixes.clear();

  const auto draw_ending = [&](size_t index, const Prefix& prefix, const Distribution& next) {
    return DrawAncestrally(search, 1 + index % samples, prefix, next);
  };
  const Prefixes endings = co_await search.UnrollFrom(std::move(starts), draw_ending);
  for (size_t i = 0; i < endings.size(); ++i) {
    set.emplace_back(endings[i]).fork_position = places[i / samples];
  }
  co_return set;
}

size_t ExpectedSequences(const Settings& settings, size_t length) {
  return 1 + ForkPlaces(settings).Expected(length) * settings.Get(option::kSamples);
}

}  // namespace

Strategy ForkStrategy() {
  return {.name = "fork",
          .summary = "One trace, and `samples` fresh endings from each of several places in it.",
          .citation = "Bigelow et al. 2024, arXiv 2412.07961",
          .run = ForkTrace,
          .guarantee = Guarantee::kForks,
          .settings = {option::kForkAt, option::kForks},
          .validate = [](const Settings& settings) { static_cast<void>(ForkPlaces(settings)); },
          .unrolls = true,
          .expected_sequences = ExpectedSequences};
}

}  // namespace decodelab
