#include "decodelab/run/analyze/analysis.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/log.h"
#include "decodelab/experiment/experiment.h"
#include "decodelab/experiment/yaml_to_json.h"
#include "decodelab/results/findings/shown.h"
#include "decodelab/results/measure/marking.h"
#include "decodelab/results/store/join.h"
#include "decodelab/results/store/manifest.h"
#include "decodelab/results/store/sample_json.h"
#include "decodelab/results/store/saved_experiment.h"
#include "decodelab/run/analyze/report.h"
#include "decodelab/run/scoring/judge.h"
#include "decodelab/run/scoring/scorers.h"

namespace decodelab {
namespace {

void WarnOfShortSets(const Design& design, const Measured& measured) {
  Strings labels;
  bool are_openings = false;
  for (size_t c = 0; c < design.cells.size(); ++c) {
    if (measured.cells[c].short_sets == 0 || design.cells[c].stops_early) continue;
    if (labels.empty()) are_openings = design.cells[c].guarantee == Guarantee::kDistinctOpenings;
    labels.push_back(design.cells[c].label);
  }
  if (labels.empty()) return;
  Warn(fmt::format(
      "in {}, such as '{}', fewer {} exist than `samples` asks for, so some "
      "sets are smaller",
      Count(labels.size(), "cell"), labels[0], are_openings ? "openings" : "sequences"));
}

void WarnOfMissingTruths(const Measured& measured, const TaskPlan& plan) {
  size_t count = 0;
  for (const CellValues& cell : measured.cells) count += cell.without_truth;
  if (count == 0) return;
  Warn(fmt::format("{} has no value for {}, and each counts as wrong", plan.correct_by,
                   Count(count, "text")));
}

void WarnOfSentences(const Design& design, const Measured& measured) {
  const auto often_has_them = [](const CellValues& cell) {
    return 10 * cell.sentences_with_reference > cell.texts_read;
  };
  const auto first = std::ranges::find_if(measured.cells, often_has_them);
  if (first == measured.cells.end()) return;
  Warn(fmt::format(
      "in '{}', {} of {} hold a reference among other words, and count as wrong; ask for the "
      "answer alone or after \"Answer:\", or give a pattern in `answer`",
      design.cells[first - measured.cells.begin()].label, first->sentences_with_reference,
      Count(first->texts_read, "text")));
}

void WarnOfMissingAnswers(const Design& design, const Measured& measured) {
  const auto mostly_lacks_them = [](const CellValues& cell) {
    return 2 * cell.texts_without_answer > cell.texts_read;
  };
  const auto first = std::ranges::find_if(measured.cells, mostly_lacks_them);
  if (first == measured.cells.end()) return;
  const Cell& cell = design.cells[first - measured.cells.begin()];
  const bool has_answer_budget = cell.columns.Has(option::kAnswerBudget.name);
  Warn(
      fmt::format("in '{}', {} of {} have no answer; raise {} if they are cut short, or else check "
                  "`answer` and `answer_type`",
                  cell.label, first->texts_without_answer, Count(first->texts_read, "text"),
                  has_answer_budget ? "answer_budget or max_new_tokens" : "max_new_tokens"));
}

// cut_rate is of the traces alone.
void WarnOfCutEndings(const Design& design, const Measured& measured) {
  const auto often_cuts_them = [](const CellValues& cell) {
    return 20 * cell.cut_endings > cell.endings;
  };
  const auto first = std::ranges::find_if(measured.cells, often_cuts_them);
  if (first == measured.cells.end()) return;
  Warn(
      fmt::format("in '{}', {} of {} were cut before an answer, and so disagree with their trace; "
                  "raise max_new_tokens",
                  design.cells[first - measured.cells.begin()].label, first->cut_endings,
                  Count(first->endings, "ending")));
}

Json OptionsToJson(const AnalysisOptions& options, const TaskPlan& plan) {
  Json json{{"ngram_unit", options.words ? "word" : "token"},
            {"baseline", SettingsToJson(options.baseline)},
            {"events", Json::object()}};
  for (const auto& [name, pattern] : options.events) json["events"][name] = pattern;
  if (plan.reader) json.update(SettingsToJson(plan.answer_keys));
  json["thought_ends"] = Json::array();
  const std::string end = options.task.answer_keys.Get(option::kThinkingEnd);
  for (const ThoughtTags& tags : TagsOfThoughts(end)) json["thought_ends"].push_back(tags.end);
  if (!plan.correct_by.empty()) json["correct_by"] = plan.correct_by;
  json["at"] = plan.ks;
  json["select"] = options.task.select;
  json["select_by"] = options.task.select_by;
  if (!plan.vote_weight.empty()) json["vote_weight"] = plan.vote_weight;
  if (plan.until_lead > 0) json["until_lead"] = plan.until_lead;
  return json;
}

}  // namespace

TaskPlan PlanTask(const Design& design, std::span<const PromptInfo> prompts, const TextFacts* texts,
                  const AnalysisOptions& options, const Registry& registry,
                  std::span<const Metric> kept) {
  TaskPlan plan(design, prompts, texts, options, registry, kept);
  if (!options.task.show_is_saved) CheckShow(options.task.show, plan);
  return plan;
}

void WarnOfLostMetrics(const Manifest& earlier, const AnalyzeRequest& request) {
  Strings lost = earlier.metrics;
  for (const MetricSpec& metric : MetricsOfProgram(request.keys.registry())) {
    std::erase(lost, metric.name);
  }
  for (const Metric& kept : request.kept->columns()) std::erase(lost, kept.name);
  if (lost.empty()) return;
  Warn(fmt::format(
      "this program lacks {} of the last analysis, so the results leave out: {}. To get them "
      "back, analyse with the program or the plug-ins that made them",
      Count(lost.size(), "metric"), fmt::join(lost, ", ")));
}

Analysis::Analysis(const ResultsFolder& folder, const Design& design, const SetSource& sets,
                   const TaskPlan& plan, const AnalysisOptions& options,
                   const AnalyzeRequest& request)
    : folder_(folder), design_(design), plan_(plan), options_(options), request_(request) {
  std::vector<SampleScorer> scorers = plan.scorers;
  const std::string& judge = options.task.judge;
  if (!judge.empty() && !request.sets_are_judged) {
    scorers.push_back(JudgeSets(folder, sets, {judge, request.resources, request.check_judge}));
  }
  const SetSource scored =
      ScoreSets(request.kept->AddTo(sets), design, scorers, folder, request.resources);
  marked_sets_ = MarkSets(scored, design, plan, request.resources);
}

void Analysis::Measure() {
  measurer_.emplace(tables_.path(), design_, plan_, request_.resources.threads);
  marked_sets_([&](std::span<SavedSet> sets) { measurer_->Add(sets); });
}

void Analysis::WriteTables() {
  if (!measurer_) Measure();
  const Measurements measurements = measurer_.value().Finish();
  const Measured& measured = measurements.all;
  measurer_.reset();
  WarnOfShortSets(design_, measured);
  WarnOfMissingAnswers(design_, measured);
  WarnOfCutEndings(design_, measured);
  WarnOfSentences(design_, measured);
  WarnOfMissingTruths(measured, plan_);
  conclusion_ = Conclude(tables_.path(), design_, measurements, plan_, options_,
                         request_.resources.threads, request_.paths);
  tables_.Publish();
}

std::string Analysis::Report() const {
  Json analysis = OptionsToJson(options_, plan_);
  analysis["judge"] = request_.paths.NameOf(options_.task.judge);
  if (fs::exists(folder_.experiment())) {
    const Yaml experiment = ReadSavedExperiment(folder_);
    analysis["experiment"] = ShownExperiment(experiment);
    if (const Yaml* others = experiment.Find(kOthers)) analysis[kOthers] = YamlToJson(*others);
    if (const Yaml* folders = experiment.Find(kFolders)) analysis[kFolders] = YamlToJson(*folders);
  }
  analysis["show"] = conclusion_.shown;
  analysis["display"] = conclusion_.display;
  for (const MetricSpec& metric : MetricsOfProgram(request_.keys.registry())) {
    analysis["metrics"][metric.name] = metric.summary;
  }
  std::vector<Metric> scorers = request_.kept->columns();
  for (const SampleScorer& scorer : plan_.scorers) scorers.push_back(MeanOfScorer(scorer));
  for (const Metric& scorer : scorers) AddScorerToAnalysis(scorer, analysis);
  RecordAnalysis(folder_, analysis);

  if (request_.report &&
      DrawReport(folder_.path(), request_.resources.threads, request_.all_figures)) {
    return fmt::format("{}Report: {}\n", conclusion_.text,
                       Printable((folder_ / "report.html").string()));
  }
  return fmt::format("{}Results: {}\n", conclusion_.text, Printable(folder_.path().string()));
}

}  // namespace decodelab
