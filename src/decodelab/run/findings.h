// The summary for people: a table that fits a terminal, and the comparisons in plain words.
#pragma once

#include <string>
#include <vector>

#include "decodelab/run/compare.h"

namespace decodelab {

// Aligns the columns. The first `left` are set to the left, the others to the right.
std::string AlignedTable(const std::vector<Strings>& rows, size_t left);
// Breaks each line at `width`, and indents what follows as far as the line was, plus `hang`.
std::string Wrap(std::string_view text, size_t width = 80, size_t hang = 2);

std::string SummaryTable(const CellTable& table, const Summary& summary);
// A heading for each pair of strategies, and under it an indented line for each main metric.
std::string Findings(const CellTable& table, const Summary& summary);

}  // namespace decodelab
