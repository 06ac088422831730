#include "decodelab/results/findings/caveats.h"

#include <algorithm>

#include "decodelab/base/strings.h"
#include "decodelab/results/findings/target_messages.h"

namespace decodelab {
namespace {

// How many of a run's sets are of one kind, and the first cell that has one.
struct SetTally {
  size_t count = 0;
  size_t all_sets = 0;
  size_t first_cell = 0;
};

SetTally TallySets(const Measured& measured, size_t CellValues::* kind) {
  SetTally tally;
  for (size_t c = 0; c < measured.cells.size(); ++c) {
    if (tally.count == 0) tally.first_cell = c;
    tally.count += measured.cells[c].*kind;
    tally.all_sets += measured.cells[c].sets;
  }
  return tally;
}

void WarnOfEmptySets(const Design& design, const Measured& measured, const Naming& naming,
                     Strings& warnings) {
  const SetTally empty = TallySets(measured, &CellValues::empty_sets);
  if (empty.count == 0) return;
  const Cell& example = design.cells[empty.first_cell];
  warnings.push_back(fmt::format(
      "the strategy returned nothing for {} of {}, as in '{}'; an empty set counts in the sizes, "
      "mass_covered, hit_rate and model_rows, and is left out of the metrics that need a "
      "sequence{}",
      empty.count, Count(empty.all_sets, "set"), naming.OfCell(example),
      example.aims_at_target() ? fmt::format(". {}", kCausesOfFailure) : ""));
}

void WarnOfSetsOutOfRows(const Design& design, const Measured& measured, const Naming& naming,
                         Strings& warnings) {
  const SetTally cut = TallySets(measured, &CellValues::sets_out_of_rows);
  if (cut.count == 0) return;
  warnings.push_back(fmt::format(
      "{} of {} ran out of rows at max_rows. They count in failure_rate, and their prompts have no "
      "other figures but model_rows and the bounds. One is in '{}'. {}",
      cut.count, Count(cut.all_sets, "set"), naming.OfCell(design.cells[cut.first_cell]),
      AdviceOnRows(measured.cells[cut.first_cell].first_out_of_rows)));
}

void WarnOfFailedSequences(const Design& design, const Measured& measured, const Naming& naming,
                           Strings& warnings) {
  const auto often_fails = [](const CellValues& cell) {
    return 10 * cell.failed_sequences > cell.sequences;
  };
  const auto first = std::ranges::find_if(measured.cells, often_fails);
  if (first == measured.cells.end()) return;
  warnings.push_back(fmt::format(
      "in '{}', {} of {} failed, as no allowed token was left. They count as wrong, and metrics "
      "leave them out. {}, or look ahead with strategy: astar",
      naming.OfCell(design.cells[first - measured.cells.begin()]), first->failed_sequences,
      Count(first->sequences, "sequence"), kCausesOfFailure));
}

void WarnOfPairing(const Design& design, const Summary& summary, const Naming& naming,
                   Strings& warnings) {
  const auto warn = [&](Pairing pairing, std::string_view what) {
    const auto first = std::ranges::find(summary.comparisons, pairing, &Comparison::pairing);
    if (first == summary.comparisons.end()) return;
    const size_t count = std::ranges::count(summary.comparisons, pairing, &Comparison::pairing);
    warnings.push_back(fmt::format("in {}, such as '{}' against '{}', {}",
                                   Count(count, "comparison"),
                                   naming.OfCell(design.cells[first->cell]),
                                   naming.OfCell(design.cells[first->baseline]), what));
  };
  warn(Pairing::kNoSharedPrompt,
       "the cells share no prompt, so there is no paired difference; summary.csv has their means");
  warn(Pairing::kPartly, "the cells share only some of their prompts, and only those are paired");
  warn(Pairing::kUnlikeUnits,
       "one cell has a single prompt and the other has several, so there is no paired difference; "
       "summary.csv has their means");
}

}  // namespace

Strings FindCaveats(const Design& design, const Measured& measured, const Summary& summary,
                    const Naming& naming) {
  Strings warnings;
  WarnOfEmptySets(design, measured, naming, warnings);
  WarnOfSetsOutOfRows(design, measured, naming, warnings);
  WarnOfFailedSequences(design, measured, naming, warnings);
  WarnOfPairing(design, summary, naming, warnings);
  return warnings;
}

}  // namespace decodelab
