#include "decodelab/results/metrics/metrics.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/unordered/unordered_flat_set.hpp>
#include <cmath>
#include <set>

#include "decodelab/results/measure/measured_set.h"
#include "decodelab/results/metrics/formulas.h"

namespace decodelab {
namespace {

using Result = std::optional<double>;

// Undefined if `bottom` is 0.
template <class A, class B>
Result Ratio(A top, B bottom) {
  if (bottom == 0) return std::nullopt;
  return static_cast<double>(top) / static_cast<double>(bottom);
}

// How much a sample counts in a mean. Only particles are weighted here. For any other set these
// means describe the sequences as they are, and estimates.csv has the unbiased ones.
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
    if (!HasReferences(set.references)) return std::nullopt;
    return reduce(ReferenceBleu(set));
  };
}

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
  const auto is_cut = [limit](const Sample& sample) {
    return sample.finish == Finish::kLength && std::ssize(sample.tokens) >= limit ? 1.0 : 0.0;
  };
  return MeanOf(is_cut)(set);
}

// For MetricSpec::of_samples.
template <class F>
auto EachOf(F f) {
  return [f](const MeasuredSet& set) {
    std::vector<double> values;
    for (const Sample& sample : set.view.samples) values.push_back(std::invoke(f, sample));
    return values;
  };
}

constexpr std::array kNgramNames{"unigrams", "bigrams", "trigrams", "4-grams"};

MetricSpec DistinctNgrams(size_t n, ShownPlace shown = {}) {
  return {.name = fmt::format("distinct_{}", n),
          .summary = fmt::format("Distinct {}-grams over all, across the set.", n),
          .phrase = fmt::format("share of distinct {}", kNgramNames[n - 1]),
          .heading = fmt::format("distinct {}", kNgramNames[n - 1]),
          .compute =
              [n](const SampleSet& set) {
                return Ratio(set.ngrams[n - 1].distinct, set.ngrams[n - 1].total);
              },
          .range = kZeroToOne,
          .depends_on_size = true,
          .shown = std::move(shown)};
}

MetricSpec RepeatedNgrams(size_t n) {
  return {.name = fmt::format("rep_{}", n),
          .summary = fmt::format("The share of {}-grams repeated within their own sequence.", n),
          .phrase = fmt::format("share of repeated {}", kNgramNames[n - 1]),
          .heading = fmt::format("repeated {}", kNgramNames[n - 1]),
          .compute = [n](const SampleSet& set) { return Repetition(set, set.ngrams[n - 1]); },
          .range = kZeroToOne,
          .draws = Draws::kEachSample};
}

// The `compute` of a built-in metric in a Registry. No user's function can have this type.
struct BuiltinCompute {
  std::string name;
  std::function<Result(const SampleSet&)> compute;

  Result operator()(const SampleSet& set) const { return compute(set); }
};

}  // namespace

std::vector<MetricSpec> SetMetrics(const TaskPlan& plan) {
  constexpr Range kLogprob{.max = 0};
  const std::string needs_model = NeedsModel(plan.has_model);
  const std::string bleu_is_low =
      Unless(!plan.has_short_references,
             "is low even for a right answer, as most references are shorter than BLEU's four "
             "words; use accuracy");
  return {
      {.name = "unique_sequences",
       .summary = "Distinct token sequences.",
       .phrase = "number of distinct sequences",
       .heading = "distinct sequences",
       .compute = UniqueSequences,
       .takes_empty_sets = true,
       .range = {1},
       .depends_on_size = true},
      {.name = "unique_texts",
       .summary = "Distinct texts.",
       .phrase = "number of distinct texts",
       .heading = "distinct texts",
       .compute = UniqueTexts,
       .takes_empty_sets = true,
       .range = {1},
       .depends_on_size = true},
      {.name = "duplicate_rate",
       .summary = "The share of sequences that repeat an earlier one.",
       .phrase = "share of duplicates",
       .heading = "duplicates",
       .compute = DuplicateRate,
       .range = kZeroToOne,
       .is_share = true,
       .depends_on_size = true,
       .decided_by = DecidedBy::kRepetition,
       .shown = {ShownAs::kDiversity, 1}},
      {.name = "mass_covered",
       .summary = "The sampler's probability of the distinct sequences.",
       .phrase = "probability covered",
       .compute = MassCovered,
       .missing = needs_model,
       .needs_probabilities = true,
       .takes_empty_sets = true,
       .range = kZeroToOne,
       .depends_on_size = true,
       .shown = {ShownAs::kDiversity, 3}},
      {.name = "model_logprob",
       .summary = "Mean log-probability under the untouched model.",
       .phrase = "log-probability under the model",
       .compute = MeanOf(&Sample::model_logprob),
       .of_samples = EachOf(&Sample::model_logprob),
       .missing = needs_model,
       .range = kLogprob,
       .draws = Draws::kEachSample,
       .quantity = "model_logprob"},
      {.name = "sampler_logprob",
       .summary = "Mean log-probability after the transforms.",
       .phrase = "log-probability under the sampler",
       .compute = MeanOf(&Sample::sampler_logprob),
       .of_samples = EachOf(&Sample::sampler_logprob),
       .missing = needs_model,
       .range = kLogprob,
       .draws = Draws::kEachSample},
      {.name = "best_model_logprob",
       .summary = "The highest model log-probability in the set.",
       .phrase = "highest log-probability",
       .compute = BestLogprob,
       .missing = needs_model,
       .range = kLogprob,
       .depends_on_size = true},
      {.name = "model_logprob_per_token",
       .summary = "Total model log-probability over total tokens.",
       .phrase = "log-probability per token",
       .compute = LogprobPerToken,
       .missing = needs_model,
       .range = kLogprob,
       .draws = Draws::kEachSample,
       .shown = {ShownAs::kDiversity, 4}},
      {.name = "perplexity",
       .summary = "exp(-model_logprob_per_token), averaged and compared on the log scale.",
       .compute = LogPerplexity,
       .missing = needs_model,
       .range = {1},
       .log_scale = true,
       .draws = Draws::kEachSample},
      {.name = "length",
       .summary = "Mean tokens, with end-of-text counted.",
       .phrase = "length in tokens",
       .compute = MeanOf(Length),
       .of_samples = EachOf(Length),
       .range = {0},
       .draws = Draws::kEachSample,
       .quantity = "length",
       .shown = {ShownAs::kDiversity, 6}},
      {.name = "eos_rate",
       .summary = "The share of sequences that ended at end-of-text.",
       .phrase = "share of texts that end by themselves",
       .heading = "ended by themselves",
       .compute = MeanOf(EndsAtEos),
       .missing = needs_model,
       .range = kZeroToOne,
       .is_share = true,
       .draws = Draws::kEachSample},
      {.name = "cut_rate",
       .summary = "The share of sequences that reached max_new_tokens.",
       .phrase = "share of texts cut short",
       .heading = "cut short",
       .compute = CutRate,
       .missing = Unless(plan.knows_cuts, "the file does not say which texts were cut short"),
       .range = kZeroToOne,
       .is_share = true,
       .draws = Draws::kEachSample,
       .shown = {.group = plan.cuts_lose_answers ? ShownAs::kCause : ShownAs::kNotShown,
                 .rank = 2,
                 .only_if_above_zero = true},
       .note = plan.cuts_lose_answers ? "A reply that was cut short has no answer unless it had "
                                        "announced one. To cut fewer, raise max_new_tokens."
                                      : ""},
      DistinctNgrams(1),
      DistinctNgrams(2, {ShownAs::kDiversity, 2}),
      DistinctNgrams(3),
      DistinctNgrams(4),
      {.name = "ngram_diversity",
       .summary = "The mean of distinct_1 to distinct_4.",
       .phrase = "n-gram diversity",
       .compute = NgramDiversity,
       .range = kZeroToOne,
       .depends_on_size = true},
      {.name = "expectation_adjusted_distinct",
       .summary = "Distinct tokens over those that uniform draws would give.",
       .phrase = "expectation-adjusted distinct score",
       .compute = ExpectationAdjustedDistinct,
       .range = {0},
       .depends_on_size = true},
      {.name = "self_bleu",
       .summary = "Mean BLEU-4 of each sequence against the others; lower is more diverse.",
       .phrase = "self-BLEU",
       .compute = [](const SampleSet& set) { return SelfBleu(set.ngrams); },
       .range = kZeroToOne,
       .depends_on_size = true,
       .shown = {ShownAs::kDiversity, 5}},
      {.name = "vendi",
       .summary = "The effective number of unlike sequences.",
       .phrase = "Vendi score",
       .compute = Vendi,
       .range = {1},
       .depends_on_size = true},
      RepeatedNgrams(2),
      RepeatedNgrams(3),
      RepeatedNgrams(4),
      {.name = "loop_rate",
       .summary = "The share of sequences that end in three copies of a phrase.",
       .phrase = "share of texts that end in a loop",
       .heading = "ends in a loop",
       .compute = MeanOf(EndsInLoop),
       .range = kZeroToOne,
       .is_share = true,
       .draws = Draws::kEachSample},
      {.name = "compression_ratio",
       .summary = "Bytes of the joined texts over bytes after gzip.",
       .compute = CompressionRatio,
       .range = {0},
       .depends_on_size = true},
      {.name = "model_rows",
       .summary = "Generated prefixes that this set alone would expand: its cost.",
       .phrase = "cost in model rows",
       .heading = "model rows",
       .compute = ModelRows,
       .missing = needs_model,
       .takes_empty_sets = true,
       .out_of_rows = OutOfRows::kVoidsNothing,
       .range = {0}},
      {.name = "hit_rate",
       .summary = "Whether any text starts with a reference.",
       .phrase = "chance that a text starts with a reference",
       .heading = "starts with a reference",
       .compute = HitRate,
       .takes_empty_sets = true,
       .range = kZeroToOne,
       .is_share = true,
       .depends_on_size = true},
      {.name = "bleu_mean",
       .summary = "Mean sentence BLEU against the references.",
       .phrase = "mean BLEU",
       .compute = MeanBleu,
       .range = kZeroToOne,
       .draws = Draws::kEachSample,
       .misleading = bleu_is_low},
      {.name = "bleu_best",
       .summary = "The highest such BLEU in the set.",
       .phrase = "highest BLEU",
       .compute = OverBleu(std::ranges::max),
       .range = kZeroToOne,
       .depends_on_size = true,
       .misleading = bleu_is_low},
      {.name = "bleu_worst",
       .summary = "The lowest such BLEU in the set.",
       .phrase = "lowest BLEU",
       .compute = OverBleu(std::ranges::min),
       .range = kZeroToOne,
       .depends_on_size = true,
       .misleading = bleu_is_low}};
}

std::vector<Metric> BuiltinMetrics() {
  const TaskPlan without_model;
  std::vector<Metric> metrics;
  for (const MetricSpec& spec : SetMetrics(without_model)) {
    metrics.push_back({spec.name, spec.summary, BuiltinCompute{spec.name, spec.compute}, spec.range,
                       /*needs_model=*/!spec.missing.empty(), spec.depends_on_size});
  }
  return metrics;
}

bool IsBuiltin(const Metric& metric) {
  const auto* builtin = metric.compute.target<BuiltinCompute>();
  return builtin != nullptr && builtin->name == metric.name;
}

}  // namespace decodelab
