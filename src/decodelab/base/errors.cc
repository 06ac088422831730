#include "decodelab/base/errors.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <vector>

namespace decodelab {
namespace {

// The Levenshtein distance, ignoring the case of ASCII letters.
size_t EditDistance(std::string_view typed, std::string_view name) {
  // row[j] is the distance from the characters of `typed` seen so far to the first j of `name`.
  std::vector<size_t> row(name.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char c : typed) {
    const std::vector<size_t> previous = row;
    row[0] = previous[0] + 1;
    for (size_t j = 1; j < row.size(); ++j) {
      const bool same = std::tolower(c) == std::tolower(static_cast<unsigned char>(name[j - 1]));
      const size_t substitution = previous[j - 1] + (same ? 0 : 1);
      const size_t deletion = previous[j] + 1;
      const size_t insertion = row[j - 1] + 1;
      row[j] = std::min({substitution, deletion, insertion});
    }
  }
  return row.back();
}

}  // namespace

std::string Suggest(std::string_view name, std::span<const std::string> names,
                    std::string_view listing) {
  name = name.substr(0, 100);  // No name is so long, and this bounds the time.
  const auto distance = [&](const std::string& other) { return EditDistance(name, other); };
  const auto nearest = std::ranges::min_element(names, {}, distance);
  const size_t most_edits = std::max<size_t>(2, name.size() / 3);
  if (nearest != names.end() && distance(*nearest) <= most_edits) {
    return fmt::format("did you mean '{}'?", *nearest);
  }
  constexpr size_t kMostNamed = 24;
  if (names.size() <= kMostNamed) return fmt::format("choose from {}", fmt::join(names, ", "));
  if (!listing.empty()) return fmt::format("see `decodelab list {}`", listing);
  return fmt::format("choose from {}, and {} more", fmt::join(names.first(kMostNamed), ", "),
                     names.size() - kMostNamed);
}

}  // namespace decodelab
