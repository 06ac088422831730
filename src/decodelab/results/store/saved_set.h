// A set with its prompt and its marks, as the analysis reads it.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <tuple>

#include "decodelab/api/metric.h"
#include "decodelab/base/set_result.h"
#include "decodelab/experiment/cell.h"

namespace decodelab {

// The name of the column that holds the judge's scores.
constexpr const char* kJudgeColumn = "judge_logprob";
// Describes that column. JudgeSets adds the function that gives its values.
inline SampleScorer JudgeColumn() {
  return {.name = kJudgeColumn,
          .summary = "The judge's log-probability of the text and its end, after its prompt.",
          .range = {.max = 0}};
}

// What the endings from one place of a trace came to.
struct Fork {
  struct Outcome {
    std::optional<std::string> answer;
    double correct;  // 1 or 0, or NaN if nothing marks it.
    double share;    // Of the endings.
  };

  size_t position;
  std::vector<Outcome> outcomes{};  // The commonest first.
};

// What the analysis adds to the samples of a set. A list has an entry for each sample.
struct Marks {
  std::vector<std::optional<std::string>> answers;  // Empty if none are wanted.
  bool can_be_right = false;  // Whether `correct_by` is set, or some reference holds an answer.
  // 1 or 0, or NaN if nothing marks this prompt. Empty if nothing marks any prompt.
  std::vector<double> correct;
  std::map<std::string, std::vector<double>> columns;  // NaN where undefined.
  std::vector<double> unjudged{};  // 1 where math-verify gave up. Empty unless it is used.
  // How many replies are wrong as text, but have a right answer among their words.
  size_t sentences_with_reference = 0;
  size_t without_truth = 0;  // How many texts are wrong since `correct_by` has no value for them.
  // Against the sample in the same place of the cell's counterpart. Both are empty without one.
  std::vector<double> changed{};
  std::vector<double> unchanged_tokens{};
  size_t endings = 0;  // Of a fork. CollapseForks counts them, and those cut before an answer.
  size_t cut_endings = 0;
  std::vector<Fork> forks{};  // By position. CollapseForks fills it in.
};

struct SavedSet {
  size_t cell = 0;
  std::string prompt_id;
  size_t repeat = 0;
  SetResult result{};  // It may have no samples.
  std::span<const std::string> references{};
  uint64_t prompt_hash = 0;  // Equal across cells only for the same prompt.
  std::span<const Token> prompt_tokens{};
  std::string_view prompt_text{};
  std::string_view prompt_fields = "{}";
  const Settings* settings = nullptr;  // The columns of its cell. Null for another engine's texts.
  std::string_view tokenizer_hash{};   // Says whose tokens the prompt and the samples have.
  Marks marks{};

  // No two sets of an experiment have the same place.
  [[nodiscard]] auto place() const { return std::tie(cell, prompt_id, repeat); }
  [[nodiscard]] PromptInfo prompt() const {
    return {prompt_id, prompt_text, references, prompt_fields};
  }
};

// Receives sets in the order of cell, prompt and repeat, a few megabytes at a time.
using SetVisitor = std::function<void(std::span<SavedSet>)>;
// Hands all the sets to a visitor. Each call gives the same ones again.
using SetSource = std::function<void(const SetVisitor&)>;

}  // namespace decodelab
