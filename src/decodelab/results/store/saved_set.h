// A set as the tables get it.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>

#include "decodelab/api/metric.h"
#include "decodelab/base/set_result.h"
#include "decodelab/experiment/cell.h"

namespace decodelab {

// The name of the column that holds the judge's scores.
constexpr const char* kJudgeColumn = "judge_logprob";
// That column, without its `score`.
inline SampleScorer JudgeColumn() {
  return {.name = kJudgeColumn,
          .summary = "The judge's log-probability of the text and its end, after its prompt.",
          .range = {.max = 0}};
}

// What the analysis adds to the samples of a set. A list has an entry for each sample.
struct Marks {
  std::vector<std::optional<std::string>> answers;  // Empty if none are wanted.
  bool can_be_right = false;  // Whether `correct_by` is set, or some reference holds an answer.
  // 1 or 0, or else NaN for all. Empty if nothing marks any prompt.
  std::vector<double> correct;
  std::map<std::string, std::vector<double>> columns;  // NaN where undefined.
  std::vector<double> unjudged{};  // 1 if math-verify gave up on it. Empty for other answers.
  // How many replies are wrong as text, but have a right answer among their words.
  size_t sentences_with_reference = 0;
  size_t without_truth = 0;  // How many texts are wrong since `correct_by` has no value for them.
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
  Marks marks{};

  [[nodiscard]] PromptInfo prompt() const {
    return {prompt_id, prompt_text, references, prompt_fields};
  }
};

// Gets sets by cell, prompt and repeat, a few megabytes at a time.
using SetVisitor = std::function<void(std::span<SavedSet>)>;
// Hands all the sets to a visitor. Each call gives the same ones again.
using SetSource = std::function<void(const SetVisitor&)>;

// Decides which prompts of different cells are the same one.
//
// The id decides, with one exception. Where `prompts` is swept, an id that is just the record's
// number, as a default id is, says nothing about another list. There the text decides: the one
// that the first cell of that list has, since a template or a chat changes the text of the others.
class PromptHasher {
 public:
  explicit PromptHasher(const Design& design);

  // Sets must come in their order. `number` is that of the prompt in its list, from 1. If it is not
  // known, the prompts are counted.
  uint64_t Hash(const SavedSet& set, const std::string& prompt_text, std::optional<size_t> number);

 private:
  bool prompts_swept_;
  Strings lists_;  // By cell: its value of `prompts`, if that is swept.
  // The hash of each prompt's first text, by list and id.
  std::map<std::string, std::unordered_map<std::string, uint64_t>> texts_;
  size_t cell_ = SIZE_MAX;
  std::string prompt_id_;
  size_t count_ = 0;  // Of the cell's prompts so far.
  uint64_t hash_ = 0;
  std::unordered_map<uint64_t, size_t> occurrences_;  // Of each text in the cell so far.
};

}  // namespace decodelab
