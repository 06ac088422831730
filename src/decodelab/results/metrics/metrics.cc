#include "decodelab/results/metrics/metrics.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_set.hpp>
#include <cmath>
#include <set>
#include <string>

#include "decodelab/api/options.h"
#include "decodelab/base/strings.h"
#include "decodelab/results/metrics/bleu.h"
#include "decodelab/results/metrics/compression.h"
#include "decodelab/results/metrics/references.h"
#include "decodelab/results/metrics/vendi.h"

namespace decodelab {
namespace {

using Result = std::optional<double>;

// Undefined if `bottom` is 0.
template <class A, class B>
Result Ratio(A top, B bottom) {
  if (bottom == 0) return std::nullopt;
  return static_cast<double>(top) / static_cast<double>(bottom);
}

// How much a sample counts in a mean. Only particles have weights here: the means of any other set
// are those of its sequences as they are.
double WeightOf(const SampleSet& set, size_t sample) {
  return set.is_weighted ? set.weights[sample] : 1;
}

template <class F>
double Sum(const SampleSet& set, F f) {
  double sum = 0;
  for (size_t i = 0; i < set.samples.size(); ++i) {
    sum += WeightOf(set, i) * static_cast<double>(std::invoke(f, set.samples[i]));
  }
  return sum;
}

double TotalWeight(const SampleSet& set) {
  return Sum(set, [](const Sample& /*sample*/) { return 1; });
}

// The metric that is the mean of `f` over the samples.
template <class F>
auto MeanOf(F f) {
  return [f](const SampleSet& set) { return Ratio(Sum(set, f), TotalWeight(set)); };
}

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

// The metric that is `reduce` of the samples' BLEU against the references.
template <class F>
auto OverBleu(F reduce) {
  return [reduce](const SampleSet& set) -> Result {
    if (!HasReferences(set)) return std::nullopt;
    return reduce(ReferenceBleu(set));
  };
}

Result MeanBleu(const SampleSet& set) {
  if (!HasReferences(set)) return std::nullopt;
  const std::vector<double> bleu = ReferenceBleu(set);
  double sum = 0;
  for (size_t i = 0; i < bleu.size(); ++i) sum += WeightOf(set, i) * bleu[i];
  return Ratio(sum, TotalWeight(set));
}

void DeclareTraits(Metric& metric) {
  const auto is_among = [&](std::string_view names) {
    return std::ranges::count(Words(names), metric.name) > 0;
  };
  metric.depends_on_size = is_among(
      "unique_sequences unique_texts duplicate_rate mass_covered best_model_logprob distinct_1 "
      "distinct_2 distinct_3 distinct_4 ngram_diversity expectation_adjusted_distinct self_bleu "
      "vendi compression_ratio hit_rate bleu_best bleu_worst");
  metric.is_share = is_among("duplicate_rate eos_rate cut_rate loop_rate hit_rate");
  metric.is_mean = is_among(
      "model_logprob sampler_logprob model_logprob_per_token perplexity length eos_rate cut_rate "
      "rep_2 rep_3 rep_4 loop_rate bleu_mean");
}

// A strategy may also return a shorter sequence that has not ended. Another engine's texts have no
// limit to compare with.
std::optional<double> CutRate(const SampleSet& set) {
  const bool has_limit = set.settings.Has(option::kMaxNewTokens.name);
  const int64_t limit = has_limit ? set.settings.Get(option::kMaxNewTokens) : 0;
  const auto is_cut = [limit](const Sample& sample) {
    return sample.finish == Finish::kLength && std::ssize(sample.tokens) >= limit ? 1.0 : 0.0;
  };
  return MeanOf(is_cut)(set);
}

}  // namespace

std::vector<Metric> BuiltinMetrics() {
  constexpr Range kShare{0, 1};
  constexpr Range kLogprob{.max = 0};
  constexpr bool kNeedsModel = true;
  std::vector<Metric> metrics{
      {"unique_sequences", "Distinct token sequences.", UniqueSequences, {1}},
      {"unique_texts", "Distinct texts.", UniqueTexts, {1}},
      {"duplicate_rate", "The share of sequences that repeat an earlier one.", DuplicateRate,
       kShare},
      {"mass_covered", "The sampler's probability of the distinct sequences.", MassCovered, kShare,
       kNeedsModel},
      {"model_logprob", "Mean log-probability under the untouched model.",
       MeanOf(&Sample::model_logprob), kLogprob, kNeedsModel},
      {"sampler_logprob", "Mean log-probability after the transforms.",
       MeanOf(&Sample::sampler_logprob), kLogprob, kNeedsModel},
      {"best_model_logprob", "The highest model log-probability in the set.", BestLogprob, kLogprob,
       kNeedsModel},
      {"model_logprob_per_token", "Total model log-probability over total tokens.", LogprobPerToken,
       kLogprob, kNeedsModel},
      {.name = "perplexity",
       .summary = "exp(-model_logprob_per_token), averaged and compared on the log scale.",
       .compute = LogPerplexity,
       .range = {1},
       .needs_model = true,
       .log_scale = true},
      {"length", "Mean tokens, with end-of-text counted.", MeanOf(Length), {0}},
      {"eos_rate", "The share of sequences that ended at end-of-text.", MeanOf(EndsAtEos), kShare,
       kNeedsModel},
      {.name = kCutRate,
       .summary = "The share of sequences that reached max_new_tokens.",
       .compute = CutRate,
       .range = kShare,
       .needs_model = true}};
  for (size_t n = 1; n <= 4; ++n) {
    metrics.push_back({"distinct_" + std::to_string(n),
                       "Distinct " + std::to_string(n) + "-grams over all, across the set.",
                       [n](const SampleSet& set) {
                         return Ratio(set.ngrams[n - 1].distinct, set.ngrams[n - 1].total);
                       },
                       kShare});
  }
  metrics.insert(
      metrics.end(),
      {{"ngram_diversity", "The mean of distinct_1 to distinct_4.", NgramDiversity, kShare},
       {"expectation_adjusted_distinct",
        "Distinct tokens over those that uniform draws would give.",
        ExpectationAdjustedDistinct,
        {0}},
       {"self_bleu", "Mean BLEU-4 of each sequence against the others; lower is more diverse.",
        [](const SampleSet& set) { return SelfBleu(set.ngrams); }, kShare},
       {"vendi",
        "The effective number of unlike sequences.",
        [](const SampleSet& set) { return Vendi(set.ngrams); },
        {1}}});
  for (size_t n = 2; n <= 4; ++n) {
    metrics.push_back(
        {"rep_" + std::to_string(n),
         "The share of " + std::to_string(n) + "-grams repeated within their own sequence.",
         [n](const SampleSet& set) { return Repetition(set, set.ngrams[n - 1]); }, kShare});
  }
  metrics.insert(
      metrics.end(),
      {{"loop_rate", "The share of sequences that end in three copies of a phrase.",
        MeanOf(EndsInLoop), kShare},
       {"compression_ratio",
        "Bytes of the joined texts over bytes after gzip.",
        CompressionRatio,
        {0}},
       {"model_rows",
        "Generated prefixes that this set alone would expand: its cost.",
        ModelRows,
        {0},
        kNeedsModel},
       {"hit_rate", "Whether any text starts with a reference.", HitRate, kShare},
       {"bleu_mean", "Mean sentence BLEU against the references.", MeanBleu, kShare},
       {"bleu_best", "The highest such BLEU in the set.", OverBleu(std::ranges::max), kShare},
       {"bleu_worst", "The lowest such BLEU in the set.", OverBleu(std::ranges::min), kShare}});
  for (Metric& metric : metrics) DeclareTraits(metric);
  return metrics;
}

std::optional<double> ValueOnEmptySet(const Metric& metric, const SampleSet& empty) {
  const std::string& name = metric.name;
  if (name == "unique_sequences" || name == "unique_texts" || name == "mass_covered") return 0;
  if (name == "hit_rate" && HasReferences(empty)) return 0;
  if (name == "model_rows") return ModelRows(empty);
  return std::nullopt;
}

std::optional<double> ValueOfSample(const Metric& metric, const Sample& sample) {
  if (metric.name == "length") return Length(sample);
  if (metric.name == "model_logprob") return sample.model_logprob;
  if (metric.name == "sampler_logprob") return sample.sampler_logprob;
  return std::nullopt;
}

bool NeedsProbabilities(const Metric& metric) { return metric.name == "mass_covered"; }

Metric FailureRate() {
  return {
      .name = "failure_rate",
      .summary = "The share of sequences that failed; 1 for a set that is empty or out of rows.",
      .range = {0, 1},
      .is_share = true,
      .is_mean = true};
}

}  // namespace decodelab
