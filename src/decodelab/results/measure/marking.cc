#include "decodelab/results/measure/marking.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/log.h"
#include "decodelab/base/system/thread_pool.h"
#include "decodelab/decoding/answers/math_verify.h"

namespace decodelab {
namespace {

ReplyContext ContextOfSet(const Design& design, const TaskPlan& plan, const SavedSet& set) {
  return plan.reader.value().ContextOf(set.prompt_text, set.references,
                                       design.cells[set.cell].stops,
                                       design.cells[set.cell].is_chat);
}

void ReadAnswers(const Design& design, const TaskPlan& plan, SavedSet& set) {
  if (!plan.reader || plan.cells[set.cell].choices) return;
  const ReplyContext context = ContextOfSet(design, plan, set);
  const Settings columns = design.cells[set.cell].ColumnsAfter(set.prompt_tokens.size());
  set.marks.answers.clear();
  for (const Sample& sample : set.result.samples) {
    std::optional<std::string>& answer = set.marks.answers.emplace_back();
    if (sample.finish == Finish::kFailed) continue;
    // An answer_budget cuts a reply as max_new_tokens does.
    const size_t reached = sample.forced_tokens ? SIZE_MAX : sample.tokens.size();
    const bool is_cut =
        sample.finish == Finish::kLength && (!plan.has_model || IsCutAt(reached, columns));
    answer = plan.reader->Read(sample.text, is_cut, context);
  }
}

void ReadAnswersOfAll(std::span<SavedSet> sets, const Design& design, const TaskPlan& plan,
                      int threads) {
  if (!plan.reader) return;
  ParallelFor(threads, sets.size(), [&](size_t i) { ReadAnswers(design, plan, sets[i]); });
}

// References such as 0 to 3 may be the indexes of choices. They look like numbers, so every reply
// that gives a letter would be marked wrong.
void RefuseLettersAgainstIndexes(const SetSource& source, const Design& design,
                                 const TaskPlan& plan) {
  Settings keys = plan.answer_keys;
  const AnswerReader reader(keys.Set(option::kAnswerType, NameOf(AnswerType::kChoice)));
  size_t texts = 0;
  size_t letters = 0;
  source([&](std::span<const SavedSet> sets) {
    for (const SavedSet& set : sets) {
      if (plan.cells[set.cell].choices) continue;
      // The texts are read as cut replies in a chat, so that only an announced letter counts.
      const ReplyContext context =
          reader.ContextOf(set.prompt_text, {}, design.cells[set.cell].stops, /*is_chat=*/true);
      for (const Sample& sample : set.result.samples) {
        ++texts;
        if (reader.Read(sample.text + '\n', /*is_cut=*/true, context)) ++letters;
      }
    }
  });
  if (2 * letters <= texts) return;
  Refuse(
      "{} of {} answer with a letter, but the references are numbers. If those are the indexes of "
      "choices, from 0 for A, add answer_type=choice; if not, add answer_type=number",
      letters, Count(texts, "text"));
}

// math-verify's verdicts on each prompt's answers.
class MathMarks {
 public:
  MathMarks(const SetSource& source, const Design& design, const TaskPlan& plan,
            const Resources& resources)
      : design_(design), plan_(plan) {
    source([&](std::span<SavedSet> sets) {
      ReadAnswersOfAll(sets, design, plan, resources.threads);
      for (const SavedSet& set : sets) Collect(set);
    });
    JudgeMathematics(questions_, resources.threads, resources.quiet);
    WarnOfUnjudged();
  }

  // Gives equal answers one spelling, which for a right one is that of its reference.
  void Respell(SavedSet& set) const {
    Marks& marks = set.marks;
    marks.unjudged.assign(set.result.samples.size(), 0);
    const std::optional<Key> key = KeyOf(set);
    if (!key) return;
    const MathQuestion& question = questions_[numbers_.at(*key)];
    for (size_t i = 0; i < marks.answers.size(); ++i) {
      std::optional<std::string>& answer = marks.answers[i];
      if (!answer) continue;
      const MathVerdict& verdict = question.answers.at(*answer);
      answer = verdict.spelling;
      marks.unjudged[i] = verdict.kind == MathVerdict::kUnjudged ? 1 : 0;
    }
  }

 private:
  using Key = std::pair<uint64_t, Strings>;  // A prompt, and the answers that it accepts.

  // Empty for a prompt whose references are words, or name choices.
  [[nodiscard]] std::optional<Key> KeyOf(const SavedSet& set) const {
    if (plan_.cells[set.cell].choices) return std::nullopt;
    if (ContextOfSet(design_, plan_, set).type != AnswerType::kMath) return std::nullopt;
    return Key(set.prompt_hash, plan_.reader.value().Accepted(set.references));
  }

  void Collect(const SavedSet& set) {
    const std::optional<Key> key = KeyOf(set);
    if (!key) return;
    const auto [entry, is_new] = numbers_.try_emplace(*key, questions_.size());
    if (is_new) questions_.push_back({key->second});
    for (const std::optional<std::string>& answer : set.marks.answers) {
      if (answer) questions_[entry->second].answers.try_emplace(*answer);
    }
  }

  void WarnOfUnjudged() const {
    Strings unjudged;
    for (const MathQuestion& question : questions_) {
      for (const auto& [answer, verdict] : question.answers) {
        if (verdict.kind == MathVerdict::kUnjudged) unjudged.push_back(answer);
      }
    }
    if (unjudged.empty()) return;
    Warn(fmt::format(
        "math-verify could not judge {}, with {} seconds for each, such as '{}'. They count as "
        "wrong, and unjudged_rate gives their share",
        Count(unjudged.size(), "distinct answer"), kSecondsToJudge, Shortened(unjudged[0])));
  }

  const Design& design_;
  const TaskPlan& plan_;
  std::vector<MathQuestion> questions_;
  std::map<Key, size_t> numbers_;  // Of `questions_`.
};

void MarkByReferences(const Strings& accepted, Marks& marks) {
  marks.can_be_right = !accepted.empty();
  for (const std::optional<std::string>& answer : marks.answers) {
    const double right = answer && std::ranges::binary_search(accepted, *answer) ? 1 : 0;
    marks.correct.push_back(marks.can_be_right ? right : NAN);
  }
}

// Counts the wrong answers that start or end with a reference. Only replies are counted, since a
// plain continuation is expected to run on unless `stop` ends it.
size_t CountSentencesWithReference(const Design& design, const TaskPlan& plan,
                                   const Strings& accepted, const SavedSet& set) {
  const bool are_replies = !plan.has_model || design.cells[set.cell].is_chat;
  if (!are_replies || plan.reader.value().type() != AnswerType::kText) return 0;
  const size_t measured = plan.cells[set.cell].forks ? 1 : SIZE_MAX;  // A fork's is its trace.
  size_t count = 0;
  for (size_t i = 0; i < std::min(measured, set.marks.answers.size()); ++i) {
    const std::optional<std::string>& answer = set.marks.answers[i];
    if (!answer || set.marks.correct[i] != 0) continue;
    const auto is_at_an_end = [&](const std::string& right) {
      return answer->starts_with(right + ' ') || answer->ends_with(' ' + right);
    };
    if (std::ranges::any_of(accepted, is_at_an_end)) ++count;
  }
  return count;
}

// A sample with no value, such as one that failed, is wrong.
void MarkByColumn(const std::string& name, SavedSet& set) {
  Marks& marks = set.marks;
  marks.can_be_right = true;
  const std::vector<double>& values = marks.columns.at(name);
  marks.without_truth =
      std::ranges::count_if(values, [](double value) { return std::isnan(value); }) -
      std::ranges::count(set.result.samples, Finish::kFailed, &Sample::finish);
  for (const double value : values) {
    if (!std::isnan(value) && value != 0 && value != 1) {
      Refuse(
          "correct_by: {} is {} for a sample of prompt '{}', but must be true or false, or 1 or 0",
          name, value, set.prompt_id);
    }
    marks.correct.push_back(value == 1 ? 1 : 0);
  }
}

void MarkRightAndWrong(const Design& design, const TaskPlan& plan, SavedSet& set) {
  set.marks.correct.clear();
  if (const auto& choices = plan.cells[set.cell].choices) {
    choices->Mark(set, plan.marks_answers());
  } else if (plan.marks_answers()) {
    const Strings accepted = plan.reader.value().Accepted(set.references);
    MarkByReferences(accepted, set.marks);
    set.marks.sentences_with_reference = CountSentencesWithReference(design, plan, accepted, set);
  }
  if (!plan.correct_by.empty()) MarkByColumn(plan.correct_by, set);
}

}  // namespace

void MarkSet(const Design& design, const TaskPlan& plan, SavedSet& set) {
  ReadAnswers(design, plan, set);
  MarkRightAndWrong(design, plan, set);
}

SetSource MarkSets(const SetSource& source, const Design& design, const TaskPlan& plan,
                   const Resources& resources) {
  if (plan.may_have_indexes) RefuseLettersAgainstIndexes(source, design, plan);
  std::shared_ptr<const MathMarks> math;
  if (plan.reader && plan.reader->type() == AnswerType::kMath) {
    math = std::make_shared<const MathMarks>(source, design, plan, resources);
  }
  const auto mark = [&design, &plan, math](SavedSet& set) {
    ReadAnswers(design, plan, set);
    if (math) math->Respell(set);
    MarkRightAndWrong(design, plan, set);
  };
  if (!plan.reader && !plan.has_marks()) return source;
  return [source, mark, threads = resources.threads](const SetVisitor& visit) {
    source([&](std::span<SavedSet> sets) {
      ParallelFor(threads, sets.size(), [&](size_t i) { mark(sets[i]); });
      visit(sets);
    });
  };
}

}  // namespace decodelab
