#include "decodelab/results/metrics/corpus.h"

#include <algorithm>
#include <boost/math/statistics/linear_regression.hpp>
#include <cmath>

#include "decodelab/base/strings.h"
#include "decodelab/results/metrics/formulas.h"
#include "decodelab/results/metrics/metrics.h"

namespace decodelab {
namespace {

constexpr size_t kMostZipfRanks = 5000;
// With more prompts than this, self-BLEU uses an evenly spaced share of them.
constexpr size_t kMostFirstSequences = 10000;

}  // namespace

void Corpus::Add(std::span<const Sample> set, bool first_of_prompt) {
  for (const Sample& sample : set) CountUnits(sample);
  if (first_of_prompt) KeepFirst(set.front());
}

void Corpus::CountUnits(const Sample& sample) {
  if (words_) {
    for (const std::string_view word : Words(sample.text)) {
      auto it = word_counts_.find(word);
      if (it == word_counts_.end()) it = word_counts_.emplace(word, 0).first;
      ++it->second;
    }
    return;
  }
  for (const size_t token : Body(sample)) {
    if (token >= token_counts_.size()) token_counts_.resize(token + 1);
    ++token_counts_[token];
  }
}

void Corpus::KeepFirst(const Sample& sample) {
  const bool wanted = prompts_ % stride_ == 0;
  ++prompts_;
  if (!wanted) return;
  firsts_.push_back({.text = sample.text, .tokens = sample.tokens, .finish = sample.finish});
  if (firsts_.size() <= kMostFirstSequences) return;

  // There are too many: drop every other one, and keep half as many from here on.
  for (size_t i = 1; 2 * i < firsts_.size(); ++i) firsts_[i] = std::move(firsts_[2 * i]);
  firsts_.resize((firsts_.size() + 1) / 2);
  stride_ *= 2;
}

std::optional<double> Corpus::Zipf() const {
  std::vector<int64_t> counts = token_counts_;
  for (const auto& [word, count] : word_counts_) counts.push_back(count);
  std::erase(counts, 0);
  std::ranges::sort(counts, std::greater());
  std::vector<double> log_ranks;
  std::vector<double> log_counts;
  for (size_t i = 0; i < std::min(counts.size(), kMostZipfRanks); ++i) {
    log_ranks.push_back(std::log(i + 1));
    log_counts.push_back(std::log(counts[i]));
  }
  if (log_ranks.size() < 2) return std::nullopt;
  const auto [intercept, slope] =
      boost::math::statistics::simple_ordinary_least_squares(log_ranks, log_counts);
  return 0 - slope;
}

std::optional<double> Corpus::SelfBleuOfFirsts() const {
  return SelfBleu(CountNgrams(UnitsOf(firsts_, words_)));
}

std::vector<MetricSpec> CorpusMetrics() {
  return {{.name = "corpus_self_bleu",
           .summary = "Self-BLEU across prompts, on each one's first sequence.",
           .phrase = "self-BLEU across prompts",
           .of_cell = &Corpus::SelfBleuOfFirsts,
           .range = kZeroToOne},
          {.name = "zipf",
           .summary = "Minus the slope of log count on log rank, over a cell's commonest units.",
           .phrase = "Zipf coefficient",
           .of_cell = &Corpus::Zipf,
           .range = {0}}};
}

}  // namespace decodelab
