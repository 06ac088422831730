#include "decodelab/results/measure/set_view.h"

#include <algorithm>
#include <numeric>

#include "decodelab/base/errors.h"

namespace decodelab {
namespace {

bool IsAllowed(const Sample& sample) { return sample.finish != Finish::kFailed; }

std::vector<double> ValuesOfColumn(const SavedSet& set, const std::string& name) {
  if (const auto column = set.marks.columns.find(name); column != set.marks.columns.end()) {
    return column->second;
  }
  Assert(name == "model_logprob" || name == "sampler_logprob", "the plan has checked select_by");
  const auto field = name == "model_logprob" ? &Sample::model_logprob : &Sample::sampler_logprob;
  std::vector<double> values;
  for (const Sample& sample : set.result.samples) values.push_back(sample.*field);
  return values;
}

void ScaleToOne(std::vector<double>& weights) {
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) {
    weight = total > 0 ? weight / total : 1 / static_cast<double>(weights.size());
  }
}

}  // namespace

std::span<const Sample> WithoutFailed(std::span<const Sample> samples,
                                      std::vector<Sample>& storage) {
  if (std::ranges::all_of(samples, IsAllowed)) return samples;
  std::ranges::copy_if(samples, std::back_inserter(storage), IsAllowed);
  return storage;
}

SetView::SetView(const SavedSet& saved, const Cell& cell, const WeightedSet& weighted,
                 const TaskPlan& plan) {
  const std::vector<Sample>& samples = saved.result.samples;
  for (size_t i = 0; i < samples.size(); ++i) {
    if (IsAllowed(samples[i])) indices.push_back(i);
  }
  set = {.samples = WithoutFailed(samples, storage_),
         .references = saved.references,
         .vocabulary = cell.vocabulary,
         .model_rows = saved.result.model_rows,
         .prompt = saved.prompt(),
         .settings = cell.columns,
         .weights = ValuesAt(weighted.weights, indices),
         .answers = ValuesAt(saved.marks.answers, indices),
         .is_weighted = cell.guarantee == Guarantee::kWeighted};
  if (indices.size() < samples.size()) ScaleToOne(set.weights);
  for (const auto& [name, values] : saved.marks.columns) {
    set.columns[name] = ValuesAt(values, indices);
  }
  if (!plan.select_by.empty()) {
    set.select_by = ValuesAt(ValuesOfColumn(saved, plan.select_by), indices);
  }
}

}  // namespace decodelab
