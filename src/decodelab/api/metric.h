// What the analysis can be extended with: a metric gives a number for a set, a scorer gives one for
// a sample, and a selector picks a sample. Each is a pure function, which may be called from
// several threads at once. Implemented in results/metrics/.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "decodelab/api/prompt.h"
#include "decodelab/api/sample.h"
#include "decodelab/api/settings.h"

namespace decodelab {

// The n-grams of one order in a set, each distinct one numbered from 0.
struct Ngrams {
  std::vector<std::vector<int32_t>> ids;  // [sequence][position]
  size_t distinct = 0;
  size_t total = 0;
};

// The sequences of one cell, prompt and repeat. There is at least one.
struct SampleSet {
  std::span<const Sample> samples;
  std::span<const std::string> references;
  std::vector<Ngrams> ngrams;  // Orders 1 to 4, in `ngram_unit`, without a final end-of-text.
  int64_t vocabulary = 0;      // The model's; 0 if unknown.
  int64_t model_rows = 0;

  PromptInfo prompt{};
  Settings settings{};  // The cell's, as its results show them.

  // The lists below have an entry for each sample.
  // The weights sum to 1, and make a mean or a vote right for the strategy that drew the set.
  // Under distinct_until, a selector gets equal ones.
  std::vector<double> weights{};
  // Equal answers are spelled alike. The list is empty unless the analysis reads answers.
  std::vector<std::optional<std::string>> answers{};
  // By name: the values from each scorer, the judge or another engine's file. NaN where undefined.
  std::map<std::string, std::vector<double>> columns{};
  std::vector<double> select_by{};  // The column that `select_by` names; empty if that is not set.

  // Whether the samples are particles, as in smc, so that a mean of them needs their weights.
  bool is_weighted = false;
};

// It replaces any metric or scorer of the same name, and takes on nothing of that one.
struct Metric {
  std::string name;
  std::string summary{};
  // Empty where the metric is undefined.
  std::function<std::optional<double>(const SampleSet&)> compute{};
  Range range{};             // Intervals are clipped to it.
  bool needs_model = false;  // Left out for texts from another engine, which have no tokens.
  // Whether more samples alone would move it. Only sets of one size are then said to differ.
  bool depends_on_size = false;
};

// What a scorer is asked about.
struct ScoreQuery {
  const Sample* sample;
  PromptInfo prompt;
  const Settings* settings;
};

// Takes the score of the query with this index, and whether it depends on nothing but the sample's
// text and its prompt.
using ScoreSink = std::function<void(size_t index, std::optional<double> score, bool is_of_text)>;

// Its values are a column of samples.jsonl, and their weighted mean is a metric.
struct SampleScorer {
  std::string name;
  std::string summary{};
  // Empty where the score is undefined. It gets the cell's settings.
  std::function<std::optional<double>(const Sample&, const PromptInfo&, const Settings&)> score{};
  Range range{};             // Intervals are clipped to it.
  bool needs_model = false;  // Left out for texts from another engine, which have no tokens.
  // If it is set, scores are stored, and are not computed again until it changes.
  std::string fingerprint{};
  // Whether `score` reads only the sample's text and its prompt. Equal texts then share one call.
  bool reads_only_text = false;
  // If it is set, it is called in place of `score`, and may use this many threads or processes.
  std::function<void(std::span<const ScoreQuery>, int threads, const ScoreSink&)> score_all{};
};

// Used when `select` names it. Its choices go to selected.jsonl, and give the metric NAME_accuracy.
struct Selector {
  std::string name;
  std::string summary{};
  // The index of a sample, or empty to choose none.
  std::function<std::optional<size_t>(const SampleSet&)> choose{};
  bool needs_logprobs = false;   // Reads model_logprob, which another engine's file may lack.
  bool needs_select_by = false;  // Reads SampleSet::select_by.
};

}  // namespace decodelab
