#include <algorithm>

#include "decodelab/decoding/strategies/beam_state.h"
#include "decodelab/decoding/strategies/builtin.h"

namespace decodelab {
namespace {

Task<Prefixes> RankChoices(Search& search) {
  Prefixes choices = co_await search.FollowEach(search.choices());
  for (size_t i = 0; i < choices.size(); ++i) choices[i].choice_index = i;
  const double penalty = search.settings().Get(kLengthPenalty);
  const auto score = [penalty](const Prefix& choice) { return PenalizedLogprob(choice, penalty); };
  std::ranges::stable_sort(choices, std::greater(), score);
  co_return choices;
}

}  // namespace

Strategy ChoicesStrategy() {
  return {.name = "choices",
          .summary = "Each of a record's choices, scored after the prompt, the likeliest first.",
          .run = RankChoices,
          .guarantee = Guarantee::kDeterministic,
          .size = Size::kOne,
          .settings = {option::kChoicesField, option::kChoicesDelimiter, kLengthPenalty},
          .needs_choices = true};
}

}  // namespace decodelab
