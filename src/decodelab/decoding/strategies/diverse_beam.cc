#include <algorithm>
#include <map>
#include <tuple>

#include "decodelab/api/error.h"
#include "decodelab/decoding/strategies/beam_state.h"
#include "decodelab/decoding/strategies/builtin.h"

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

// The choices of one step, which the groups make in turn. As in the paper, the penalty steers this
// step's choice and is not carried along.
class GroupStep {
 public:
  explicit GroupStep(double penalty) : penalty_(penalty) {}

  // Takes the candidates of the group's next beam. After those of its last, the group advances.
  void Offer(BeamState& group, size_t beam, std::span<const Candidate> candidates) {
    for (const Candidate& child : candidates) {
      const auto uses = chosen_.find(child.token);
      const double cost = uses == chosen_.end() ? 0 : penalty_ * uses->second;
      best_.push_back({beam, child, group.live()[beam].logprob() + child.logprob - cost});
    }
    const auto order = [](const Extension& e) {
      return std::tuple(-e.score, e.candidate.token, e.parent);
    };
    const size_t wanted = group.candidates();
    if (best_.size() > wanted) {
      std::ranges::nth_element(best_, best_.begin() + wanted, {}, order);
      best_.resize(wanted);
    }
    if (beam + 1 < group.live().size()) return;

    std::ranges::sort(best_, {}, order);
    group.Advance(best_);
    for (size_t i = 0; i < std::min(best_.size(), group.width()); ++i) {
      ++chosen_[best_[i].candidate.token];
    }
    best_.clear();
  }

 private:
  double penalty_;
  std::map<Token, int> chosen_;  // How many beams of the earlier groups chose each token.
  std::vector<Extension> best_;  // Of the group whose turn it is.
};

Task<Prefixes> DiverseBeam(Search& search) {
  const size_t width = search.beam_width();
  const size_t groups_asked = search.settings().Get(kGroups);
  const size_t group_count = groups_asked > 0 ? groups_asked : width;
  const size_t group_width = width / group_count;
  std::vector<BeamState> groups(group_count, BeamState(search, group_width));

  // The other groups can penalise at most as many tokens as they have beams.
  const size_t candidates_each = groups[0].candidates() + (width - group_width);
  const auto top = [&](size_t, const Distribution& next) { return next.Top(candidates_each); };
  // The candidates of all beams would grow as the square of the width, so a wide search asks for
  // them a batch of beams at a time.
  const size_t beams_at_once = std::max<size_t>(128, (1 << 20) / candidates_each);

  while (true) {
    Prefixes live;
    std::vector<std::pair<BeamState*, size_t>> places;  // Each one's group, and its index there.
    for (BeamState& group : groups) {
      for (size_t beam = 0; beam < group.live().size(); ++beam) {
        live.push_back(group.live()[beam]);
        places.emplace_back(&group, beam);
      }
    }
    if (live.empty()) break;
    GroupStep step(search.settings().Get(kPenalty));
    for (size_t first = 0; first < live.size(); first += beams_at_once) {
      const size_t count = std::min(beams_at_once, live.size() - first);
      const Prefixes batch(live.begin() + first, live.begin() + first + count);
      const auto candidates = co_await search.Map(batch, top);
      for (size_t i = 0; i < count; ++i) {
        const auto [group, beam] = places[first + i];
        step.Offer(*group, beam, candidates[i]);
      }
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
