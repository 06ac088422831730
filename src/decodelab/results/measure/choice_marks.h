// Marks the sets of `choices`. A reference names the right choice by its text, its letter, its
// index, or the label that its record gives it.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "decodelab/experiment/prompts/choices.h"
#include "decodelab/results/store/saved_set.h"

namespace decodelab {

class ChoiceMarker {
 public:
  enum Naming : uint8_t { kLabel, kText, kLetter, kIndex };

  // For the choices in `field`. It refuses a reference that names no choice, or could name two.
  // `answer_type` settles the second: `choice` means a letter or an index, and `text` a text.
  ChoiceMarker(std::string field, std::span<const PromptInfo> prompts,
               const std::string& answer_type);

  // Each sample's answer is its choice. Only if `by_references` is it also marked right or wrong.
  void Mark(SavedSet& set, bool by_references) const;
  // Completes "A reference names the right one by its ...".
  [[nodiscard]] std::string DescribeNaming() const;
  [[nodiscard]] size_t most_choices() const { return most_choices_; }  // Of any one record.

 private:
  // For each choice, whether a reference names it.
  [[nodiscard]] std::vector<bool> RightChoices(const PromptInfo& prompt,
                                               const Choices& choices) const;

  std::string field_;
  std::vector<Naming> namings_;  // Those that the references may use.
  size_t most_choices_ = 0;
};

}  // namespace decodelab
