// What the tables leave out: empty sets, failures, and prompts that could not be paired.
#include <algorithm>

#include "decodelab/base/strings.h"
#include "decodelab/results/findings/findings.h"
#include "decodelab/results/findings/target_messages.h"

namespace decodelab {
namespace {

// The first cell that has a set of this kind, and "3 of 40 sets". Empty if there is no such set.
std::optional<std::pair<size_t, std::string>> FindSets(const Measured& measured,
                                                       size_t CellValues::* kind) {
  size_t first = 0;
  size_t count = 0;
  size_t all = 0;
  for (size_t c = 0; c < measured.cells.size(); ++c) {
    if (count == 0) first = c;
    count += measured.cells[c].*kind;
    all += measured.cells[c].sets;
  }
  if (count == 0) return std::nullopt;
  return std::pair(first, fmt::format("{} of {}", count, Count(all, "set")));
}

}  // namespace

Strings FindCaveats(const FindingsSource& source, const Measured& measured) {
  const auto name_of = [&](size_t c) { return source.naming.OfCell(source.design.cells[c]); };
  Strings warnings;
  if (const auto empty = FindSets(measured, &CellValues::empty_sets)) {
    const auto& [c, how_many] = *empty;
    warnings.push_back(fmt::format(
        "the strategy returned nothing for {}, as in '{}'; an empty set counts in the sizes, "
        "mass_covered, hit_rate and model_rows, and is left out of the metrics that need a "
        "sequence{}",
        how_many, name_of(c),
        source.design.cells[c].aims_at_target() ? fmt::format(". {}", kCausesOfFailure) : ""));
  }
  if (const auto out_of_rows = FindSets(measured, &CellValues::sets_out_of_rows)) {
    const auto& [c, how_many] = *out_of_rows;
    warnings.push_back(fmt::format(
        "{} ran out of rows at max_rows. They count in failure_rate, and their prompts have no "
        "other figures but model_rows and the bounds. One is in '{}'. {}",
        how_many, name_of(c), AdviceOnRows(measured.cells[c].first_out_of_rows)));
  }

  const auto failing = std::ranges::find_if(measured.cells, [](const CellValues& cell) {
    return 10 * cell.failed_sequences > cell.sequences;
  });
  if (failing != measured.cells.end()) {
    warnings.push_back(fmt::format(
        "in '{}', {} of {} failed, as no allowed token was left. They count as wrong, and metrics "
        "leave them out. {}, or look ahead with strategy: astar",
        name_of(failing - measured.cells.begin()), failing->failed_sequences,
        Count(failing->sequences, "sequence"), kCausesOfFailure));
  }

  for (const MetricSpec& metric : source.summary.metrics) {
    const std::vector<size_t> cells = source.summary.InfiniteCells(metric);
    if (cells.empty()) continue;
    warnings.push_back(fmt::format(
        "in '{}'{} the KL divergence is infinite, since the cell keeps tokens that the other rules "
        "out, as under a truncation or at temperature 0. Figures leave it out. top1_agreement and "
        "acceptance_rate stay finite",
        name_of(cells[0]), cells.size() > 1 ? fmt::format(" and {} more", cells.size() - 1) : ""));
    break;
  }

  const std::vector<Comparison>& comparisons = source.summary.comparisons;
  const auto warn = [&](Pairing pairing, std::string_view what) {
    const auto first = std::ranges::find(comparisons, pairing, &Comparison::pairing);
    if (first == comparisons.end()) return;
    const size_t count = std::ranges::count(comparisons, pairing, &Comparison::pairing);
    warnings.push_back(fmt::format("in {}, such as '{}' against '{}', {}",
                                   Count(count, "comparison"), name_of(first->cell),
                                   name_of(first->baseline), what));
  };
  warn(Pairing::kNoSharedPrompt,
       "the cells share no prompt, so there is no paired difference; summary.csv has their means");
  warn(Pairing::kPartly, "the cells share only some of their prompts, and only those are paired");
  warn(Pairing::kUnlikeUnits,
       "one cell has a single prompt and the other has several, so there is no paired difference; "
       "summary.csv has their means");
  return warnings;
}

}  // namespace decodelab
