// The steps of an analysis, which are the same wherever its sets come from.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "decodelab/api/resources.h"
#include "decodelab/results/findings/conclude.h"
#include "decodelab/results/store/folder.h"
#include "decodelab/results/store/kept_scores.h"
#include "decodelab/results/store/own_files.h"
#include "decodelab/results/store/saved_set.h"

namespace decodelab {

struct AnalyzeRequest {
  const Keys& keys;
  Resources resources;  // With its defaults filled in.
  bool report = true;
  bool all_figures = false;
  bool check_judge = true;       // Whether to read its files even if all its scores are stored.
  bool sets_are_judged = false;  // Whether they already have this judge's scores.
  bool has_plugins = false;      // Whether any Python plug-ins are loaded.
  PathNames paths{};
  std::shared_ptr<const KeptScores> kept = std::make_shared<KeptScores>();
};

// Makes a TaskPlan, and checks `show` against it.
TaskPlan PlanTask(const Design& design, std::span<const PromptInfo> prompts, const TextFacts* texts,
                  const AnalysisOptions& options, const Registry& registry,
                  std::span<const Metric> kept = {});

// Names the metrics of the earlier analysis that this one can neither compute nor keep.
void WarnOfLostMetrics(const Manifest& earlier, const AnalyzeRequest& request);

// Its arguments must outlive it, and the folder must be locked.
class Analysis {
 public:
  // Runs the judge and the scorers.
  Analysis(const ResultsFolder& folder, const Design& design, const SetSource& sets,
           const TaskPlan& plan, const AnalysisOptions& options, const AnalyzeRequest& request);

  [[nodiscard]] const SetSource& marked_sets() const { return marked_sets_; }
  // Measures the sets, which is the last step that can be refused. It replaces no file.
  void Measure();
  // Measures them first, if that has not been done. The manifest must be written by now.
  void WriteTables();
  // Records the options in the manifest, and draws the report.
  // Returns what to print: the table, the findings and the report's path.
  [[nodiscard]] std::string Report() const;

 private:
  const ResultsFolder& folder_;
  const Design& design_;
  const TaskPlan& plan_;
  const AnalysisOptions& options_;
  const AnalyzeRequest& request_;
  SetSource marked_sets_;
  NewTables tables_{folder_};
  std::optional<Measurer> measurer_;
  Conclusion conclusion_;
};

}  // namespace decodelab
