#include "decodelab/base/errors.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <vector>

namespace decodelab {
namespace {

size_t EditDistance(std::string_view typed, std::string_view name) {
  std::vector<size_t> row(name.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char c : typed) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replace = diagonal + (std::tolower(c) == name[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replace, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string Suggest(std::string_view name, std::span<const std::string> names) {
  name = name.substr(0, 100);
  const auto distance = [&](const std::string& other) { return EditDistance(name, other); };
  const auto nearest = std::ranges::min_element(names, {}, distance);
  if (nearest != names.end() && distance(*nearest) <= std::max<size_t>(2, name.size() / 3)) {
    return fmt::format("did you mean '{}'?", *nearest);
  }
  if (names.size() > 24) return "see `decodelab list settings`";
  return fmt::format("choose from {}", fmt::join(names, ", "));
}

}  // namespace decodelab
