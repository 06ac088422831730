#include "decodelab/tables/marking.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "decodelab/system/thread_pool.h"

namespace decodelab {
namespace {

// By the scorer's name: a value for every sample of every set, in their order.
using Scores = std::map<std::string, std::vector<double>>;

void AppendScores(std::span<const SavedSet> sets, const Design& design, const SampleScorer& scorer,
                  int threads, std::vector<double>& values) {
  std::vector<std::pair<const SavedSet*, const Sample*>> samples;
  for (const SavedSet& set : sets) {
    for (const Sample& sample : set.result.samples) samples.emplace_back(&set, &sample);
  }
  const size_t first = values.size();
  values.resize(first + samples.size());
  ParallelFor(threads, samples.size(), [&](size_t i) {
    const auto [set, sample] = samples[i];
    std::optional<double> value;
    if (sample->finish != Finish::kFailed) {
      value = scorer.score(*sample, set->prompt(), design.cells[set->cell].columns);
    }
    values[first + i] = value && std::isfinite(*value) ? *value : NAN;
  });
}

}  // namespace

void MarkAnswers(const TaskPlan& plan, SavedSet& set) {
  if (!plan.reader) return;
  Marks& marks = set.marks;
  marks.answers.clear();
  marks.correct.clear();
  for (const Sample& sample : set.result.samples) {
    std::optional<std::string>& answer = marks.answers.emplace_back();
    if (sample.finish == Finish::kFailed) continue;
    answer = plan.reader->Read(sample.text, plan.cells[set.cell].stops);
  }
  if (!plan.has_references) return;
  const Strings accepted = AcceptedAnswers(*plan.reader, set.references);
  marks.can_be_right = !accepted.empty();
  for (const std::optional<std::string>& answer : marks.answers) {
    const double right = answer && std::ranges::binary_search(accepted, *answer) ? 1 : 0;
    marks.correct.push_back(marks.can_be_right ? right : NAN);
  }
}

SetSource MarkSets(const SetSource& source, const Design& design, const TaskPlan& plan,
                   const std::vector<SampleScorer>& scorers, int threads) {
  const auto scores = std::make_shared<Scores>();
  if (!scorers.empty()) {
    source([&](std::span<const SavedSet> sets) {
      for (const SampleScorer& scorer : scorers) {
        AppendScores(sets, design, scorer, threads, (*scores)[scorer.name]);
      }
    });
  }
  return [source, &plan, scores, threads](const SetVisitor& visit) {
    size_t position = 0;
    source([&](std::span<SavedSet> sets) {
      for (SavedSet& set : sets) {
        const size_t size = set.result.samples.size();
        for (const auto& [name, values] : *scores) {
          const std::span<const double> own = std::span(values).subspan(position, size);
          set.marks.columns[name].assign(own.begin(), own.end());
        }
        position += size;
      }
      if (plan.reader) {
        ParallelFor(threads, sets.size(), [&](size_t i) { MarkAnswers(plan, sets[i]); });
      }
      visit(sets);
    });
  };
}

}  // namespace decodelab
