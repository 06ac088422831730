#include "decodelab/results/metrics/ngrams.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <numeric>

#include "decodelab/base/strings.h"

namespace decodelab {
namespace {

Ngrams NumberUnigrams(const std::vector<Units>& sequences) {
  boost::unordered_flat_map<int32_t, int32_t> numbers;
  Ngrams unigrams;
  unigrams.ids.reserve(sequences.size());
  for (const Units& sequence : sequences) {
    std::vector<int32_t>& ids = unigrams.ids.emplace_back();
    ids.reserve(sequence.size());
    for (const int32_t unit : sequence) {
      const auto entry = numbers.try_emplace(unit, numbers.size()).first;
      ids.push_back(entry->second);
    }
    unigrams.total += ids.size();
  }
  unigrams.distinct = numbers.size();
  return unigrams;
}

// Numbers the n-grams in the order in which they first occur, given those of order n - 1.
//
// An n-gram is a prefix of n - 1 units and a last unit. A counting sort gives each occurrence a
// slot, and puts those with the same prefix side by side, where only the last units need be
// compared. That takes 8 bytes an occurrence, where a hash table would take 20 to 40.
Ngrams NumberNgrams(size_t n, const Ngrams& prefixes, const Ngrams& unigrams) {
  Ngrams order;
  order.ids.resize(prefixes.ids.size());
  std::vector<int32_t> next_slot(prefixes.distinct + 1);  // [prefix]
  for (size_t s = 0; s < order.ids.size(); ++s) {
    if (prefixes.ids[s].empty()) continue;
    order.ids[s].resize(prefixes.ids[s].size() - 1);
    order.total += order.ids[s].size();
    for (size_t i = 0; i < order.ids[s].size(); ++i) ++next_slot[prefixes.ids[s][i] + 1];
  }
  std::partial_sum(next_slot.begin(), next_slot.end(), next_slot.begin());

  // Each occurrence takes a slot, and leaves its last unit there.
  std::vector<int32_t> slots(order.total);
  for (size_t s = 0; s < order.ids.size(); ++s) {
    for (size_t i = 0; i < order.ids[s].size(); ++i) {
      int32_t& slot = next_slot[prefixes.ids[s][i]];
      order.ids[s][i] = slot;
      slots[slot] = unigrams.ids[s][i + n - 1];
      ++slot;
    }
  }

  // The last unit in each slot is replaced by the first slot that has the same n-gram.
  std::vector<int32_t> first_slot(unigrams.distinct, -1);  // [last unit], for the prefix at hand
  int32_t begin = 0;
  for (size_t prefix = 0; prefix < prefixes.distinct; ++prefix) {
    const int32_t end = next_slot[prefix];
    for (int32_t slot = begin; slot < end; ++slot) {
      int32_t& first = first_slot[slots[slot]];
      if (first < begin) first = slot;
      slots[slot] = first;
    }
    begin = end;
  }

  // The first occurrence of an n-gram takes the next number, and leaves it for the others.
  for (std::vector<int32_t>& ids : order.ids) {
    for (int32_t& id : ids) {
      const int32_t slot = id;
      const int32_t first = slots[slot];
      if (first == slot) {
        slots[first] = static_cast<int32_t>(order.distinct);
        ++order.distinct;
      }
      id = slots[first];
    }
  }
  return order;
}

}  // namespace

std::span<const Token> Body(const Sample& sample) {
  const std::span<const Token> tokens = sample.tokens;
  if (sample.finish != Finish::kEos || tokens.empty()) return tokens;
  return tokens.first(tokens.size() - 1);
}

std::vector<Units> NumberWords(std::span<const std::string_view> texts) {
  boost::unordered_flat_map<std::string_view, int32_t> numbers;
  std::vector<Units> sequences(texts.size());
  for (size_t i = 0; i < texts.size(); ++i) {
    for (const std::string_view word : Words(texts[i])) {
      const auto entry = numbers.try_emplace(word, numbers.size()).first;
      sequences[i].push_back(entry->second);
    }
  }
  return sequences;
}

std::vector<Units> UnitsOf(std::span<const Sample> samples, bool words) {
  if (words) {
    std::vector<std::string_view> texts;
    for (const Sample& sample : samples) texts.emplace_back(sample.text);
    return NumberWords(texts);
  }
  std::vector<Units> sequences;
  for (const Sample& sample : samples) {
    const std::span<const Token> tokens = Body(sample);
    sequences.emplace_back(tokens.begin(), tokens.end());
  }
  return sequences;
}

std::vector<Ngrams> CountNgrams(const std::vector<Units>& sequences, size_t longest) {
  std::vector<Ngrams> orders(longest);
  orders[0] = NumberUnigrams(sequences);
  for (size_t n = 2; n <= longest; ++n) {
    orders[n - 1] = NumberNgrams(n, orders[n - 2], orders[0]);
  }
  return orders;
}

std::vector<size_t> DistinctSequences(std::span<const Sample> samples) {
  std::vector<size_t> order(samples.size());
  std::iota(order.begin(), order.end(), 0);
  const auto tokens = [&](size_t i) -> const std::vector<Token>& { return samples[i].tokens; };
  std::ranges::stable_sort(order, {}, tokens);
  const auto repeats = std::ranges::unique(order, {}, tokens);
  order.erase(repeats.begin(), repeats.end());
  std::ranges::sort(order);
  return order;
}

}  // namespace decodelab
