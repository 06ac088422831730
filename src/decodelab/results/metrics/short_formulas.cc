#include "decodelab/results/metrics/short_formulas.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_set.hpp>
#include <cmath>
#include <set>

#include "decodelab/results/measure/measured_set.h"

namespace decodelab::formula {

size_t Length(const Sample& sample) { return sample.tokens.size(); }

Result UniqueSequences(const SampleSet& set) { return DistinctSequences(set.samples).size(); }

Result UniqueTexts(const SampleSet& set) {
  std::set<std::string_view> texts;
  for (const Sample& sample : set.samples) texts.insert(sample.text);
  return texts.size();
}

Result DuplicateRate(const SampleSet& set) {
  return Ratio(set.samples.size() - DistinctSequences(set.samples).size(), set.samples.size());
}

Result MassCovered(const SampleSet& set) {
  double mass = 0;
  for (const size_t i : DistinctSequences(set.samples)) {
    mass += std::exp(set.samples[i].sampler_logprob);
  }
  return std::min(mass, 1.0);
}

Result BestLogprob(const SampleSet& set) {
  return std::ranges::max_element(set.samples, {}, &Sample::model_logprob)->model_logprob;
}

Result LogprobPerToken(const SampleSet& set) {
  return Ratio(Sum(set, &Sample::model_logprob), Sum(set, Length));
}

Result LogPerplexity(const SampleSet& set) {
  return Ratio(-Sum(set, &Sample::model_logprob), Sum(set, Length));
}

Result NgramDiversity(const SampleSet& set) {
  double sum = 0;
  for (const Ngrams& order : set.ngrams) {
    const Result share = Ratio(order.distinct, order.total);
    if (!share) return std::nullopt;
    sum += *share;
  }
  return Ratio(sum, set.ngrams.size());
}

// Liu et al. 2022, arXiv 2202.13587.
Result ExpectationAdjustedDistinct(const SampleSet& set) {
  if (set.vocabulary < 2) return std::nullopt;
  boost::unordered_flat_set<Token> distinct;
  double total = 0;
  for (const Sample& sample : set.samples) {
    const std::span<const Token> tokens = Body(sample);
    distinct.insert(tokens.begin(), tokens.end());
    total += static_cast<double>(tokens.size());
  }
  const auto vocabulary = static_cast<double>(set.vocabulary);
  const double expected = -vocabulary * std::expm1(total * std::log1p(-1 / vocabulary));
  return Ratio(distinct.size(), expected);
}

Result Repetition(const SampleSet& set, const Ngrams& order) {
  std::vector<int32_t> zeros(order.distinct);
  double repeated = 0;
  double all = 0;
  for (size_t i = 0; i < order.ids.size(); ++i) {
    size_t distinct = 0;
    ForEachCount(order.ids[i], zeros, [&](int32_t /*id*/, int32_t /*times*/) { ++distinct; });
    repeated += WeightOf(set, i) * static_cast<double>(order.ids[i].size() - distinct);
    all += WeightOf(set, i) * static_cast<double>(order.ids[i].size());
  }
  return Ratio(repeated, all);
}

bool EndsInLoop(const Sample& sample) {
  constexpr size_t kLongestPhrase = 90;
  const std::span<const Token> tokens = Body(sample);
  for (size_t phrase = 2; phrase <= kLongestPhrase && 3 * phrase <= tokens.size(); ++phrase) {
    // Three phrases are equal if the first two are the same as the last two.
    const std::span<const Token> three = tokens.last(3 * phrase);
    if (std::ranges::equal(three.first(2 * phrase), three.last(2 * phrase))) return true;
  }
  return false;
}

bool EndsAtEos(const Sample& sample) { return sample.finish == Finish::kEos; }

Result ModelRows(const SampleSet& set) { return static_cast<double>(set.model_rows); }

Result MeanBleu(const SampleSet& set) {
  if (!HasReferences(set.references)) return std::nullopt;
  const std::vector<double> bleu = ReferenceBleu(set);
  double sum = 0;
  for (size_t i = 0; i < bleu.size(); ++i) sum += WeightOf(set, i) * bleu[i];
  return Ratio(sum, TotalWeight(set));
}

// A strategy may return a sequence that is unfinished but short, so the length is checked too.
// Another engine's texts have no limit to compare with.
Result CutRate(const SampleSet& set) {
  const bool has_limit = set.settings.Has(option::kMaxNewTokens.name);
  const int64_t limit = has_limit ? set.settings.Get(option::kMaxNewTokens) : 0;
  double sum = 0;
  for (size_t i = 0; i < set.samples.size(); ++i) {
    const Sample& sample = set.samples[i];
    if (sample.finish != Finish::kLength) continue;
    // An answer_budget is meant to cut a reply, but not before its answer.
    const bool lost_answer = sample.forced_tokens && !set.answers.empty() && !set.answers[i];
    if (lost_answer || std::ssize(sample.tokens) >= limit) sum += WeightOf(set, i);
  }
  return Ratio(sum, TotalWeight(set));
}

}  // namespace decodelab::formula
