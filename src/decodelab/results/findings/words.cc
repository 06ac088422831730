#include "decodelab/results/findings/words.h"

#include <map>

#include "decodelab/base/strings.h"
#include "decodelab/results/compare/efficiency.h"
#include "decodelab/results/measure/task_metrics.h"

namespace decodelab {
namespace {

using Dictionary = std::map<std::string_view, std::string_view>;

std::string Translate(const Dictionary& dictionary, std::string_view name) {
  const auto found = dictionary.find(name);
  return found != dictionary.end() ? std::string(found->second) : ReplaceAll(name, "_", " ");
}

// In these, K stands for the number in a name such as pass_at_16.
const Dictionary kMetricPhrases{
    {"unique_sequences", "number of distinct sequences"},
    {"unique_texts", "number of distinct texts"},
    {"duplicate_rate", "share of duplicates"},
    {"mass_covered", "probability covered"},
    {"model_logprob", "log-probability under the model"},
    {"sampler_logprob", "log-probability under the sampler"},
    {"best_model_logprob", "highest log-probability"},
    {"model_logprob_per_token", "log-probability per token"},
    {"length", "length in tokens"},
    {"eos_rate", "share of texts that end by themselves"},
    {"cut_rate", "share of texts cut short"},
    {"unjudged_rate", "share of answers that could not be judged"},
    {"distinct_1", "share of distinct unigrams"},
    {"distinct_2", "share of distinct bigrams"},
    {"distinct_3", "share of distinct trigrams"},
    {"distinct_4", "share of distinct 4-grams"},
    {"ngram_diversity", "n-gram diversity"},
    {"expectation_adjusted_distinct", "expectation-adjusted distinct score"},
    {"self_bleu", "self-BLEU"},
    {"vendi", "Vendi score"},
    {"rep_2", "share of repeated bigrams"},
    {"rep_3", "share of repeated trigrams"},
    {"rep_4", "share of repeated 4-grams"},
    {"loop_rate", "share of texts that end in a loop"},
    {"model_rows", "cost in model rows"},
    {"hit_rate", "chance that a text starts with a reference"},
    {"bleu_mean", "mean BLEU"},
    {"bleu_best", "highest BLEU"},
    {"bleu_worst", "lowest BLEU"},
    {"corpus_self_bleu", "self-BLEU across prompts"},
    {"zipf", "Zipf coefficient"},
    {"pass_at_K", "pass@K"},
    {"vote_at_K", "accuracy of a vote of K"},
    {"hit_at_K", "chance of a right answer among K"},
    {"rows_at_K", "cost of K samples in model rows"},
    {"tokens_at_K", "cost of K samples in tokens"},
    {"certified", "share of votes that are certified"},
    {"vote_accuracy", "accuracy of the vote"},
    {"likeliest_accuracy", "accuracy of the likeliest sample"},
    {"mbr_accuracy", "accuracy of the MBR choice"},
    {"best_accuracy", "accuracy of the best-scored sample"},
    {"normalizer_lower_bound", "lower bound on the normalizer"},
    {"normalizer_upper_bound", "upper bound on the normalizer"},
    {"text_distance", "distance from the target over texts"},
    {"token_distance", "distance from the target over tokens"},
    {"text_distance_upper", "upper estimate of the distance over texts"},
    {"token_distance_upper", "upper estimate of the distance over tokens"},
    {"judge_logprob", "log-probability under the judge"}};

// Where the phrase is too long.
const Dictionary kMetricHeadings{{"unique_sequences", "distinct sequences"},
                                 {"unique_texts", "distinct texts"},
                                 {"duplicate_rate", "duplicates"},
                                 {"eos_rate", "ended by themselves"},
                                 {"cut_rate", "cut short"},
                                 {"unjudged_rate", "not judged"},
                                 {"distinct_1", "distinct unigrams"},
                                 {"distinct_2", "distinct bigrams"},
                                 {"distinct_3", "distinct trigrams"},
                                 {"distinct_4", "distinct 4-grams"},
                                 {"rep_2", "repeated bigrams"},
                                 {"rep_3", "repeated trigrams"},
                                 {"rep_4", "repeated 4-grams"},
                                 {"loop_rate", "ends in a loop"},
                                 {"model_rows", "model rows"},
                                 {"hit_rate", "starts with a reference"},
                                 {"vote_at_K", "vote of K"},
                                 {"hit_at_K", "right among K"},
                                 {"rows_at_K", "rows for K"},
                                 {"tokens_at_K", "tokens for K"},
                                 {"certified", "certified"},
                                 {"vote_accuracy", "vote is right"},
                                 {"likeliest_accuracy", "likeliest is right"},
                                 {"mbr_accuracy", "MBR is right"},
                                 {"best_accuracy", "best-scored is right"},
                                 {"text_distance", "distance over texts"},
                                 {"token_distance", "distance over tokens"},
                                 {"text_distance_upper", "over texts, upper estimate"},
                                 {"token_distance_upper", "over tokens, upper estimate"}};

}  // namespace

MetricWords WordsForMetric(std::string_view name) {
  constexpr std::string_view kEvent = "event_";
  if (name.starts_with(kEvent)) {
    const std::string event(name.substr(kEvent.size()));
    return {fmt::format("event “{}”", event), fmt::format("chance of the event “{}”", event)};
  }
  if (name.starts_with(kWorthPrefix)) {
    const MetricWords quantity = WordsForMetric(name.substr(kWorthPrefix.size()));
    return {"worth for " + quantity.heading, "worth of a sample for " + quantity.heading};
  }
  const std::string_view kind = KindOfMetric(name);
  const std::string key = kind.empty() ? std::string(name) : NameAtK(kind, "K");
  MetricWords words{.phrase = Translate(kMetricPhrases, key)};
  words.heading = kMetricHeadings.contains(key) ? Translate(kMetricHeadings, key) : words.phrase;
  if (kind.empty()) return words;
  const std::string_view k = name.substr(name.rfind('_') + 1);
  if (k == "1") words.phrase = ReplaceAll(words.phrase, "samples", "sample");
  return {ReplaceAll(words.heading, "K", k), ReplaceAll(words.phrase, "K", k)};
}

std::string WordsForSetting(std::string_view name) {
  static const Dictionary kSettings{{"max_new_tokens", "token limit"},
                                    {"top_k", "top-k"},
                                    {"top_p", "top-p"},
                                    {"min_p", "min-p"},
                                    {"typical_p", "typical-p"},
                                    {"mcmc_steps", "steps"},
                                    {"mirostat_tau", "target surprise"},
                                    {"ess_threshold", "ESS threshold"},
                                    {"system", "system message"}};
  return Translate(kSettings, name);
}

std::string WordsForStrategy(std::string_view name) {
  static const Dictionary kStrategies{{"greedy", "greedy decoding"},
                                      {"ancestral", "ancestral sampling"},
                                      {"beam", "beam search"},
                                      {"stochastic_beam", "stochastic beam search"},
                                      {"coupled_ancestral", "coupled ancestral sampling"},
                                      {"incremental", "incremental sampling"},
                                      {"arithmetic", "arithmetic sampling"},
                                      {"diverse_beam", "diverse beam search"},
                                      {"mirostat", "Mirostat"},
                                      {"contrastive", "contrastive search"},
                                      {"reference", "the reference text"},
                                      {"astar", "A* sampling"},
                                      {"astar_distinct", "distinct A* sampling"},
                                      {"best_first", "best-first search"},
                                      {"smc", "SMC"},
                                      {"mcmc", "MCMC"}};
  return Translate(kStrategies, name);
}

}  // namespace decodelab
