// Sentence BLEU-4, equal to NLTK's with smoothing method 1, in time linear in the set.
#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "decodelab/results/metrics/formulas.h"

namespace decodelab {
namespace {

// Smoothing method 1 counts this many matches for an order above the first that has none.
constexpr double kSmoothedMatches = 0.1;

// The two largest counts of an n-gram among the references. When the reference with the largest
// is left out, the second is the largest that remains.
struct LargestCounts {
  int32_t first = 0;
  int32_t second = 0;
};

// Multiplies each hypothesis's score by its clipped precision for one order of n-grams.
void MultiplyByPrecisions(const Ngrams& order, bool smooth, size_t first_reference,
                          std::vector<double>& scores) {
  std::vector<int32_t> zeros(order.distinct);
  std::vector<LargestCounts> largest(order.distinct);
  for (size_t s = first_reference; s < order.ids.size(); ++s) {
    ForEachCount(order.ids[s], zeros, [&](int32_t id, int32_t times) {
      LargestCounts& counts = largest[id];
      counts.second = std::max(counts.second, std::min(counts.first, times));
      counts.first = std::max(counts.first, times);
    });
  }
  for (size_t s = 0; s < scores.size(); ++s) {
    double matched = 0;
    ForEachCount(order.ids[s], zeros, [&](int32_t id, int32_t times) {
      const bool largest_is_own = s >= first_reference && times == largest[id].first;
      const int32_t allowed = largest_is_own ? largest[id].second : largest[id].first;
      matched += std::min(times, allowed);
    });
    if (matched == 0 && smooth) matched = kSmoothedMatches;
    scores[s] *= matched / static_cast<double>(std::max<size_t>(order.ids[s].size(), 1));
  }
}

// The penalty applies if the reference length nearest to `length` is greater; a tie goes to the
// shorter. `lengths` counts the references of each length, which may include the hypothesis.
double BrevityPenalty(int64_t length, bool is_reference, const std::map<int64_t, int>& lengths) {
  const auto not_shorter = lengths.lower_bound(length);
  const auto longer = lengths.upper_bound(length);
  if (length == 0 || longer == lengths.end()) return 1;

  const int own = is_reference ? 1 : 0;
  if (not_shorter != longer && not_shorter->second > own) return 1;
  if (not_shorter != lengths.begin()) {
    const int64_t shorter = std::prev(not_shorter)->first;
    if (length - shorter <= longer->first - length) return 1;
  }
  return std::exp(1 - static_cast<double>(longer->first) / static_cast<double>(length));
}

// Scores sequences [0, hypotheses) against sequences [first_reference, end), each without itself.
std::vector<double> Bleu(const std::vector<Ngrams>& ngrams, size_t hypotheses,
                         size_t first_reference) {
  std::vector<double> scores(hypotheses, 1);
  for (size_t n = 0; n < ngrams.size(); ++n) {
    MultiplyByPrecisions(ngrams[n], n > 0, first_reference, scores);
  }

  const std::vector<Units>& sequences = ngrams[0].ids;
  std::map<int64_t, int> lengths;
  for (size_t s = first_reference; s < sequences.size(); ++s) ++lengths[std::ssize(sequences[s])];
  for (size_t s = 0; s < hypotheses; ++s) {
    const double penalty = BrevityPenalty(std::ssize(sequences[s]), s >= first_reference, lengths);
    scores[s] = std::pow(scores[s], 0.25) * penalty;
  }
  return scores;
}

}  // namespace

std::optional<double> SelfBleu(const std::vector<Ngrams>& ngrams) {
  const size_t count = ngrams[0].ids.size();
  if (count < 2) return std::nullopt;
  const std::vector<double> scores = Bleu(ngrams, count, 0);
  return std::accumulate(scores.begin(), scores.end(), 0.0) / static_cast<double>(count);
}

std::vector<double> ReferenceBleu(const SampleSet& set) {
  std::vector<std::string_view> texts;
  for (const Sample& sample : set.samples) texts.emplace_back(sample.text);
  for (const std::string& reference : set.references) {
    if (!IsBlankReference(reference)) texts.emplace_back(reference);
  }
  return Bleu(CountNgrams(NumberWords(texts)), set.samples.size(), set.samples.size());
}

}  // namespace decodelab
