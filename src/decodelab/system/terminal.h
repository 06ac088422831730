// Text laid out for a terminal.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "decodelab/api/settings.h"

namespace decodelab {

// Aligns the columns. The first `left` are set to the left, the others to the right.
std::string AlignedTable(const std::vector<Strings>& rows, size_t left);
// Breaks each line at `width`, and indents what follows as far as the line was, plus `hang`.
std::string Wrap(std::string_view text, size_t width = 80, size_t hang = 2);

}  // namespace decodelab
