#include "decodelab/results/measure/choice_marks.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/log.h"
#include "decodelab/base/values.h"
#include "decodelab/decoding/answers/answer_form.h"

namespace decodelab {
namespace {

using Naming = ChoiceMarker::Naming;

constexpr std::array<std::string_view, 4> kWordsForNamings{"label", "text", "letter", "index"};

// The index of the choice that the reference names in this way, if any.
std::optional<size_t> ChoiceNamed(std::string_view reference, Naming naming,
                                  const Choices& choices) {
  double index = -1;
  if (naming == Naming::kText || naming == Naming::kLabel) {
    const Strings& names = naming == Naming::kText ? choices.texts : choices.labels;
    const auto found = std::ranges::find(names, Trim(reference), Trim);
    if (found != names.end()) index = static_cast<double>(found - names.begin());
  } else if (naming == Naming::kIndex) {
    index = ParseNumber(reference).value_or(-1);
  } else if (const std::optional<std::string> letter = ChoiceForm().Alone(Trim(reference))) {
    index = letter->front() - 'a';
  }
  const bool is_choice = index >= 0 && index < static_cast<double>(choices.texts.size());
  if (!is_choice || index != std::floor(index)) return std::nullopt;
  return static_cast<size_t>(index);
}

// A record may accept several wordings of its answer, such as "yen" and "Japanese yen". If one is
// the text of a choice, those that name no choice in any way are passed over.
Strings ReferencesToChoices(const PromptInfo& prompt, const Choices& choices) {
  Strings references(prompt.references.begin(), prompt.references.end());
  const auto is_text = [&](const std::string& reference) {
    return ChoiceNamed(reference, Naming::kText, choices).has_value();
  };
  if (std::ranges::none_of(references, is_text)) return references;
  std::erase_if(references, [&](const std::string& reference) {
    return std::ranges::none_of(
        std::array{Naming::kLabel, Naming::kText, Naming::kLetter, Naming::kIndex},
        [&](Naming naming) { return ChoiceNamed(reference, naming, choices).has_value(); });
  });
  return references;
}

}  // namespace

// A file names all its choices in one way, so the other records tell whether a reference such as 2
// is a text or an index. If no way fits them all, a reference that departs from the commonest way
// is refused.
ChoiceMarker::ChoiceMarker(std::string field, std::span<const PromptInfo> prompts,
                           const std::string& answer_type)
    : field_(std::move(field)), namings_{kLabel, kText, kLetter, kIndex} {
  if (answer_type == "choice") {
    namings_ = {kLabel, kLetter, kIndex};
  } else if (answer_type != option::kAnswerType.fallback) {
    namings_ = {kText};
  }
  std::map<Naming, size_t> misfits;
  for (const PromptInfo& prompt : prompts) {
    const Choices choices = ReadChoices(prompt, field_);
    most_choices_ = std::max(most_choices_, choices.texts.size());
    for (const std::string& reference : ReferencesToChoices(prompt, choices)) {
      for (const Naming each : namings_) {
        misfits[each] += ChoiceNamed(reference, each, choices) ? 0 : 1;
      }
    }
  }
  const Naming commonest =
      std::ranges::min(namings_, {}, [&](Naming each) { return misfits[each]; });
  std::erase_if(namings_, [&](Naming each) { return each != commonest && misfits[each] > 0; });
  if (commonest == kLabel) namings_ = {kLabel};  // The record's own labels settle it.

  // RightChoices refuses a bad reference, so this also checks each before anything is decoded.
  bool names_a_first_choice = false;
  for (const PromptInfo& prompt : prompts) {
    if (RightChoices(prompt, ReadChoices(prompt, field_)).front()) names_a_first_choice = true;
  }
  if (namings_ == std::vector{kIndex} && !names_a_first_choice) {
    Warn(
        "the references are read as indexes from 0, but none is 0; if they count from 1, write "
        "them as letters");
  }
}

std::vector<bool> ChoiceMarker::RightChoices(const PromptInfo& prompt,
                                             const Choices& choices) const {
  std::vector<bool> right(choices.texts.size());
  for (const std::string& reference : ReferencesToChoices(prompt, choices)) {
    std::optional<std::string_view> text;
    for (const Naming naming : namings_) {
      const std::optional<size_t> named = ChoiceNamed(reference, naming, choices);
      if (!named) continue;
      if (text && *text != Trim(choices.texts[*named])) {
        Refuse(
            "prompt '{}': the reference '{}' is the text of one choice, and the {} of another; set "
            "answer_type to text for the first, or to choice for the second",
            prompt.id, Shortened(reference), kWordsForNamings.at(naming));
      }
      text = Trim(choices.texts[*named]);
    }
    if (!text) {
      Refuse(
          "prompt '{}': the reference '{}' names none of its {} by its {}. All references must "
          "give a text, a label, a letter from A, or an index from 0, and all the same one of "
          "those",
          prompt.id, Shortened(reference), Count(choices.texts.size(), "choice"), DescribeNaming());
    }
    for (size_t i = 0; i < choices.texts.size(); ++i) {
      right[i] = right[i] || Trim(choices.texts[i]) == *text;
    }
  }
  return right;
}

void ChoiceMarker::Mark(SavedSet& set, bool by_references) const {
  const Choices choices = ReadChoices(set.prompt(), field_);
  std::vector<bool> right;
  if (by_references) right = RightChoices(set.prompt(), choices);
  Marks& marks = set.marks;
  marks.can_be_right = by_references && !set.references.empty();
  marks.answers.clear();
  marks.correct.clear();
  for (const Sample& sample : set.result.samples) {
    const size_t index = sample.choice_index.value_or(choices.texts.size());
    if (index >= choices.texts.size()) {
      Refuse("a sample of prompt '{}' lacks its `choice_index`", set.prompt_id);
    }
    const std::string_view text = Trim(choices.texts[index]);
    marks.answers.emplace_back(text.empty() ? choices.texts[index] : text);
    if (!by_references) continue;
    const double correct = right[index] ? 1 : 0;
    marks.correct.push_back(marks.can_be_right ? correct : NAN);
  }
}

std::string ChoiceMarker::DescribeNaming() const {
  std::vector<std::string_view> words;
  for (const Naming naming : namings_) words.push_back(kWordsForNamings.at(naming));
  return fmt::format("{}", fmt::join(words, " or "));
}

}  // namespace decodelab
