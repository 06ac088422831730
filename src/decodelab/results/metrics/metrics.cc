#include "decodelab/results/metrics/metrics.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "decodelab/results/measure/measured_set.h"
#include "decodelab/results/metrics/short_formulas.h"

namespace decodelab {
namespace {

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
                return formula::Ratio(set.ngrams[n - 1].distinct, set.ngrams[n - 1].total);
              },
          .range = kZeroToOne,
          .depends_on_size = true,
          .shown = std::move(shown)};
}

MetricSpec RepeatedNgrams(size_t n) {
  return {
      .name = fmt::format("rep_{}", n),
      .summary = fmt::format("The share of {}-grams repeated within their own sequence.", n),
      .phrase = fmt::format("share of repeated {}", kNgramNames[n - 1]),
      .heading = fmt::format("repeated {}", kNgramNames[n - 1]),
      .compute = [n](const SampleSet& set) { return formula::Repetition(set, set.ngrams[n - 1]); },
      .range = kZeroToOne,
      .draws = Draws::kEachSample};
}

// The `compute` of a built-in metric in a Registry. No user's function can have this type.
struct BuiltinCompute {
  std::string name;
  std::function<formula::Result(const SampleSet&)> compute;

  formula::Result operator()(const SampleSet& set) const { return compute(set); }
};

}  // namespace

std::vector<MetricSpec> SetMetrics(const TaskPlan& plan) {
  constexpr Range kLogprob{.max = 0};
  const std::string needs_model = NeedsModel(plan.has_model);
  const std::string bleu_is_low =
      Unless(!plan.has_short_references,
             "is low even for a right answer, as most references are shorter than BLEU's four "
             "words; use accuracy");
  return {{.name = "unique_sequences",
           .summary = "Distinct token sequences.",
           .phrase = "number of distinct sequences",
           .heading = "distinct sequences",
           .compute = formula::UniqueSequences,
           .takes_empty_sets = true,
           .range = {1},
           .depends_on_size = true},
          {.name = "unique_texts",
           .summary = "Distinct texts.",
           .phrase = "number of distinct texts",
           .heading = "distinct texts",
           .compute = formula::UniqueTexts,
           .takes_empty_sets = true,
           .range = {1},
           .depends_on_size = true},
          {.name = "duplicate_rate",
           .summary = "The share of sequences that repeat an earlier one.",
           .phrase = "share of duplicates",
           .heading = "duplicates",
           .compute = formula::DuplicateRate,
           .range = kZeroToOne,
           .is_share = true,
           .depends_on_size = true,
           .decided_by = DecidedBy::kRepetition,
           .shown = {ShownAs::kDiversity, 1}},
          {.name = "mass_covered",
           .summary = "The sampler's probability of the distinct sequences.",
           .phrase = "probability covered",
           .compute = formula::MassCovered,
           .missing = needs_model,
           .needs_probabilities = true,
           .takes_empty_sets = true,
           .range = kZeroToOne,
           .depends_on_size = true,
           .shown = {ShownAs::kDiversity, 3}},
          {.name = "model_logprob",
           .summary = "Mean log-probability under the untouched model.",
           .phrase = "log-probability under the model",
           .compute = formula::MeanOf(&Sample::model_logprob),
           .of_samples = EachOf(&Sample::model_logprob),
           .missing = needs_model,
           .range = kLogprob,
           .draws = Draws::kEachSample,
           .quantity = "model_logprob"},
          {.name = "sampler_logprob",
           .summary = "Mean log-probability after the transforms.",
           .phrase = "log-probability under the sampler",
           .compute = formula::MeanOf(&Sample::sampler_logprob),
           .of_samples = EachOf(&Sample::sampler_logprob),
           .missing = needs_model,
           .range = kLogprob,
           .draws = Draws::kEachSample},
          {.name = "best_model_logprob",
           .summary = "The highest model log-probability in the set.",
           .phrase = "highest log-probability",
           .compute = formula::BestLogprob,
           .missing = needs_model,
           .range = kLogprob,
           .depends_on_size = true},
          {.name = "model_logprob_per_token",
           .summary = "Total model log-probability over total tokens.",
           .phrase = "log-probability per token",
           .compute = formula::LogprobPerToken,
           .missing = needs_model,
           .range = kLogprob,
           .draws = Draws::kEachSample,
           .shown = {ShownAs::kDiversity, 4}},
          {.name = "perplexity",
           .summary = "exp(-model_logprob_per_token), averaged and compared on the log scale.",
           .compute = formula::LogPerplexity,
           .missing = needs_model,
           .range = {1},
           .log_scale = true,
           .draws = Draws::kEachSample},
          {.name = "length",
           .summary = "Mean tokens, with end-of-text counted.",
           .phrase = "length in tokens",
           .compute = formula::MeanOf(formula::Length),
           .of_samples = EachOf(formula::Length),
           .range = {0},
           .draws = Draws::kEachSample,
           .quantity = "length",
           .shown = plan.has_budgets ? ShownPlace{ShownAs::kAnswers, 2}
                                     : ShownPlace{ShownAs::kDiversity, 6}},
          {.name = "eos_rate",
           .summary = "The share of sequences that ended at end-of-text.",
           .phrase = "share of texts that end by themselves",
           .heading = "ended by themselves",
           .compute = formula::MeanOf(formula::EndsAtEos),
           .missing = needs_model,
           .range = kZeroToOne,
           .is_share = true,
           .draws = Draws::kEachSample},
          {.name = "cut_rate",
           .summary = "The share of sequences that reached max_new_tokens, or their answer_budget "
                      "with no answer.",
           .phrase = "share of texts cut short",
           .heading = "cut short",
           .compute = formula::CutRate,
           .missing = Unless(plan.knows_cuts, "the file does not say which texts were cut short"),
           .range = kZeroToOne,
           .is_share = true,
           .draws = Draws::kEachSample,
           .shown = {.group = plan.cuts_lose_answers ? ShownAs::kCause : ShownAs::kNotShown,
                     .rank = 2,
                     .only_if_above_zero = true},
           .note = plan.cuts_lose_answers
                       ? fmt::format("A reply that was cut short has no answer unless it had "
                                     "announced one. To cut fewer, raise max_new_tokens{}.",
                                     plan.has_budgets ? ", or any answer_budget" : "")
                       : ""},
          DistinctNgrams(1),
          DistinctNgrams(2, {ShownAs::kDiversity, 2}),
          DistinctNgrams(3),
          DistinctNgrams(4),
          {.name = "ngram_diversity",
           .summary = "The mean of distinct_1 to distinct_4.",
           .phrase = "n-gram diversity",
           .compute = formula::NgramDiversity,
           .range = kZeroToOne,
           .depends_on_size = true},
          {.name = "expectation_adjusted_distinct",
           .summary = "Distinct tokens over those that uniform draws would give.",
           .phrase = "expectation-adjusted distinct score",
           .compute = formula::ExpectationAdjustedDistinct,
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
           .compute = formula::MeanOf(formula::EndsInLoop),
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
           .compute = formula::ModelRows,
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
           .compute = formula::MeanBleu,
           .range = kZeroToOne,
           .draws = Draws::kEachSample,
           .misleading = bleu_is_low},
          {.name = "bleu_best",
           .summary = "The highest such BLEU in the set.",
           .phrase = "highest BLEU",
           .compute = formula::OverBleu(std::ranges::max),
           .range = kZeroToOne,
           .depends_on_size = true,
           .misleading = bleu_is_low},
          {.name = "bleu_worst",
           .summary = "The lowest such BLEU in the set.",
           .phrase = "lowest BLEU",
           .compute = formula::OverBleu(std::ranges::min),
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
