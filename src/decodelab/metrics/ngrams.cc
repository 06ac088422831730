#include "decodelab/metrics/ngrams.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <numeric>

#include "decodelab/base/strings.h"

namespace decodelab {

std::span<const Token> Body(const Sample& sample) {
  const bool ended = sample.finish == Finish::kEos && !sample.tokens.empty();
  return std::span(sample.tokens).first(sample.tokens.size() - (ended ? 1 : 0));
}

std::vector<Units> NumberWords(std::span<const std::string_view> texts) {
  boost::unordered_flat_map<std::string_view, int32_t> numbers;
  std::vector<Units> sequences(texts.size());
  for (size_t i = 0; i < texts.size(); ++i) {
    for (const std::string_view word : Words(texts[i])) {
      sequences[i].push_back(numbers.try_emplace(word, numbers.size()).first->second);
    }
  }
  return sequences;
}

std::vector<Units> UnitsOf(std::span<const Sample> samples, bool words) {
  std::vector<std::string_view> texts;
  std::vector<Units> tokens;
  for (const Sample& sample : samples) {
    if (words) {
      texts.emplace_back(sample.text);
    } else {
      tokens.emplace_back(Body(sample).begin(), Body(sample).end());
    }
  }
  return words ? NumberWords(texts) : tokens;
}

// An n-gram is named by the number of its first n - 1 units and by its last unit.
std::vector<Ngrams> CountNgrams(const std::vector<Units>& sequences) {
  size_t units = 0;
  for (const Units& sequence : sequences) units += sequence.size();
  boost::unordered_flat_map<uint64_t, int32_t> numbers(units);
  std::vector<Ngrams> orders(4);
  for (size_t n = 0; n < orders.size(); ++n) {
    numbers.clear();
    orders[n].ids.resize(sequences.size());
    for (size_t s = 0; s < sequences.size(); ++s) {
      std::vector<int32_t>& ids = orders[n].ids[s];
      ids.resize(sequences[s].size() - std::min(n, sequences[s].size()));
      for (size_t i = 0; i < ids.size(); ++i) {
        const uint64_t start = n == 0 ? 0 : orders[n - 1].ids[s][i];
        const uint64_t name = start << 32 | static_cast<uint32_t>(sequences[s][i + n]);
        ids[i] = numbers.try_emplace(name, numbers.size()).first->second;
      }
      orders[n].total += ids.size();
    }
    orders[n].distinct = numbers.size();
  }
  return orders;
}

std::vector<size_t> DistinctSequences(std::span<const Sample> samples) {
  std::vector<size_t> order(samples.size());
  std::iota(order.begin(), order.end(), 0);
  const auto tokens = [&](size_t i) -> const std::vector<Token>& { return samples[i].tokens; };
  std::ranges::stable_sort(order, {}, tokens);
  order.erase(std::ranges::unique(order, {}, tokens).begin(), order.end());
  std::ranges::sort(order);
  return order;
}

}  // namespace decodelab
