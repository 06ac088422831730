#include "decodelab/decoding/engine/thinking_budget.h"

#include <algorithm>

#include "decodelab/api/options.h"
#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"
#include "decodelab/decoding/answers/answer_reader.h"

namespace decodelab {

std::optional<ThinkingBudget> ReadThinkingBudget(const Settings& cell, const Encoder& encode,
                                                 std::span<const Token> end_tokens) {
  const int64_t tokens = cell.Get(option::kThinkingBudget);
  if (tokens < 0) return std::nullopt;
  const std::string end = cell.Get(option::kThinkingEnd);
  std::string force = cell.Get(option::kForce);
  if (force.empty() && end.empty()) {
    Refuse("thinking_budget has nothing to write; set `force` or thinking_end");
  }
  if (force.empty()) force = '\n' + end + "\n\n";

  ThinkingBudget budget{static_cast<size_t>(tokens),
                        {},
                        At("force", [&] { return encode(force); }),
                        static_cast<size_t>(cell.Get(option::kAnswerBudget))};
  for (const ThoughtTags& tags : TagsOfThoughts(end)) budget.ends.push_back(tags.end);
  for (const std::string& stop : cell.Get(option::kStop)) {
    if (force.find(stop) == std::string::npos) continue;
    Refuse(
        "the text that thinking_budget writes, '{}', holds the stop string '{}', so no answer "
        "could follow it; change `force` or `stop`",
        Printable(force), Printable(stop));
  }
  if (std::ranges::find_first_of(budget.force, end_tokens) != budget.force.end()) {
    Refuse("`force` holds one of the model's end tokens, so no answer could follow it");
  }
  return budget;
}

}  // namespace decodelab
