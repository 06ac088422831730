#include "decodelab/results/measure/forks.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "decodelab/base/errors.h"

namespace decodelab {
namespace {

// Under `correct_by`, two endings may have one answer, and only one of them be right.
Fork TallyEndings(size_t position, std::span<const size_t> endings, const Marks& marks) {
  Fork fork{position};
  std::map<std::pair<std::optional<std::string_view>, bool>, size_t> rows;
  for (const size_t i : endings) {
    const double correct = marks.correct.empty() ? NAN : marks.correct[i];
    const auto [row, is_new] = rows.try_emplace({marks.answers[i], correct > 0}, rows.size());
    if (is_new) fork.outcomes.push_back({marks.answers[i], correct, 0});
    ++fork.outcomes[row->second].share;
  }
  for (Fork::Outcome& outcome : fork.outcomes) outcome.share /= static_cast<double>(endings.size());
  std::ranges::stable_sort(fork.outcomes, std::greater(), &Fork::Outcome::share);
  return fork;
}

bool HasAnswerAndForks(const Marks& marks) { return !marks.forks.empty() && marks.answers.at(0); }

double ShareOf(const std::optional<std::string>& answer, const Fork& fork) {
  double share = 0;
  for (const Fork::Outcome& outcome : fork.outcomes) {
    if (outcome.answer == answer) share += outcome.share;
  }
  return share;
}

}  // namespace

void CollapseForks(SavedSet& set) {
  std::vector<Sample>& samples = set.result.samples;
  Marks& marks = set.marks;
  std::map<size_t, std::vector<size_t>> endings;  // By position.
  for (size_t i = 1; i < samples.size(); ++i) {
    const std::optional<size_t> position = samples[i].fork_position;
    if (!position) Refuse("an ending of a fork lacks its `fork_position`");
    endings[*position].push_back(i);
    ++marks.endings;
    if (samples[i].finish == Finish::kLength && !marks.answers[i]) ++marks.cut_endings;
  }
  for (const auto& [position, indices] : endings) {
    marks.forks.push_back(TallyEndings(position, indices, marks));
  }

  const auto keep_first = [](auto& values) { values.resize(std::min<size_t>(values.size(), 1)); };
  keep_first(samples);
  keep_first(marks.answers);
  keep_first(marks.correct);
  keep_first(marks.unjudged);
  for (auto& [name, values] : marks.columns) keep_first(values);
}

double DecidedAt(const SavedSet& set) {
  if (!HasAnswerAndForks(set.marks)) return NAN;
  const size_t length = set.result.samples[0].tokens.size();
  size_t decided = length;
  for (const Fork& fork : set.marks.forks | std::views::reverse) {
    if (ShareOf(set.marks.answers[0], fork) <= 0.5) break;
    decided = fork.position;
  }
  return static_cast<double>(decided) / static_cast<double>(length);
}

double AgreementWithTrace(const SavedSet& set) {
  if (!HasAnswerAndForks(set.marks)) return NAN;
  double sum = 0;
  for (const Fork& fork : set.marks.forks) sum += ShareOf(set.marks.answers[0], fork);
  return sum / static_cast<double>(set.marks.forks.size());
}

}  // namespace decodelab
