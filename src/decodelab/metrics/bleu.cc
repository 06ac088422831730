#include "decodelab/metrics/bleu.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

namespace decodelab {
namespace {

// The two largest counts of an n-gram among the references. Leaving out the reference that has
// the largest leaves the other.
struct Most {
  int32_t first = 0;
  int32_t second = 0;
};

// Scores sequences [0, hypotheses) against sequences [first_reference, end), each without itself.
std::vector<double> Bleu(const std::vector<Ngrams>& ngrams, size_t hypotheses,
                         size_t first_reference) {
  const size_t count = ngrams[0].ids.size();
  std::vector<double> scores(hypotheses, 1);
  for (const Ngrams& order : ngrams) {
    std::vector<int32_t> zeros(order.distinct);
    std::vector<Most> most(order.distinct);
    for (size_t s = first_reference; s < count; ++s) {
      ForEachCount(order.ids[s], zeros, [&](int32_t id, int32_t times) {
        most[id].second = std::max(most[id].second, std::min(most[id].first, times));
        most[id].first = std::max(most[id].first, times);
      });
    }
    for (size_t s = 0; s < hypotheses; ++s) {
      double matched = 0;
      ForEachCount(order.ids[s], zeros, [&](int32_t id, int32_t times) {
        const bool own = s >= first_reference && times == most[id].first;
        matched += std::min(times, own ? most[id].second : most[id].first);
      });
      if (matched == 0 && &order != ngrams.data()) matched = 0.1;
      scores[s] *= matched / static_cast<double>(std::max<size_t>(order.ids[s].size(), 1));
    }
  }

  std::map<int64_t, int> lengths;
  for (size_t s = first_reference; s < count; ++s) ++lengths[std::ssize(ngrams[0].ids[s])];
  for (size_t s = 0; s < hypotheses; ++s) {
    const int64_t length = std::ssize(ngrams[0].ids[s]);
    scores[s] = std::pow(scores[s], 0.25);
    // The brevity penalty applies if the nearest length is greater; a tie goes to the shorter.
    const auto from = lengths.lower_bound(length);
    const auto longer = lengths.upper_bound(length);
    const bool has_equal = from != longer && from->second > (s >= first_reference ? 1 : 0);
    if (length == 0 || has_equal || longer == lengths.end()) continue;
    if (from != lengths.begin() && length - std::prev(from)->first <= longer->first - length) {
      continue;
    }
    scores[s] *= std::exp(1 - static_cast<double>(longer->first) / static_cast<double>(length));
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
  texts.insert(texts.end(), set.references.begin(), set.references.end());
  return Bleu(CountNgrams(NumberWords(texts)), set.samples.size(), set.samples.size());
}

}  // namespace decodelab
