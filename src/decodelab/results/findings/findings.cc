#include "decodelab/results/findings/findings.h"

#include <algorithm>
#include <ranges>

#include "decodelab/base/strings.h"
#include "decodelab/results/findings/interval_text.h"

namespace decodelab {
namespace {

constexpr size_t kMostGroups = 12;
constexpr size_t kMostSubjectsInQuestion = 4;

// Whether the metric is a plain mean of a set without replacement. Such a mean describes the set,
// and is no estimate for the distribution that the set was drawn from.
bool DescribesOnlyTheSet(const MetricSpec& metric, const CellTask& cell) {
  const bool is_distinct =
      cell.sampling == Sampling::kWithoutReplacement || cell.sampling == Sampling::kArrivals ||
      cell.sampling == Sampling::kOpenings || cell.sampling == Sampling::kStopped;
  return metric.compute && metric.draws == Draws::kEachSample && is_distinct && cell.size > 1;
}

class FindingsWriter : FindingsSource {
 public:
  explicit FindingsWriter(const FindingsSource& source) : FindingsSource(source) {}

  Json Write() {
    const std::vector<ComparisonGroup> groups = GroupComparisons(design, summary, naming);
    std::vector<GroupGaps> told;
    for (const ComparisonGroup& group : groups) {
      std::vector<Gaps> gaps = FindAllGaps(group);
      if (!gaps.empty()) told.push_back({&group, std::move(gaps)});
    }

    Json json{{"question", Question(groups)}, {"answer", Json::array()}, {"groups", Json::array()}};
    for (const auto& [metric, sentence, detail] : ChooseAnswer(*this, told, foregone_)) {
      json["answer"].push_back({{"metric", metric}, {"sentence", sentence}, {"detail", detail}});
    }
    for (const GroupGaps& each : told | std::views::take(kMostGroups)) {
      json["groups"].push_back(DescribeGroup(each));
    }

    if (plan.has_marks()) notes_.push_back(DescribeMarking(plan));
    for (const MetricSpec& metric : plan.metrics) {
      if (!metric.note.empty() && shown.Has(metric.name)) notes_.push_back(metric.note);
    }
    const Strings means_of_sets = NoteMeansOfSets();
    NoteComparisons(groups);
    json["notes"] = notes_;
    json["means_of_sets"] = means_of_sets;
    return json;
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
    const DecidedBy decided_by = summary.metrics[m].decided_by;
    if (decided_by == DecidedBy::kRepetition) {
      const auto cannot_repeat = [&](size_t c) {
        const bool can = plan.cells[c].can_repeat() && plan.cells[c].sampling != Sampling::kStopped;
        return !can && summary.means[c][m].mean == 0;
      };
      return cannot_repeat(comparison.cell) || cannot_repeat(comparison.baseline);
    }
    const CellTask& cell = plan.cells[comparison.cell];
    const CellTask& baseline = plan.cells[comparison.baseline];
    if (cell.distribution != baseline.distribution) return false;
    if (decided_by == DecidedBy::kTarget) return true;
    const bool same_aim = design.cells[comparison.cell].aims_at_target() ==
                          design.cells[comparison.baseline].aims_at_target();
    return decided_by == DecidedBy::kDistribution && cell.is_exact && baseline.is_exact && same_aim;
  }

  [[nodiscard]] bool IsWorthTelling(const Comparison& comparison, size_t m) {
    const MetricSpec& metric = summary.metrics[m];
    if (comparison.metrics[m].interval.n == 0) return false;
    if (!comparison.metrics[m].is_fair) {
      unfair_[metric.name] = naming.OfMetric(metric);
      return false;
    }
    if (shown.asked_for || !HoldsByConstruction(comparison, m)) return true;
    foregone_.insert(metric.name);
    return false;
  }

  // Whether one cell's set is just the start of the other's, so that they agree at every K.
  [[nodiscard]] bool AreNested(const Comparison& comparison) const {
    const CellTask& cell = plan.cells[comparison.cell];
    const CellTask& baseline = plan.cells[comparison.baseline];
    const auto leaves_nested = [&](const std::string& name) {
      return IsSizeSetting(name) || name == option::kRepeats.name ||
             AgreeOn(name, design.cells[comparison.cell], design.cells[comparison.baseline]);
    };
    return cell.is_exact && cell.subsets == Subsets::kFirst && baseline.is_exact &&
           std::ranges::all_of(design.columns, leaves_nested);
  }

  [[nodiscard]] Gap GapOf(const Comparison& comparison, const Difference& difference,
                          std::string detail) const {
    const size_t pairs = difference.interval.n;
    if (pairs < summary.units) detail += fmt::format("; n = {}", pairs);
    return {&design.cells[comparison.cell], &design.cells[comparison.baseline], difference,
            std::move(detail)};
  }

  // A family is compared at the largest K that both cells of a comparison have. At K = 1 it is left
  // out if the accuracy is shown, since one sample's hit or vote says the same.
  [[nodiscard]] Gaps FindGaps(const MetricSpec& metric, const ComparisonGroup& group) {
    Gaps found{.comparisons = summary.comparisons.size()};
    for (const Comparison* comparison : group.comparisons) {
      const size_t k = std::min(shown.ks[comparison->cell], shown.ks[comparison->baseline]);
      const bool only_accuracy_counts = k == 1 && shown.Find(Role::kAccuracy) != nullptr;
      if (metric.is_family() && (only_accuracy_counts || AreNested(*comparison))) continue;
      const std::optional<size_t> m = summary.FindIn(comparison->cell, metric, k);
      if (!m || !IsWorthTelling(*comparison, *m)) continue;
      // The means are over the pairs, so that the gap is their difference.
      Interval own = summary.means[comparison->cell][*m];
      Interval baseline = summary.means[comparison->baseline][*m];
      own.mean = comparison->metrics[*m].own_mean;
      baseline.mean = comparison->metrics[*m].baseline_mean;
      const std::string detail =
          fmt::format("{}{} against {}", summary.metrics[*m].log_scale ? "the log ratio of " : "",
                      ShowMean(own), ShowMean(baseline));
      const MetricSpec* at_k = &summary.metrics[*m];
      found.metric = found.gaps.empty() || found.metric == at_k ? at_k : &metric;
      found.gaps.push_back(GapOf(*comparison, comparison->metrics[*m], detail));
    }
    return found;
  }

  [[nodiscard]] Gaps FindGapsAtEqual(std::string_view cost, const MetricSpec* hits,
                                     const ComparisonGroup& group) const {
    const auto describe = [&](const Spending& spending, size_t cell) {
      return fmt::format("{}{} in {:.1f} {}", design.cells[cell].stops_early ? "up to " : "",
                         Count(spending.k, "sample"), spending.In(cost), cost);
    };
    Gaps found{.metric = hits, .comparisons = summary.comparisons.size(), .matched = cost};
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
    for (const MetricSpec* metric : shown.metrics) all.push_back(FindGaps(*metric, group));
    if (const MetricSpec* hits = shown.Find(Role::kHits)) {
      for (const std::string_view cost : kKindsOfCost) {
        all.push_back(FindGapsAtEqual(cost, plan.Find(hits->family), group));
      }
    }
    std::erase_if(all, [](const Gaps& gaps) { return gaps.gaps.empty(); });
    return all;
  }

  [[nodiscard]] Json DescribeGroup(const GroupGaps& told) const {
    const ComparisonGroup& group = *told.group;
    Json json{{"heading", fmt::format("{} against {}, in {}", group.subject, group.baseline,
                                      Count(group.comparisons.size(), "paired comparison"))}};
    for (const Gaps& gaps : told.gaps) {
      json["findings"].push_back(
          {{"metric", gaps.metric->name}, {"sentence", DescribeGaps(gaps, group, naming)}});
    }
    return json;
  }

  // Returns the names of all the metrics that describe only the set in some cell, shown or not.
  Strings NoteMeansOfSets() {
    Strings names;
    Strings told;
    for (const MetricSpec& metric : summary.metrics) {
      const auto is_of_set = [&](const CellTask& cell) {
        return DescribesOnlyTheSet(metric, cell);
      };
      if (std::ranges::none_of(plan.cells, is_of_set)) continue;
      names.push_back(metric.name);
      if (shown.Has(metric.name)) told.push_back(naming.OfMetric(metric));
    }
    if (told.empty()) return names;
    notes_.push_back(fmt::format(
        "For a set without replacement, {} {} the set, and not the distribution that it was drawn "
        "from.",
        ListInWords(told), told.size() == 1 ? "describes" : "describe"));
    return names;
  }

  void NoteComparisons(const std::vector<ComparisonGroup>& groups) {
    if (groups.empty()) {
      if (!summary.comparisons.empty()) {
        notes_.emplace_back("No cell could be paired with its baseline.");
      } else if (design.cells.size() > 1) {
        notes_.emplace_back("No cell has a baseline to be compared with.");
      }
      return;
    }
    if (groups.size() > kMostGroups) {
      notes_.emplace_back("The other comparisons are in comparisons.csv.");
    }
    if (!unfair_.empty()) {
      Strings names;
      for (const auto& [name, words] : unfair_) names.push_back(words);
      notes_.push_back(
          fmt::format("Sets of different sizes are not compared on {}, since size "
                      "alone would make a difference.",
                      ListInWords(names)));
    }
    notes_.emplace_back(
        "A difference is clear if p is below 0.05 after Holm's adjustment for the number of "
        "comparisons. Brackets hold 95% intervals, which are not adjusted.");
    if (!CanBeClear(summary.units, summary.comparisons.size())) {
      notes_.push_back(
          fmt::format("With only {}, no difference can be clear: add more.", summary.CountUnits()));
    }
  }

  Strings notes_;
  // The metrics that were left out of a comparison of unlike sizes, with what they are called.
  std::map<std::string, std::string> unfair_;
  // Those that were left out of a comparison whose result was known beforehand.
  std::set<std::string> foregone_;
};

}  // namespace

Json DescribeFindings(const FindingsSource& source) { return FindingsWriter(source).Write(); }

}  // namespace decodelab
