#include "decodelab/results/measure/changes.h"

#include <algorithm>

#include "decodelab/base/hash.h"

namespace decodelab {
namespace {

uint64_t HashOfPromptTokens(const SavedSet& set) {
  return Hasher().Field(set.prompt_tokens).Short()[0];
}

}  // namespace

ChangeMarker::ChangeMarker(const fs::path& folder, const TaskPlan& plan)
    : plan_(plan), is_counterpart_(plan.cells.size()) {
  for (const CellTask& cell : plan.cells) {
    if (cell.counterpart) is_counterpart_[*cell.counterpart] = true;
  }
  if (std::ranges::count(is_counterpart_, true) == 0) return;
  const fs::path path = UnfinishedPath(folder);
  file_.exceptions(std::ios::failbit | std::ios::badbit);
  file_.open(path, std::ios::in | std::ios::out | std::ios::trunc | std::ios::binary);
  fs::remove(path);
}

void ChangeMarker::Keep(const SavedSet& set) {
  file_.seekp(0, std::ios::end);
  kept_[{set.cell, set.prompt_hash, set.repeat}] = {HashOfPromptTokens(set), file_.tellp(),
                                                    set.result.samples.size()};
  for (const Sample& sample : set.result.samples) {
    const size_t size = sample.tokens.size();
    file_.write(reinterpret_cast<const char*>(&size), sizeof(size));
    file_.write(reinterpret_cast<const char*>(sample.tokens.data()), size * sizeof(Token));
  }
}

std::vector<Token> ChangeMarker::ReadSample() {
  size_t size = 0;
  file_.read(reinterpret_cast<char*>(&size), sizeof(size));
  std::vector<Token> tokens(size);
  file_.read(reinterpret_cast<char*>(tokens.data()), size * sizeof(Token));
  return tokens;
}

void ChangeMarker::Mark(SavedSet& set) {
  if (is_counterpart_[set.cell]) Keep(set);
  const std::optional<size_t> counterpart = plan_.cells[set.cell].counterpart;
  if (!counterpart) return;
  const auto found = kept_.find({*counterpart, set.prompt_hash, set.repeat});
  if (found == kept_.end()) return;
  const Kept& first = found->second;
  if (first.hash_of_prompt_tokens != HashOfPromptTokens(set)) return;

  file_.seekg(first.start);
  for (size_t i = 0; i < set.result.samples.size(); ++i) {
    const std::vector<Token>& tokens = set.result.samples[i].tokens;
    const std::vector<Token> theirs = i < first.samples ? ReadSample() : std::vector<Token>();
    const auto first_change = std::ranges::mismatch(tokens, theirs).in1;
    set.marks.changed.push_back(tokens == theirs ? 0 : 1);
    set.marks.unchanged_tokens.push_back(static_cast<double>(first_change - tokens.begin()));
  }
}

}  // namespace decodelab
