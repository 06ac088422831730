#include "decodelab/decoding/strategies/beam_state.h"
#include "decodelab/decoding/strategies/builtin.h"

namespace decodelab {
namespace {

Task<Prefixes> Beam(Search& search) {
  BeamState beam(search, search.beam_width());
  const size_t wanted = beam.candidates();
  const auto children = [&](size_t i, const Distribution& next) {
    std::vector<Scored> scored;
    for (const Candidate& child : next.Top(wanted)) {
      scored.push_back({child, beam.live()[i].logprob() + child.logprob});
    }
    return scored;
  };
  while (!beam.live().empty()) {
    const std::vector<Extension> best = co_await search.Best(beam.live(), wanted, children);
    beam.Advance(best);
  }
  co_return beam.Rank(beam.pool(), search.samples());
}

}  // namespace

Strategy BeamStrategy() {
  return {.name = "beam",
          .summary = "Beam search, as in transformers with early_stopping=False.",
          .run = Beam,
          .guarantee = Guarantee::kDeterministic,
          .size = Size::kBeam,
          .settings = {kLengthPenalty}};
}

}  // namespace decodelab
