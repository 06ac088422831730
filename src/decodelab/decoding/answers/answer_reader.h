// Takes the answer out of a reply. docs/answers.md gives the main rules.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "decodelab/api/pattern.h"
#include "decodelab/api/settings.h"
#include "decodelab/decoding/answers/answer_type.h"

namespace decodelab {

// What all the replies to one prompt, in one cell, have in common.
struct ReplyContext {
  AnswerType type = AnswerType::kText;
  std::span<const std::string> stops{};
  bool is_chat = false;
  bool starts_in_thought = false;  // Whether the prompt opened a thought.
  // How the prompt starts each of its questions, such as "\nQ:". Empty if it has no such label.
  std::string next_question{};
  std::string answer_label{};  // The one that the prompt ends in, such as "Answer:"; or empty.
  bool has_examples = false;   // Whether that label is in the prompt more than once.
  bool is_yes_or_no = false;   // Whether the references are "yes" or "no".
};

struct ThoughtTags {
  std::string start;  // Empty if it is not known.
  std::string end;
};

// "</think>" closes "<think>". The default stands for the tags of other models too: Claude's,
// Magistral's and gpt-oss's.
std::vector<ThoughtTags> TagsOfThoughts(const std::string& end);

// Equal answers are equal strings, except under `math`. An answer is never an empty string. All
// text is valid UTF-8. Safe to share between threads.
class AnswerReader {
 public:
  // Reads `answer`, `answer_match`, `answer_type` and `thinking_end`, and refuses a bad pattern.
  explicit AnswerReader(const Settings& settings);

  [[nodiscard]] AnswerType type() const { return type_; }
  // Whether a cut keeps a reply from having an answer, unless it has announced one.
  [[nodiscard]] bool NeedsWholeReply(const ReplyContext& context) const;

  // `stops` are the cell's stop strings, and must outlive the result.
  [[nodiscard]] ReplyContext ContextOf(std::string_view prompt,
                                       std::span<const std::string> references,
                                       std::span<const std::string> stops, bool is_chat) const;
  // `is_cut` says that the text reached the token limit.
  [[nodiscard]] std::optional<std::string> Read(std::string_view text, bool is_cut,
                                                const ReplyContext& context) const;
  // The answers that the references of one prompt accept, sorted.
  [[nodiscard]] Strings Accepted(std::span<const std::string> references) const;

 private:
  enum class Match : uint8_t { kAuto, kFirst, kLast };

  [[nodiscard]] AnswerType TypeFor(std::span<const std::string> references) const;
  [[nodiscard]] std::optional<std::string_view> AfterThought(std::string_view text,
                                                             const ReplyContext& context) const;
  [[nodiscard]] std::optional<std::string> ReadByPattern(std::string_view reply, bool is_cut,
                                                         const ReplyContext& context) const;
  [[nodiscard]] std::optional<std::string> ReadByForm(std::string_view reply, bool is_cut,
                                                      const ReplyContext& context) const;

  std::optional<Pattern> pattern_;
  bool pattern_reads_thought_ = false;  // Whether it names `thinking_end` itself.
  Match match_ = Match::kAuto;
  AnswerType type_;
  std::vector<ThoughtTags> thoughts_;
};

// Whether a sample of this many tokens, which ended for its length, was cut by the cell's limit. A
// text that fits a `constraint` or a schema is whole, however it ended.
bool IsCutAt(size_t tokens, const Settings& cell);

}  // namespace decodelab
