#include "decodelab/results/metrics/selectors.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string_view>
#include <unordered_map>

#include "decodelab/base/errors.h"
#include "decodelab/results/metrics/formulas.h"

namespace decodelab {
namespace {

using Choice = std::optional<size_t>;

// The distinct values among a set's texts or answers, in the order in which they were drawn.
struct Pool {
  void Add(std::string_view value, size_t sample, double weight) {
    const auto [entry, is_new] = numbers.try_emplace(value, values.size());
    if (is_new) {
      values.push_back(value);
      first_samples.push_back(sample);
      weights.push_back(0);
    }
    weights[entry->second] += weight;
  }

  std::unordered_map<std::string_view, size_t> numbers;
  std::vector<std::string_view> values;
  std::vector<size_t> first_samples;
  std::vector<double> weights;
};

// Of equal values it takes the first, and it passes over NaN.
Choice IndexOfLargest(const std::vector<double>& values) {
  Choice largest;
  for (size_t i = 0; i < values.size(); ++i) {
    if (std::isnan(values[i])) continue;
    if (!largest || values[i] > values[*largest]) largest = i;
  }
  return largest;
}

Choice Vote(const SampleSet& set) {
  Pool answers;
  for (size_t i = 0; i < set.answers.size(); ++i) {
    if (set.answers[i]) answers.Add(*set.answers[i], i, set.weights[i]);
  }
  const Choice winner = IndexOfLargest(answers.weights);
  if (!winner) return std::nullopt;
  return answers.first_samples[*winner];
}

Choice Likeliest(const SampleSet& set) {
  return std::ranges::max_element(set.samples, {}, &Sample::model_logprob) - set.samples.begin();
}

// The text h with the largest sum of w(y) chrF(h, y) over the texts y, itself among them.
Choice MinimumBayesRisk(const SampleSet& set) {
  Pool texts;
  for (size_t i = 0; i < set.samples.size(); ++i) texts.Add(set.samples[i].text, i, set.weights[i]);
  if (texts.values.size() > kMostTextsForMbr) {
    Refuse(
        "the set has {} distinct texts, above the limit of {} for mbr, which compares every two; "
        "leave mbr out of `select`, or draw fewer samples",
        texts.values.size(), kMostTextsForMbr);
  }
  std::vector<double> utilities;
  for (const std::vector<double>& chrf : PairwiseChrf(texts.values)) {
    utilities.push_back(std::inner_product(chrf.begin(), chrf.end(), texts.weights.begin(), 0.0));
  }
  return texts.first_samples[IndexOfLargest(utilities).value()];
}

Choice Best(const SampleSet& set) { return IndexOfLargest(set.select_by); }

}  // namespace

std::vector<Selector> BuiltinSelectors() {
  return {{.name = "vote",
           .summary = "The first sample whose answer has the most weight.",
           .choose = Vote},
          {.name = "likeliest",
           .summary = "The sample with the highest model_logprob.",
           .choose = Likeliest,
           .needs_logprobs = true},
          {.name = "mbr",
           .summary = "Minimum Bayes risk: the text with the highest expected chrF.",
           .choose = MinimumBayesRisk},
          {.name = "best",
           .summary = "The sample with the highest value in the column that select_by names.",
           .choose = Best,
           .needs_select_by = true}};
}

}  // namespace decodelab
