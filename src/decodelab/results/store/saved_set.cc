#include "decodelab/results/store/saved_set.h"

#include <algorithm>

#include "decodelab/base/hash.h"

namespace decodelab {

PromptHasher::PromptHasher(const Design& design)
    : prompts_swept_(std::ranges::count(design.columns, option::kPrompts.name) > 0) {
  if (!prompts_swept_) return;
  for (const Cell& cell : design.cells) lists_.push_back(cell.columns.Get(option::kPrompts));
}

uint64_t PromptHasher::Hash(const SavedSet& set, const std::string& prompt_text,
                            std::optional<size_t> number) {
  if (set.cell == cell_ && set.prompt_id == prompt_id_) return hash_;
  if (set.cell != cell_) {
    occurrences_.clear();
    count_ = 0;
  }
  ++count_;
  cell_ = set.cell;
  prompt_id_ = set.prompt_id;

  if (prompts_swept_ && prompt_id_ == std::to_string(number.value_or(count_))) {
    const uint64_t own_text = Hasher().Field("text").Field(prompt_text).Short()[0];
    const uint64_t text = texts_[lists_[cell_]].try_emplace(prompt_id_, own_text).first->second;
    hash_ = Chain(text, occurrences_[text]++);
  } else {
    hash_ = Hasher().Field("id").Field(prompt_id_).Short()[0];
  }
  return hash_;
}

}  // namespace decodelab
