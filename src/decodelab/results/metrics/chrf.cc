// chrF (Popović 2015), equal to sacreBLEU's sentence score at its defaults, over 100.
#include <algorithm>
#include <array>

#include "decodelab/base/strings.h"
#include "decodelab/results/metrics/formulas.h"

namespace decodelab {
namespace {

constexpr size_t kChrfOrders = 6;
constexpr double kRecallWeight = 4;  // The square of β.

using ByOrder = std::array<int32_t, kChrfOrders>;

struct NgramCounts {
  std::array<std::vector<std::pair<int32_t, int32_t>>, kChrfOrders> counts;  // (id, times)
  ByOrder totals{};
};

Units CharactersWithoutSpaces(std::string_view text) {
  Units characters;
  for (std::string_view word : Words(text)) {
    while (!word.empty()) characters.push_back(static_cast<int32_t>(PopCodePoint(word)));
  }
  return characters;
}

// Numbers the n-grams of all orders together, and returns how many there are.
size_t CountCharacterNgrams(std::span<const std::string_view> texts,
                            std::vector<NgramCounts>& counted) {
  std::vector<Units> characters;
  for (const std::string_view text : texts) characters.push_back(CharactersWithoutSpaces(text));
  const std::vector<Ngrams> orders = CountNgrams(characters, kChrfOrders);
  size_t first_id = 0;
  for (size_t n = 0; n < kChrfOrders; ++n) {
    std::vector<int32_t> zeros(orders[n].distinct);
    for (size_t t = 0; t < texts.size(); ++t) {
      counted[t].totals[n] = static_cast<int32_t>(orders[n].ids[t].size());
      ForEachCount(orders[n].ids[t], zeros, [&](int32_t id, int32_t times) {
        counted[t].counts[n].emplace_back(first_id + id, times);
      });
    }
    first_id += orders[n].distinct;
  }
  return first_id;
}

// Precision and recall are each averaged over the orders that both texts are long enough for.
double FScore(const ByOrder& matches, const ByOrder& hypothesis, const ByOrder& reference) {
  double precision = 0;
  double recall = 0;
  double orders = 0;
  for (size_t n = 0; n < kChrfOrders && hypothesis[n] > 0 && reference[n] > 0; ++n) {
    precision += static_cast<double>(matches[n]) / hypothesis[n];
    recall += static_cast<double>(matches[n]) / reference[n];
    ++orders;
  }
  if (precision == 0) return 0;
  precision /= orders;
  recall /= orders;
  return (1 + kRecallWeight) * precision * recall / (kRecallWeight * precision + recall);
}

}  // namespace

std::vector<std::vector<double>> PairwiseChrf(std::span<const std::string_view> texts) {
  std::vector<NgramCounts> counted(texts.size());
  std::vector<int32_t> times_in_first(CountCharacterNgrams(texts, counted));  // [id]
  std::vector<std::vector<double>> scores(texts.size(), std::vector<double>(texts.size()));
  for (size_t first = 0; first < texts.size(); ++first) {
    for (const auto& order : counted[first].counts) {
      for (const auto& [id, times] : order) times_in_first[id] = times;
    }
    for (size_t second = 0; second <= first; ++second) {
      ByOrder matches{};
      for (size_t n = 0; n < kChrfOrders; ++n) {
        for (const auto& [id, times] : counted[second].counts[n]) {
          matches[n] += std::min(times, times_in_first[id]);
        }
      }
      scores[first][second] = FScore(matches, counted[first].totals, counted[second].totals);
      scores[second][first] = FScore(matches, counted[second].totals, counted[first].totals);
    }
    for (const auto& order : counted[first].counts) {
      for (const auto& [id, times] : order) times_in_first[id] = 0;
    }
  }
  return scores;
}

}  // namespace decodelab
