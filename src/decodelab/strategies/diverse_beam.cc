#include <algorithm>
#include <map>
#include <tuple>

#include "decodelab/api/error.h"
#include "decodelab/strategies/beam_state.h"
#include "decodelab/strategies/builtin.h"

namespace decodelab {
namespace {

const Option<int64_t> kGroups{
    "num_beam_groups", 0, "Groups that divide beam_width; 0 is one for each beam.", {0, 65536}};
const Option<double> kPenalty{
    "diversity_penalty",
    0.5,
    "Subtracted for each beam of an earlier group that chose the same token at this step.",
    {0, 1e6}};

void Validate(const Settings& settings) {
  const int64_t groups = settings.Get(kGroups);
  const int64_t width = settings.Get(option::kBeamWidth);
  if (groups > 0 && width % groups != 0) {
    throw UserError("num_beam_groups (" + std::to_string(groups) + ") must divide beam_width (" +
                    std::to_string(width) + ")");
  }
}

// Advances one group, given the candidates of each of its beams, and counts what it chose. As in
// the paper, the penalty steers this step's choice and is not carried along.
void AdvanceGroup(BeamState& group, std::span<const std::vector<Candidate>> candidates,
                  double penalty, std::map<Token, int>& chosen) {
  std::vector<Extension> best;
  for (size_t i = 0; i < candidates.size(); ++i) {
    for (const Candidate& child : candidates[i]) {
      const auto uses = chosen.find(child.token);
      const double cost = uses == chosen.end() ? 0 : penalty * uses->second;
      best.push_back({i, child, group.live()[i].logprob() + child.logprob - cost});
    }
  }
  std::ranges::sort(best, {}, [](const Extension& e) {
    return std::tuple(-e.score, e.candidate.token, e.parent);
  });
  best.resize(std::min(best.size(), 2 * group.width()));
  group.Advance(best);
  for (size_t i = 0; i < std::min(best.size(), group.width()); ++i) {
    ++chosen[best[i].candidate.token];
  }
}

Task<Prefixes> DiverseBeam(Search& search) {
  const size_t width = search.beam_width();
  const size_t count = search.settings().Get(kGroups) > 0 ? search.settings().Get(kGroups) : width;
  std::vector<BeamState> groups(count, BeamState(search, width / count));
  // A group wants twice its width, and the others can penalise at most the rest of the beam.
  const auto top = [&](size_t, const Distribution& next) {
    return next.Top(width + width / count);
  };
  while (true) {
    Prefixes live;
    for (const BeamState& group : groups) {
      live.insert(live.end(), group.live().begin(), group.live().end());
    }
    if (live.empty()) break;
    const auto candidates = co_await search.Map(live, top);
    std::span rest(candidates);
    std::map<Token, int> chosen;
    for (BeamState& group : groups) {
      const size_t beams = group.live().size();
      AdvanceGroup(group, rest.first(beams), search.settings().Get(kPenalty), chosen);
      rest = rest.subspan(beams);
    }
  }
  Prefixes all;
  for (const BeamState& group : groups) {
    all.insert(all.end(), group.pool().begin(), group.pool().end());
  }
  co_return groups[0].Rank(all, search.samples());
}

}  // namespace

Strategy DiverseBeamStrategy() {
  return {.name = "diverse_beam",
          .summary = "Beam search in groups, each steered away from the tokens of earlier ones.",
          .citation = "Vijayakumar et al. 2016, arXiv 1610.02424",
          .run = DiverseBeam,
          .guarantee = Guarantee::kDeterministic,
          .size = Size::kBeam,
          .settings = {kGroups, kPenalty, kLengthPenalty},
          .validate = Validate};
}

}  // namespace decodelab
