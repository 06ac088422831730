#include "decodelab/results/findings/findings.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "decodelab/base/json.h"
#include "decodelab/base/strings.h"
#include "decodelab/results/compare/equal_cost.h"
#include "decodelab/results/findings/answer.h"
#include "decodelab/results/findings/interval_text.h"
#include "decodelab/results/measure/answer_plan.h"
#include "decodelab/results/measure/draws.h"
#include "decodelab/results/measure/normalizer.h"

namespace decodelab {
namespace {

constexpr size_t kMostGroups = 12;
constexpr size_t kMostSubjectsInQuestion = 4;

class FindingsWriter {
 public:
  FindingsWriter(const Design& design, const TaskPlan& plan, const Summary& summary,
                 const Shown& shown, const Naming& naming)
      : design_(design), plan_(plan), summary_(summary), shown_(shown), naming_(naming) {}

  Findings Write() {
    const std::vector<ComparisonGroup> groups = GroupComparisons(design_, summary_, naming_);
    findings_.question = Question(groups);
    std::vector<GroupGaps> told;
    for (const ComparisonGroup& group : groups) {
      std::vector<Gaps> gaps = FindAllGaps(group);
      if (!gaps.empty()) told.push_back({&group, std::move(gaps)});
    }
    for (const GroupGaps& each : told | std::views::take(kMostGroups)) AddGroup(each);
    findings_.answer = ChooseAnswer({design_, plan_, summary_, shown_, naming_}, told, foregone_);
    if (plan_.has_marks()) findings_.notes.push_back(DescribeMarking(plan_));
    if (plan_.cuts_lose_answers && shown_.Has(kCutRate)) {
      findings_.notes.emplace_back(
          "A reply that was cut short has no answer unless it had announced one. To cut fewer, "
          "raise max_new_tokens.");
    }
    NoteMeansOfSets();
    AddNotes(groups);
    return std::move(findings_);
  }

 private:
  [[nodiscard]] std::string Question(const std::vector<ComparisonGroup>& groups) const {
    if (groups.empty()) return "What do these settings give?";
    Strings subjects;
    for (const ComparisonGroup& group : groups) {
      if (group.baseline == groups[0].baseline) subjects.push_back(group.subject);
    }
    if (subjects.size() > kMostSubjectsInQuestion) subjects = {"the others"};
    return fmt::format("What changes from {} to {}?", groups[0].baseline, ListInWords(subjects));
  }

  // Whether the result is known before any run: a set without replacement has no duplicates, and
  // exact samplers of one distribution agree on what describes that distribution.
  [[nodiscard]] bool HoldsByConstruction(const Comparison& comparison, size_t m) const {
    const std::string& name = summary_.metrics[m].name;
    if (plan_.users_metrics.contains(name)) return false;
    const CellTask& cell = plan_.cells[comparison.cell];
    const CellTask& baseline = plan_.cells[comparison.baseline];
    if (name == "duplicate_rate") {
      const auto cannot_repeat = [&](size_t c) {
        const bool can = CanRepeat(plan_.cells[c]) && plan_.cells[c].sampling != Sampling::kStopped;
        return !can && summary_.means[c][m].mean == 0;
      };
      return cannot_repeat(comparison.cell) || cannot_repeat(comparison.baseline);
    }
    const bool of_one_target =
        cell.is_exact && baseline.is_exact && cell.distribution == baseline.distribution;
    if (name == kNormalizer) return cell.distribution == baseline.distribution;
    const bool same_aim = design_.cells[comparison.cell].aims_at_target() ==
                          design_.cells[comparison.baseline].aims_at_target();
    return of_one_target && same_aim && (name == "accuracy" || KindOfMetric(name) == "vote");
  }

  [[nodiscard]] bool IsWorthTelling(const Comparison& comparison, size_t m) {
    if (comparison.metrics[m].interval.n == 0) return false;
    if (!IsFair(comparison, summary_.metrics[m], plan_)) {
      unfair_.insert(summary_.metrics[m].name);
      return false;
    }
    if (shown_.asked_for || !HoldsByConstruction(comparison, m)) return true;
    foregone_.insert(summary_.metrics[m].name);
    return false;
  }

  // Whether the one cell's set is just the start of the other's, so that they agree at every K.
  [[nodiscard]] bool AreNested(const Comparison& comparison) const {
    const CellTask& cell = plan_.cells[comparison.cell];
    const CellTask& baseline = plan_.cells[comparison.baseline];
    return cell.is_exact && cell.subsets == Subsets::kFirst &&
           cell.distribution == baseline.distribution && baseline.is_exact &&
           naming_.OfStrategy(design_.cells[comparison.cell]) ==
               naming_.OfStrategy(design_.cells[comparison.baseline]);
  }

  [[nodiscard]] Gap GapOf(const Comparison& comparison, const Difference& difference,
                          std::string detail) const {
    const size_t pairs = difference.interval.n;
    if (pairs < summary_.units) detail += fmt::format("; n = {}", pairs);
    return {&design_.cells[comparison.cell], &design_.cells[comparison.baseline], difference,
            std::move(detail)};
  }

  // A kind of metric is compared at the largest K that both cells of a comparison have. One
  // sample's hit or vote is its accuracy.
  [[nodiscard]] Gaps FindGaps(const ShownMetric& metric, const ComparisonGroup& group) {
    Gaps found{.comparisons = summary_.comparisons.size()};
    for (const Comparison* comparison : group.comparisons) {
      const size_t k = std::min(shown_.ks[comparison->cell], shown_.ks[comparison->baseline]);
      const bool only_accuracy_counts = k == 1 && shown_.Has("accuracy");
      if (metric.is_kind && (only_accuracy_counts || AreNested(*comparison))) continue;
      const std::string name = metric.NameAt(k);
      const std::optional<size_t> m = summary_.Find(name);
      if (!m || !IsWorthTelling(*comparison, *m)) continue;
      // The means are over the pairs, so that the gap is their difference.
      Interval own = summary_.means[comparison->cell][*m];
      Interval baseline = summary_.means[comparison->baseline][*m];
      own.mean = comparison->metrics[*m].own_mean;
      baseline.mean = comparison->metrics[*m].baseline_mean;
      const std::string detail =
          fmt::format("{}{} against {}", summary_.metrics[*m].log_scale ? "the log ratio of " : "",
                      ShowMean(own), ShowMean(baseline));
      found.metric = found.gaps.empty() || found.metric == name ? name : metric.NameAt("K");
      found.gaps.push_back(GapOf(*comparison, comparison->metrics[*m], detail));
    }
    return found;
  }

  [[nodiscard]] Gaps FindGapsAtEqual(std::string_view cost, const ComparisonGroup& group) const {
    const auto describe = [&](const Spending& spending, size_t cell) {
      return fmt::format("{}{} in {:.1f} {}", design_.cells[cell].stops_early ? "up to " : "",
                         Count(spending.k, "sample"),
                         cost == "rows" ? spending.rows : spending.tokens, cost);
    };
    Gaps found{
        .metric = NameAtK("hit", "K"), .comparisons = summary_.comparisons.size(), .matched = cost};
    for (const Comparison* comparison : group.comparisons) {
      for (const EqualCost& each : comparison->equal_costs) {
        if (each.matched != cost || AreNested(*comparison)) continue;
        const std::string detail = describe(each.own, comparison->cell) + ", against " +
                                   describe(each.baseline, comparison->baseline);
        found.gaps.push_back(GapOf(*comparison, each.difference, detail));
      }
    }
    return found;
  }

  [[nodiscard]] std::vector<Gaps> FindAllGaps(const ComparisonGroup& group) {
    std::vector<Gaps> all;
    for (const ShownMetric& metric : shown_.metrics) all.push_back(FindGaps(metric, group));
    if (std::ranges::any_of(shown_.metrics, [](const ShownMetric& metric) {
          return KindOfMetric(metric.NameAt("K")) == "hit";
        })) {
      for (const std::string_view cost : kKindsOfCost) all.push_back(FindGapsAtEqual(cost, group));
    }
    std::erase_if(all, [](const Gaps& gaps) { return gaps.gaps.empty(); });
    return all;
  }

  void AddGroup(const GroupGaps& told) {
    const ComparisonGroup& group = *told.group;
    FindingGroup& described = findings_.groups.emplace_back();
    described.heading = fmt::format("{} against {}, in {}", group.subject, group.baseline,
                                    Count(group.comparisons.size(), "paired comparison"));
    for (const Gaps& gaps : told.gaps) {
      described.findings.push_back({gaps.metric, DescribeGaps(gaps, group, naming_)});
    }
  }

  void NoteMeansOfSets() {
    Strings shown;
    for (const Metric& metric : summary_.metrics) {
      const auto is_of_set = [&](const CellTask& cell) {
        return DescribesOnlyTheSet(metric, cell);
      };
      if (std::ranges::none_of(plan_.cells, is_of_set)) continue;
      findings_.means_of_sets.push_back(metric.name);
      if (shown_.Has(metric.name)) shown.push_back(naming_.OfMetric(metric.name));
    }
    if (shown.empty()) return;
    findings_.notes.push_back(fmt::format(
        "For a set without replacement, {} {} the set, and not the distribution that it was drawn "
        "from.",
        ListInWords(shown), shown.size() == 1 ? "describes" : "describe"));
  }

  void AddNotes(const std::vector<ComparisonGroup>& groups) {
    Strings& notes = findings_.notes;
    if (groups.empty()) {
      if (!summary_.comparisons.empty()) {
        notes.emplace_back("No cell could be paired with its baseline.");
      } else if (design_.cells.size() > 1) {
        notes.emplace_back("No cell has a baseline to be compared with.");
      }
      return;
    }
    if (groups.size() > kMostGroups) {
      notes.emplace_back("The other comparisons are in comparisons.csv.");
    }
    if (!unfair_.empty()) {
      Strings names;
      for (const std::string& name : unfair_) names.push_back(naming_.OfMetric(name));
      notes.push_back(
          fmt::format("Sets of different sizes are not compared on {}, since size "
                      "alone would make a difference.",
                      ListInWords(names)));
    }
    notes.emplace_back(
        "A difference is clear if p is below 0.05 after Holm's adjustment for the number of "
        "comparisons. Brackets hold 95% intervals, which are not adjusted.");
    if (!CanBeClear(summary_.units, summary_.comparisons.size())) {
      notes.push_back(fmt::format("With only {}, no difference can be clear: add more.",
                                  summary_.CountUnits()));
    }
  }

  const Design& design_;
  const TaskPlan& plan_;
  const Summary& summary_;
  const Shown& shown_;
  const Naming& naming_;
  Findings findings_;
  // The metrics that were left out of some comparison: for its sizes, and for being foregone.
  std::set<std::string> unfair_;
  std::set<std::string> foregone_;
};

}  // namespace

Findings DescribeFindings(const Design& design, const TaskPlan& plan, const Summary& summary,
                          const Shown& shown, const Naming& naming) {
  return FindingsWriter(design, plan, summary, shown, naming).Write();
}

std::string FindingsText(const Findings& findings, const Strings& warnings) {
  std::string text;
  for (const FindingGroup& group : findings.groups) {
    text += group.heading + ":\n";
    for (const Finding& finding : group.findings) text += "  " + finding.sentence + '\n';
  }
  for (const std::string& note : findings.notes) text += note + '\n';
  for (const std::string& warning : warnings) text += "Warning: " + warning + ".\n";
  return text;
}

std::string FindingsJson(const Findings& findings, const Strings& warnings) {
  Json groups = Json::array();
  for (const FindingGroup& group : findings.groups) {
    Json items = Json::array();
    for (const auto& [metric, sentence] : group.findings) {
      items.push_back({{"metric", metric}, {"sentence", sentence}});
    }
    groups.push_back({{"heading", group.heading}, {"findings", items}});
  }
  Json answer = Json::array();
  for (const auto& [metric, sentence, detail] : findings.answer) {
    answer.push_back({{"metric", metric}, {"sentence", sentence}, {"detail", detail}});
  }
  const Json json{{"question", findings.question},
                  {"answer", answer},
                  {"groups", groups},
                  {"notes", findings.notes},
                  {"means_of_sets", findings.means_of_sets},
                  {"warnings", warnings}};
  return DumpJson(json, 1) + '\n';
}

}  // namespace decodelab
