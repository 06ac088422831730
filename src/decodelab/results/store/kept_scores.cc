#include "decodelab/results/store/kept_scores.h"

#include <algorithm>

#include "decodelab/results/store/sample_json.h"
#include "decodelab/results/store/samples_reader.h"

namespace decodelab {
namespace {

// The names of the scores, which SampleRecord writes after `model_rows` and before our own marks.
Strings ScoresOfFirstSample(const ResultsFolder& folder, const Manifest& manifest) {
  const Json record = TryParseJson(ReadFirstLine(folder.samples()));
  Strings names;
  if (!record.is_object()) return names;
  bool is_past_sample = false;
  for (const auto& [name, value] : record.items()) {
    const bool may_be_ours =
        name == "answer" || name == "correct" || std::ranges::count(TargetFields(), name) > 0;
    const bool is_score = !may_be_ours || std::ranges::count(manifest.metrics, name) > 0;
    if (is_past_sample && is_score) names.push_back(name);
    is_past_sample = is_past_sample || name == "model_rows";
  }
  return names;
}

}  // namespace

KeptScores::KeptScores(const ResultsFolder& folder, const Manifest& manifest,
                       const Registry& registry, bool keeps_judge, int threads) {
  const bool names_judge = manifest.files && !manifest.files->judge.empty();
  Strings names = ScoresOfFirstSample(folder, manifest);
  if (!keeps_judge || names_judge) std::erase(names, kJudgeColumn);
  for (const SampleScorer& scorer : registry.scorers()) std::erase(names, scorer.name);
  for (const Metric& metric : registry.metrics()) std::erase(names, metric.name);
  if (names.empty() && !keeps_judge) return;
  if (!FindDamageInSampleFiles(folder, manifest).empty()) return;
  for (const std::string& name : names) {
    const auto recorded = std::ranges::find(manifest.scorers, name, &Metric::name);
    const bool is_recorded = recorded != manifest.scorers.end();
    columns_.push_back(is_recorded ? *recorded : Metric{name, "The mean of this scorer's values."});
  }
  names_ = names;
  if (keeps_judge && names_judge) names_.emplace_back(kJudgeColumn);

  const auto keep = [&](std::span<SavedSet> sets) {
    for (SavedSet& set : sets) {
      std::vector<std::vector<double>>& kept = scores_[set.place()];
      for (const std::string& name : names_) kept.push_back(std::move(set.marks.columns[name]));
    }
  };
  ReadSampleFiles(folder, manifest, threads, keep, names_);
}

SetSource KeptScores::AddTo(const SetSource& source) const {
  if (names_.empty()) return source;
  return [this, source](const SetVisitor& visit) {
    source([&](std::span<SavedSet> sets) {
      for (SavedSet& set : sets) {
        const auto kept = scores_.find(set.place());
        const bool is_new = kept == scores_.end();
        if (is_new && !set.result.samples.empty()) {
          Refuse(
              "sets have been added since {} was scored; to score them, analyse with the plug-ins "
              "or the program that made it, as in plugins=FILE",
              names_[0]);
        }
        for (size_t i = 0; i < names_.size(); ++i) {
          std::vector<double>& column = set.marks.columns[names_[i]];
          if (!is_new) column = kept->second[i];
          if (column.size() != set.result.samples.size()) {
            Refuse(
                "samples.jsonl and the store have different samples of prompt '{}', so its {} "
                "cannot be kept; to score again, analyse with the plug-ins or the program that "
                "made "
                "it, as in plugins=FILE",
                set.prompt_id, names_[i]);
          }
        }
      }
      visit(sets);
    });
  };
}

}  // namespace decodelab
