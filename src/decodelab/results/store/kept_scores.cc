#include "decodelab/results/store/kept_scores.h"

#include <algorithm>
#include <cmath>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/interrupts.h"
#include "decodelab/results/store/sample_json.h"
#include "decodelab/results/store/samples_reader.h"

namespace decodelab {
namespace {

// SampleRecord writes the scores after `model_rows`, and before our own marks.
Strings ScoresOfFirstSample(const ResultsFolder& folder, const Manifest& manifest) {
  const Json record =
      Json::parse(ReadFirstLine(folder.samples()), nullptr, /*allow_exceptions=*/false);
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
                       const Registry& registry, bool keeps_judge) {
  Strings names = ScoresOfFirstSample(folder, manifest);
  if (!keeps_judge) std::erase(names, kJudgeColumn);
  for (const SampleScorer& scorer : registry.scorers()) std::erase(names, scorer.name);
  for (const Metric& metric : registry.metrics()) std::erase(names, metric.name);
  if (names.empty() || !FindDamageInSampleFiles(folder, manifest).empty()) return;
  for (const std::string& name : names) {
    const auto recorded = std::ranges::find(manifest.scorers, name, &Metric::name);
    const bool is_recorded = recorded != manifest.scorers.end();
    columns_.push_back(is_recorded ? *recorded : Metric{name, "The mean of this scorer's values."});
  }

  std::map<std::string, size_t> cells;
  for (const Cell& cell : manifest.design.cells) cells.emplace(cell.label, cells.size());
  ForEachLine(folder.samples(), [&](std::string_view line, size_t number) {
    ThrowIfInterrupted();
    if (Trim(line).empty()) return;
    const std::string place = fmt::format("{}:{} is damaged", folder.samples().string(), number);
    const Json record = ParseJson(line, place);
    ReadingJson(place, [&] {
      std::vector<double>& scores =
          scores_[{cells.at(record.at("cell")), record.at("prompt_id"), record.at("repeat")}];
      for (const std::string& name : names) {
        const Json& score = record.at(name);
        scores.push_back(score.is_null() ? NAN : score.get<double>());
      }
    });
  });
}

bool KeptScores::Has(const std::string& name) const {
  return std::ranges::count(columns_, name, &Metric::name) > 0;
}

SetSource KeptScores::AddTo(const SetSource& source) const {
  if (columns_.empty()) return source;
  return [this, source](const SetVisitor& visit) {
    source([&](std::span<SavedSet> sets) {
      for (SavedSet& set : sets) {
        const size_t size = set.result.samples.size();
        const auto kept = scores_.find({set.cell, set.prompt_id, set.repeat});
        if (size > 0 && kept == scores_.end()) {
          Refuse(
              "sets have been added since {} was scored; to score them, analyse with the plug-ins "
              "or the program that made it, as in plugins=FILE",
              columns_[0].name);
        }
        for (size_t c = 0; c < columns_.size(); ++c) {
          std::vector<double>& column = set.marks.columns[columns_[c].name];
          column.resize(size);
          for (size_t i = 0; i < size; ++i) column[i] = kept->second.at(i * columns_.size() + c);
        }
      }
      visit(sets);
    });
  };
}

}  // namespace decodelab
