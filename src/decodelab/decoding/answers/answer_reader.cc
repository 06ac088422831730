#include "decodelab/decoding/answers/answer_reader.h"

#include <algorithm>
#include <set>

#include "decodelab/api/options.h"
#include "decodelab/base/strings.h"
#include "decodelab/decoding/answers/announcement.h"
#include "decodelab/decoding/answers/lines.h"
#include "decodelab/decoding/constraints/json_schema.h"

namespace decodelab {
namespace {

const AnswerForm& FormOf(AnswerType type) {
  if (type == AnswerType::kNumber) return NumberForm();
  if (type == AnswerType::kChoice) return ChoiceForm();
  if (type == AnswerType::kMath) return ExpressionForm();
  return type == AnswerType::kExact ? ExactForm() : WordsForm();
}

bool IsOfWords(AnswerType type) { return type == AnswerType::kText || type == AnswerType::kExact; }

// A match that holds nothing is passed over, so that `(.*)` does not end on the empty match that
// follows a text. So is one that `counts` rejects.
std::string_view SearchForAnswer(const Pattern& pattern, std::string_view text, bool last,
                                 const auto& counts) {
  std::string_view answer;
  for (size_t from = 0; from < text.size();) {
    const std::optional<Pattern::Capture> found = pattern.FindCapture(text, from);
    if (!found) break;
    if (found->group.end > found->group.begin && counts(*found)) {
      answer = Matched(text, found->group);
      if (!last) break;
    }
    const bool advanced = found->whole.end > from;
    from = advanced ? found->whole.end : from + FirstCharacter(text.substr(from)).size();
  }
  return answer;
}

std::string_view BeforeFirstStop(std::string_view text, std::span<const std::string> stops) {
  size_t end = text.size();
  for (const std::string& stop : stops) end = std::min(end, text.find(stop));
  return text.substr(0, end);
}

// After a plain prompt, a model may go on to make up a question and answer it. Its reply ends
// there.
std::string_view BeforeNextQuestion(std::string_view reply, const ReplyContext& context) {
  if (!context.next_question.empty()) reply = reply.substr(0, reply.find(context.next_question));
  const auto [first_line, rest] = SplitFirstLine(reply);
  const size_t label = rest.find(context.answer_label);
  if (context.answer_label.empty() || label == std::string_view::npos) return reply;

  // With no examples to follow, the label may instead end the working of the prompt's own question.
  const std::string_view between = rest.substr(0, label);
  const bool answered_at_once = FormOf(context.type).Opening(reply).has_value();
  if (!context.has_examples && !answered_at_once && between.find('?') == std::string_view::npos) {
    return reply;
  }
  // The question is the paragraph of the label, or else the line before it.
  size_t question = between.rfind("\n\n");
  if (question == std::string_view::npos) {
    question = between.substr(0, between.rfind('\n')).rfind('\n');
  }
  const size_t kept = question == std::string_view::npos ? 0 : question;
  return reply.substr(0, reply.size() - rest.size() + kept);
}

// "Yes, because" and "No. It is" are answered by their first word.
std::string YesOrNo(std::string answer) {
  static const Pattern kWord(R"(^(?:yes|no|true|false)(?=[,.!:;—–]| [-—–] |\z))", "answer");
  answer.resize(kWord.MatchEnd(answer).value_or(answer.size()));
  return answer;
}

// An instruction such as "reason in <think> tags" opens no thought, since a word leads up to it.
bool EndsInThought(std::string_view prompt, const ThoughtTags& tags) {
  const auto& [start, end] = tags;
  static const Pattern kWordBefore(R"([\p{L}\p{N},]\h\z|["'`“]\z)", "thinking_end");
  const size_t opened = start.empty() ? std::string_view::npos : prompt.rfind(start);
  if (opened == std::string_view::npos) return false;
  std::string_view before = prompt.substr(0, opened);
  return prompt.find(end, opened) == std::string_view::npos &&
         !kWordBefore.FoundIn(PopLastLine(before));
}

// Under `choice`, a reference from 0 to 25 is the index of its letter.
std::optional<std::string> LetterAtIndex(std::string_view reference) {
  static const Pattern kIndex(R"(^(?:1?[0-9]|2[0-5])\z)", "reference");
  const std::string index(Trim(reference));
  if (!kIndex.FoundIn(index)) return std::nullopt;
  return std::string(1, static_cast<char>('a' + std::stoi(index)));
}

std::optional<std::string> ReadReference(std::string_view reference, AnswerType type) {
  const AnswerForm& form = FormOf(type);
  if (auto announced = AnnouncedAnswer(reference, form, /*is_cut=*/false)) return announced;
  if (type == AnswerType::kNumber) return form.Search(reference, /*last=*/true);
  if (type == AnswerType::kChoice) {
    if (std::optional<std::string> letter = LetterAtIndex(reference)) return letter;
  }
  if (type == AnswerType::kMath) {
    if (std::optional<std::string> alone = form.Alone(reference)) return alone;
  }
  return form.Whole(reference);
}

}  // namespace

std::vector<ThoughtTags> TagsOfThoughts(const std::string& end) {
  if (end.empty()) return {};
  const size_t slash = end.find('/');
  std::vector<ThoughtTags> tags{
      {slash == std::string::npos ? "" : std::string(end).erase(slash, 1), end}};
  if (end != option::kThinkingEnd.fallback) return tags;
  tags.insert(tags.end(), {{"<thinking>", "</thinking>"},
                           {"[THINK]", "[/THINK]"},
                           {"<|channel|>analysis", "<|channel|>final<|message|>"}});
  return tags;
}

AnswerReader::AnswerReader(const Settings& settings)
    : type_(ParseAnswerType(settings.Get(option::kAnswerType))),
      thoughts_(TagsOfThoughts(settings.Get(option::kThinkingEnd))) {
  const std::string pattern = settings.Get(option::kAnswer);
  if (!pattern.empty()) pattern_.emplace(pattern, "answer");
  pattern_reads_thought_ =
      !thoughts_.empty() &&
      ReplaceAll(pattern, "\\", "").find(thoughts_[0].end) != std::string::npos;
  const std::string match = settings.Get(option::kAnswerMatch);
  if (match == "first") match_ = Match::kFirst;
  if (match == "last") match_ = Match::kLast;
}

bool AnswerReader::NeedsWholeReply(const ReplyContext& context) const {
  if (context.is_chat) return true;
  if (pattern_) return match_ == Match::kLast;
  return match_ != Match::kFirst && !IsOfWords(context.type);
}

AnswerType AnswerReader::TypeFor(std::span<const std::string> references) const {
  if (type_ != AnswerType::kMath) return type_;
  std::set<AnswerType> types;
  for (const std::string& reference : references) types.insert(TypeAmongMathematics(reference));
  if (types.contains(AnswerType::kText) && !types.contains(type_)) return AnswerType::kText;
  return types.size() == 1 ? *types.begin() : type_;
}

ReplyContext AnswerReader::ContextOf(std::string_view prompt,
                                     std::span<const std::string> references,
                                     std::span<const std::string> stops, bool is_chat) const {
  static const Pattern kQuestionLabel(R"((?m)^(?:Q|Question|Problem):)", "answer");
  static const Pattern kAnswerLabel(R"(\b(?:\p{L}++:|answer is)\z)", "answer");
  static const Pattern kYesOrNo(R"((?i)^\s*+(?:yes|no|true|false)[.\s]*+\z)", "reference");
  const auto is_open = [&](const ThoughtTags& tags) { return EndsInThought(prompt, tags); };
  const auto is_yes_or_no = [](const std::string& text) { return kYesOrNo.FoundIn(text); };
  ReplyContext context{TypeFor(references), stops, is_chat,
                       std::ranges::any_of(thoughts_, is_open)};
  context.is_yes_or_no = context.type == AnswerType::kText && match_ == Match::kAuto &&
                         std::ranges::any_of(references, is_yes_or_no);
  if (is_chat) return context;
  if (const auto label = kQuestionLabel.Find(prompt)) {
    context.next_question = '\n' + std::string(Matched(prompt, *label));
  }
  std::string_view before_last_line = Trim(prompt);
  const std::string_view last_line = PopLastLine(before_last_line);
  if (const auto label = kAnswerLabel.Find(last_line)) {
    context.answer_label = Matched(last_line, *label);
    context.has_examples = before_last_line.find(context.answer_label) != std::string_view::npos;
  }
  return context;
}

std::optional<std::string_view> AnswerReader::AfterThought(std::string_view text,
                                                           const ReplyContext& context) const {
  bool is_thinking = context.starts_in_thought;
  for (const auto& [start, end] : thoughts_) {
    for (size_t at = text.find(end); at != std::string_view::npos; at = text.find(end)) {
      text.remove_prefix(at + end.size());
      is_thinking = false;
    }
  }
  for (const auto& [start, end] : thoughts_) {
    if (!start.empty() && text.find(start) != std::string_view::npos) is_thinking = true;
  }
  return is_thinking ? std::nullopt : std::optional(text);
}

// A pattern announces its answer if it matches some text before its group.
std::optional<std::string> AnswerReader::ReadByPattern(std::string_view reply, bool is_cut,
                                                       const ReplyContext& context) const {
  static const Pattern kOnlyMark(R"(^[.,/: ]?\z)", "answer");
  const bool must_be_announced = is_cut && NeedsWholeReply(context);
  const auto counts = [&](const Pattern::Capture& found) {
    return !must_be_announced || (found.whole.begin < found.group.begin &&
                                  !kOnlyMark.FoundIn(reply.substr(found.group.end)));
  };
  const bool last = match_ == Match::kLast;
  const std::string_view found = SearchForAnswer(pattern_.value(), reply, last, counts);
  const AnswerForm& form = FormOf(context.type);
  return context.type == AnswerType::kNumber ? form.Search(found, last) : form.Whole(found);
}

std::optional<std::string> AnswerReader::ReadByForm(std::string_view reply, bool is_cut,
                                                    const ReplyContext& context) const {
  const AnswerForm& form = FormOf(context.type);
  const bool must_be_announced = is_cut && NeedsWholeReply(context);
  if (match_ != Match::kAuto && !must_be_announced) {
    return form.Search(reply, match_ == Match::kLast);
  }
  if (auto announced = AnnouncedAnswer(reply, form, is_cut)) return announced;
  if (match_ != Match::kAuto) return std::nullopt;
  // After a plain prompt, one token can be the whole of a choice.
  const std::optional<AnswerForm::Leading> opening = form.Opening(reply);
  if (opening && (opening->has_ended || !is_cut || !context.is_chat)) return opening->answer;
  return must_be_announced ? std::nullopt : form.Conclusion(reply);
}

std::optional<std::string> AnswerReader::Read(std::string_view text, bool is_cut,
                                              const ReplyContext& context) const {
  if (pattern_reads_thought_) return ReadByPattern(text, is_cut, context);
  const std::optional<std::string_view> after_thought = AfterThought(text, context);
  if (!after_thought) return std::nullopt;
  if (pattern_) return ReadByPattern(*after_thought, is_cut, context);

  std::string_view reply = BeforeFirstStop(*after_thought, context.stops);
  if (match_ == Match::kAuto) reply = BeforeNextQuestion(reply, context);
  const bool is_still_cut = is_cut && reply.size() == after_thought->size();
  const std::optional<std::string> answer = ReadByForm(reply, is_still_cut, context);
  return answer && context.is_yes_or_no ? YesOrNo(*answer) : answer;
}

Strings AnswerReader::Accepted(std::span<const std::string> references) const {
  const AnswerType type = TypeFor(references);
  std::set<std::string> accepted;
  for (const std::string& reference : references) {
    if (Words(reference).empty()) continue;
    if (auto answer = ReadReference(reference, type)) accepted.insert(std::move(*answer));
    // What a pattern or a first line gives may still start with words such as "the answer is".
    if (IsOfWords(type) && (pattern_ || match_ != Match::kAuto)) {
      if (auto whole = FormOf(type).Whole(reference)) accepted.insert(std::move(*whole));
    }
  }
  return {accepted.begin(), accepted.end()};
}

bool IsCutAt(size_t tokens, const Settings& cell) {
  return std::cmp_greater_equal(tokens, cell.Get(option::kMaxNewTokens)) &&
         cell.Get(option::kConstraint).empty() && !HasJsonSchema(cell);
}

}  // namespace decodelab
