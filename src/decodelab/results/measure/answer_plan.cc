// The part of a TaskPlan that says how answers are read, and the checks on the references.
#include <algorithm>
#include <map>

#include "decodelab/base/errors.h"
#include "decodelab/base/json.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/log.h"
#include "decodelab/decoding/answers/math_verify.h"
#include "decodelab/experiment/prompts/choices.h"
#include "decodelab/experiment/prompts/prompts.h"
#include "decodelab/results/measure/task_plan.h"

namespace decodelab {
namespace {

// The least reference, if every one is a single digit.
std::optional<char> LeastIndex(std::span<const PromptInfo> prompts) {
  std::optional<char> least;
  for (const PromptInfo& prompt : prompts) {
    for (const std::string& reference : prompt.references) {
      const std::string_view digit = Trim(reference);
      if (digit.size() != 1 || digit[0] < '0' || digit[0] > '9') return std::nullopt;
      least = std::min(least.value_or('9'), digit[0]);
    }
  }
  return least;
}

void CheckUnusableReferences(std::span<const PromptInfo> prompts, const TaskPlan& plan) {
  PromptIds unusable;
  for (const PromptInfo& prompt : prompts) {
    if (plan.reader.value().Accepted(prompt.references).empty()) {
      unusable.Add(std::string(prompt.id));
    }
  }
  if (unusable.empty()) return;
  Warn(fmt::format(
      "no reference of {} holds an answer under answer_type: {}, so its samples are not marked",
      unusable.Show(), plan.answer_keys.Get(option::kAnswerType)));
}

// Only the keys that a cell recorded are compared, since later ones did not exist when it ran.
void WarnOfOtherAnswerKeys(const Design& design, const Settings& now) {
  const auto is_stale = [&](const Cell& cell) {
    const auto differs = [&](const auto& key) { return *now.Find(key.first) != key.second; };
    return cell.answer_keys && std::ranges::any_of(cell.answer_keys->values(), differs);
  };
  const auto stale = std::ranges::find_if(design.cells, is_stale);
  if (stale == design.cells.end()) return;
  Warn(fmt::format(
      "'{}' read its answers with other keys while it decoded, so its sets may have stopped too "
      "early for these; use `run` to decode them again",
      stale->label));
}

// Without a pattern, the answer is the whole JSON text, unless it has a property "answer".
void RefuseObjectsAgainstWords(const Design& design, std::span<const PromptInfo> prompts,
                               const TaskPlan& plan) {
  if (!plan.answer_keys.Get(option::kAnswer).empty()) return;
  const auto has_json_reference = [](const PromptInfo& prompt) {
    return std::ranges::any_of(prompt.references, &Json::is_structured, TryParseJson);
  };
  for (const Cell& cell : design.cells) {
    const auto* text = std::get_if<std::string>(cell.columns.Find(option::kJsonSchema.name));
    const Json schema = text != nullptr ? TryParseJson(*text) : Json();
    if (!schema.contains("properties") || schema["properties"].empty()) continue;
    const Json& properties = schema["properties"];
    if (!properties.is_object() || properties.contains("answer")) continue;
    if (std::ranges::any_of(prompts, has_json_reference)) return;
    Refuse(
        "json_schema gives objects, and the references are words, so no text could be right. Name "
        "the property that holds the answer, as in answer: '\"{}\": ?\"([^\"]*)\"'",
        Shortened(properties.begin().key()));
  }
}

void PlanChoices(const Design& design, std::span<const PromptInfo> prompts,
                 const TaskOptions& options, TaskPlan& plan) {
  std::map<std::string, std::shared_ptr<const ChoiceMarker>> markers;  // By field.
  for (size_t c = 0; c < design.cells.size(); ++c) {
    if (!design.cells[c].uses_choices) continue;
    const std::string field = design.cells[c].columns.Get(option::kChoicesField);
    std::shared_ptr<const ChoiceMarker>& marker = markers[field];
    if (!marker) {
      std::vector<PromptInfo> questions;
      for (PromptInfo each : prompts) {
        if (!plan.marks_answers()) each.references = {};
        if (HasChoices(each, field)) questions.push_back(each);
      }
      marker = std::make_shared<ChoiceMarker>(field, questions,
                                              options.answer_keys.Get(option::kAnswerType));
    }
    plan.cells[c].choices = marker;
  }
}

}  // namespace

void PlanAnswers(const Design& design, std::span<const PromptInfo> prompts,
                 const TaskOptions& options, TaskPlan& plan) {
  PlanChoices(design, prompts, options, plan);
  const std::span<const PromptInfo> with_texts = plan.only_choices() ? prompts.first(0) : prompts;
  plan.answer_keys = AnswerKeysIn(ResolveAnswerType(options.answer_keys, with_texts));
  plan.chose_answer_type =
      options.answer_keys.Get(option::kAnswerType) == option::kAnswerType.fallback;
  const AnswerType type = plan.reader.emplace(plan.answer_keys).type();
  if (type == AnswerType::kMath) RequireMathVerify();
  WarnOfOtherAnswerKeys(design, plan.answer_keys);
  plan.cuts_lose_answers = std::ranges::any_of(design.cells, [&](const Cell& cell) {
    return !cell.uses_choices &&
           plan.reader->NeedsWholeReply({.type = type, .is_chat = cell.is_chat}) &&
           IsCutAt(SIZE_MAX, cell.columns);
  });

  if (plan.marks_answers() && !plan.only_choices()) {
    const std::optional<char> least = LeastIndex(prompts);
    plan.may_have_indexes = least && plan.chose_answer_type;
    if (type == AnswerType::kChoice && least > '0') {
      Refuse(
          "under answer_type: choice the references are indexes, but none is 0, so {} may stand "
          "for either of two letters; write the references as letters",
          *least);
    }
    CheckUnusableReferences(prompts, plan);
    if (type == AnswerType::kText) RefuseObjectsAgainstWords(design, prompts, plan);
  }
  if (!plan.has_marks() && !prompts.empty() && prompts[0].Field("answer")) {
    Warn(fmt::format(
        "there are no references, so no answer is marked right or wrong; if the field `answer` "
        "holds them, {}",
        plan.has_model ? "`run` with reference_field: answer" : "add reference_field=answer"));
  }
}

std::string DescribeMarking(const TaskPlan& plan) {
  static const std::map<AnswerType, std::string_view> kWords{
      {AnswerType::kText, "text"},
      {AnswerType::kNumber, "numbers"},
      {AnswerType::kChoice, "the letters of choices"},
      {AnswerType::kMath, "mathematics"},
      {AnswerType::kExact, "exact text"}};
  if (!plan.correct_by.empty()) {
    return fmt::format("A sample is right if {} is true of it.", Printable(plan.correct_by));
  }
  if (plan.only_choices()) {
    return fmt::format(
        "The answer is the likeliest choice. A reference names the right one by its {}.",
        plan.cells[0].choices->DescribeNaming());
  }
  const AnswerType type = plan.reader.value().type();
  return fmt::format("Answers are compared as {} (answer_type: {}{}).", kWords.at(type),
                     NameOf(type), plan.chose_answer_type ? ", chosen from the references" : "");
}

}  // namespace decodelab
