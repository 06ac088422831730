#include "decodelab/results/measure/changes.h"

#include <algorithm>

namespace decodelab {

ChangeMarker::ChangeMarker(const TaskPlan& plan) : plan_(plan) {
  for (size_t c = 0; c < plan.cells.size(); ++c) {
    if (const std::optional<size_t> counterpart = plan.cells[c].counterpart) {
      last_readers_[*counterpart] = c;
    }
  }
}

void ChangeMarker::Mark(SavedSet& set) {
  if (std::exchange(cell_, set.cell) != set.cell) {
    std::erase_if(kept_, [&](const auto& each) { return last_readers_.at(each.first) < cell_; });
  }
  const std::pair place(set.prompt_hash, set.repeat);
  const std::vector<Sample>& samples = set.result.samples;
  if (last_readers_.contains(cell_)) {
    Drawn& drawn = kept_[cell_][place];
    drawn.prompt.assign(set.prompt_tokens.begin(), set.prompt_tokens.end());
    for (const Sample& sample : samples) drawn.samples.push_back(sample.tokens);
  }

  const std::optional<size_t> counterpart = plan_.cells[cell_].counterpart;
  if (!counterpart || !kept_[*counterpart].contains(place)) return;
  const Drawn& first = kept_[*counterpart].at(place);
  if (!std::ranges::equal(first.prompt, set.prompt_tokens)) return;
  for (size_t i = 0; i < samples.size(); ++i) {
    const std::vector<Token>& tokens = samples[i].tokens;
    std::span<const Token> theirs;
    if (i < first.samples.size()) theirs = first.samples[i];
    const auto first_change = std::ranges::mismatch(tokens, theirs).in1;
    set.marks.changed.push_back(std::ranges::equal(tokens, theirs) ? 0 : 1);
    set.marks.unchanged_tokens.push_back(static_cast<double>(first_change - tokens.begin()));
  }
}

}  // namespace decodelab
