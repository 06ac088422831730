#include "decodelab/results/metrics/metrics.h"

#include "decodelab/results/metrics/corpus.h"
#include "decodelab/results/metrics/ngrams.h"
#include "support.h"

namespace decodelab {
namespace {

// Each letter is a token, and "$" is end-of-text. Each token has probability 1/2.
std::vector<Sample> Letters(const Strings& texts) {
  std::vector<Sample> samples;
  for (const std::string& text : texts) {
    const double logprob = -std::log(2) * static_cast<double>(text.size());
    samples.push_back({text.substr(0, text.find('$')),
                       {text.begin(), text.end()},
                       text.ends_with('$') ? Finish::kEos : Finish::kLength,
                       2 * logprob,
                       logprob});
  }
  return samples;
}

double Of(const std::string& name, const Strings& texts, const Strings& references = {},
          bool words = false) {
  const std::vector<Sample> samples = Letters(texts);
  const SampleSet set{samples, references, CountNgrams(UnitsOf(samples, words)), 10, 7};
  return std::ranges::find(Builtin().metrics(), name, &Metric::name)->compute(set).value_or(NAN);
}

TEST(Metrics, MatchWorkedValues) {
  const double ln4 = std::log(4);
  for (const auto& [name, value] : std::map<std::string, double>{
           {"unique_sequences", 3},
           {"unique_texts", 2},
           {"duplicate_rate", 0.25},
           {"mass_covered", 1 / 16.0 + 1 / 8.0 + 1 / 4.0},
           {"model_logprob", -13 * ln4 / 4},
           {"sampler_logprob", -13 * ln4 / 8},
           {"best_model_logprob", -2 * ln4},
           {"model_logprob_per_token", -ln4},
           {"perplexity", ln4},
           {"length", 13 / 4.0},
           {"eos_rate", 0.25},
           {"distinct_1", 3 / 12.0},
           {"distinct_2", 3 / 8.0},
           {"distinct_3", 2 / 4.0},
           {"distinct_4", 1 / 2.0},
           {"ngram_diversity", 1.625 / 4},
           {"expectation_adjusted_distinct", 3 / (10 * (1 - std::pow(0.9, 12)))},
           {"rep_2", 2 / 8.0},
           {"rep_3", 0},
           {"rep_4", 0},
           {"loop_rate", 0},
           {"model_rows", 7}}) {
    EXPECT_NEAR(Of(name, {"abab", "abab", "ac$", "ac"}), value, 1e-12) << name;
  }
}

TEST(Metrics, AreUndefinedAndNotZero) {
  for (const char* name : {"distinct_1", "rep_2", "self_bleu", "perplexity", "ngram_diversity",
                           "hit_rate", "bleu_mean"}) {
    EXPECT_TRUE(std::isnan(Of(name, {""}))) << name;
  }
}

TEST(Metrics, SelfBleuLeavesOutByIndex) {
  EXPECT_EQ(Of("self_bleu", {"abcde", "abcde"}), 1);
  EXPECT_EQ(Of("self_bleu", {"abcd", "wxyz", ""}), 0);
  // abcd matches 3/4, 2/3, 1/2 and 0.1/1; abc matches 3/3, 2/2, 1/1 and 0.1/1, and is short.
  EXPECT_NEAR(Of("self_bleu", {"abcd", "abc"}),
              (std::pow(0.025, 0.25) + std::pow(0.1, 0.25) * std::exp(-1 / 3.0)) / 2, 1e-12);
}

TEST(Metrics, VendiCountsUnlikeSequences) {
  EXPECT_NEAR(Of("vendi", {"abcd", "abcd", "abcd"}), 1, 1e-9);
  EXPECT_NEAR(Of("vendi", {"abcd", "efgh", ""}), 3, 1e-9);
  // Cosines of 1, 0, 1 and 1 give the eigenvalues (1 ± 3/4) / 2.
  EXPECT_NEAR(Of("vendi", {"ab", "ba"}),
              std::exp(-0.875 * std::log(0.875) - 0.125 * std::log(0.125)), 1e-9);
  EXPECT_NEAR(Of("vendi", Strings(4096, "abcd")), 1, 1e-9);
  EXPECT_NEAR(Of("vendi", {"abcd", "efgh", "abcd", "abcd"}),
              std::exp(-0.75 * std::log(0.75) - 0.25 * std::log(0.25)), 1e-9);
  Strings numbers;
  for (int i = 0; i < 1025; ++i) numbers.push_back(std::to_string(i));
  EXPECT_TRUE(std::isnan(Of("vendi", numbers)));
}

TEST(Metrics, LoopsNeedThreeCopiesAtTheEnd) {
  EXPECT_EQ(Of("loop_rate", {"xababab", "abcabcabc$", "aaaaaa"}), 1);
  EXPECT_EQ(Of("loop_rate", {"xabab", "abababx", "aaaaa"}), 0);
}

TEST(Metrics, ReferencesAreMatchedAsWholeWords) {
  EXPECT_EQ(Of("hit_rate", {" no", " Paris."}, {"Rome", "Paris"}), 1);
  EXPECT_EQ(Of("hit_rate", {" Parisé", "Paris2", "in Paris"}, {" Paris"}), 0);
  const Strings texts{"a b c d", "x y"};
  EXPECT_EQ(Of("bleu_best", texts, {"a  b c d"}), 1);
  EXPECT_EQ(Of("bleu_mean", texts, {"a b c d"}), 0.5);
  EXPECT_EQ(Of("bleu_worst", texts, {"a b c d"}), 0);
  EXPECT_EQ(Of("distinct_1", {"to be", "be to be"}, {}, true), 0.4);
}

TEST(Metrics, BlankReferencesAreIgnored) {
  EXPECT_EQ(Of("hit_rate", {"", "."}, {"Rome", "", " "}), 0);
  EXPECT_TRUE(std::isnan(Of("hit_rate", {"."}, {""})));
  EXPECT_TRUE(std::isnan(Of("bleu_mean", {"a"}, {""})));
  // An empty reference would be the nearest in length, and so lift the brevity penalty.
  EXPECT_EQ(Of("bleu_mean", {"a"}, {"a b c d", ""}), Of("bleu_mean", {"a"}, {"a b c d"}));
}

TEST(Metrics, NgramsAreNumberedInOrderOfFirstOccurrence) {
  std::mt19937_64 random = Seeded(1);
  std::vector<Units> sequences(40);
  for (Units& sequence : sequences) {
    sequence.resize(random() % 9);
    for (int32_t& unit : sequence) unit = static_cast<int32_t>(random() % 4 * 1000);
  }
  const std::vector<Ngrams> orders = CountNgrams(sequences);
  for (size_t n = 1; n <= 4; ++n) {
    std::map<Units, int32_t> numbers;
    std::vector<Units> expected;
    size_t total = 0;
    for (const Units& sequence : sequences) {
      Units& ids = expected.emplace_back();
      for (size_t i = 0; i + n <= sequence.size(); ++i) {
        const Units ngram(sequence.begin() + i, sequence.begin() + i + n);
        ids.push_back(numbers.try_emplace(ngram, numbers.size()).first->second);
      }
      total += ids.size();
    }
    EXPECT_EQ(orders[n - 1].ids, expected);
    EXPECT_EQ(orders[n - 1].distinct, numbers.size());
    EXPECT_EQ(orders[n - 1].total, total);
  }
}

TEST(Metrics, OfAWholeCell) {
  Corpus corpus(false);  // Counts of 12, 6, 4 and 3 follow Zipf's law exactly.
  corpus.Add(Letters({"abcd", "aaaaaaaaaabbbbccd"}), true);
  corpus.Add(Letters({"abcd"}), true);
  EXPECT_EQ(corpus.SelfBleuOfFirsts(), 1);
  EXPECT_NEAR(corpus.Zipf().value(), 1, 1e-12);
}

}  // namespace
}  // namespace decodelab
