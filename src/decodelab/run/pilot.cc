#include "decodelab/run/pilot.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "decodelab/base/strings.h"
#include "decodelab/results/store/store.h"
#include "decodelab/run/cost_forecast.h"
#include "decodelab/run/decode.h"

namespace decodelab {
namespace {

// The lengths of some samples.
class Lengths {
 public:
  void Add(const Sample& sample) {
    const size_t length = sample.tokens.size();
    ++counts_[length];
    ++samples_;
    tokens_ += length;
    squares_ += length * length;
    if (sample.finish == Finish::kLength) ++cut_;
  }

  [[nodiscard]] size_t samples() const { return samples_; }
  [[nodiscard]] double mean() const { return PerSample(tokens_); }
  [[nodiscard]] double cut_rate() const { return PerSample(cut_); }
  [[nodiscard]] size_t cut() const { return cut_; }
  // The mean length if each sample counts once for each of its tokens.
  [[nodiscard]] size_t typical() const { return squares_ / std::max<size_t>(1, tokens_); }
  // The least length that this share of the samples stay within.
  [[nodiscard]] size_t Quantile(double share) const {
    size_t within = 0;
    for (const auto& [length, count] : counts_) {
      within += count;
      if (PerSample(within) >= share) return length;
    }
    return 0;
  }

  [[nodiscard]] Json ToJson() const {
    return {
        {"samples", samples_},         {"mean_length", mean()},  {"median_length", Quantile(0.5)},
        {"p90_length", Quantile(0.9)}, {"longest", Quantile(1)}, {"cut_rate", cut_rate()}};
  }

 private:
  [[nodiscard]] double PerSample(size_t count) const {
    return static_cast<double>(count) / static_cast<double>(std::max<size_t>(1, samples_));
  }

  std::map<size_t, size_t> counts_;
  size_t samples_ = 0;
  size_t tokens_ = 0;
  size_t squares_ = 0;
  size_t cut_ = 0;
};

struct PilotResult {
  size_t prompts = 0;
  double seconds = 0;
  Lengths all;
  std::map<size_t, Lengths> by_cell;
  RunCost whole_run;
  double seconds_left = 0;
};

// The prompts of a file often grow harder or change their kind, so these are spread over all of it.
// They are numbers within an input, so that each cell gets the same ones.
std::set<size_t> ChoosePrompts(const Execution& unfinished, size_t count) {
  std::set<size_t> numbers;
  unfinished.plan.set_index.ForEachSet([&](const SetId& id) {
    const bool is_in_shard = id.prompt % unfinished.shard.count == unfinished.shard.index;
    if (is_in_shard && !numbers.contains(id.prompt) && unfinished.wanted(id)) {
      numbers.insert(id.prompt);
    }
  });
  if (count >= numbers.size()) return numbers;
  const std::vector<size_t> in_order(numbers.begin(), numbers.end());
  numbers.clear();
  for (size_t i = 0; i < count; ++i) {
    numbers.insert(in_order[(2 * i + 1) * in_order.size() / (2 * count)]);
  }
  return numbers;
}

PilotResult Measure(const Prepared& prepared, const RunRequest& request, size_t prompts) {
  const Plan& plan = prepared.plan;
  const StoreReader stored(prepared.folder.sets());
  const auto is_unfinished = [&](const SetId& id) { return !stored.Has(plan.set_index.Key(id)); };
  const Shard shard = request.shard.value_or(Shard());
  const Execution unfinished{plan, shard, is_unfinished};
  const std::set<size_t> chosen = ChoosePrompts(unfinished, prompts);
  const auto is_chosen = [&](const SetId& id) { return chosen.contains(id.prompt); };
  const auto is_tried = [&](const SetId& id) { return is_chosen(id) && is_unfinished(id); };
  const std::vector<Execution::Count> whole = Execution{plan, shard}.CountByModel();
  const std::vector<Execution::Count> left = unfinished.CountByModel();
  const std::vector<Execution::Count> tried = Execution{plan, shard, is_tried}.CountByModel();

  PilotResult result;
  result.prompts = chosen.size();
  if (chosen.empty()) return result;
  std::mutex mutex;
  Lengths of_model;
  Stopwatch clock;
  double loading_seconds = 0;
  Execution execution{plan, shard, is_chosen};
  execution.on_model = [&](size_t /*model*/, const LoadedModel& /*loaded*/) {
    loading_seconds += std::exchange(clock, {}).seconds();
    of_model = {};
  };
  execution.on_set = [&](const SetId& id, const SetResult& set) {
    if (!id.cell) return;
    const std::scoped_lock lock(mutex);
    for (const Sample& sample : set.samples) {
      for (Lengths* lengths : {&result.all, &result.by_cell[*id.cell], &of_model}) {
        lengths->Add(sample);
      }
    }
  };
  execution.after_model = [&](size_t m, const LoadedModel& loaded, const WorkDone& work) {
    const Trial trial{tried[m], work, clock.seconds(), of_model.Quantile(1), of_model.typical()};
    const RunCost cost = ForecastCost(execution, m, loaded, trial, whole[m]);
    result.seconds += trial.seconds;
    result.seconds_left +=
        cost.seconds * (left[m].most_effort - tried[m].most_effort) / whole[m].most_effort;
    RunCost& all = result.whole_run;
    all = {all.seconds + cost.seconds, all.straggler_seconds + cost.straggler_seconds,
           std::max(all.memory_bytes, cost.memory_bytes),
           std::max(all.device_memory_bytes, cost.device_memory_bytes)};
    clock = {};
  };
  DecodeIntoFolder(prepared, request, execution, OtherExperiment::kLeave);
  result.whole_run.seconds += loading_seconds;
  if (result.seconds_left > 0) result.seconds_left += loading_seconds;
  return result;
}

std::string DescribeLengths(const PilotResult& result, const Design& design) {
  const Lengths& all = result.all;
  std::string text = fmt::format("  Lengths: mean {:.0f} tokens, half within {}, longest {}.\n",
                                 all.mean(), all.Quantile(0.5), all.Quantile(1));
  text += fmt::format("  Cut by max_new_tokens: {} of {} ({:.0f}%)", all.cut(), all.samples(),
                      100 * all.cut_rate());
  const auto most_cut = std::ranges::max_element(
      result.by_cell, {}, [](const auto& cell) { return cell.second.cut_rate(); });
  if (most_cut != result.by_cell.end() && most_cut->second.cut_rate() > all.cut_rate()) {
    text += fmt::format(", and {:.0f}% in {}", 100 * most_cut->second.cut_rate(),
                        Printable(design.cells[most_cut->first].label));
  }
  return text + ".\n";
}

std::string DescribeCost(const PilotResult& result) {
  const RunCost& cost = result.whole_run;
  std::string text = fmt::format("  Time: about {} to decode the whole run, of which {} is left.\n",
                                 FormatDuration(cost.seconds), FormatDuration(result.seconds_left));
  if (cost.straggler_seconds > std::max(1.0, cost.seconds / 10)) {
    text += fmt::format(
        "    No sample reached the limit. One that does, as a reply in a loop will, adds about "
        "{}.\n",
        FormatDuration(cost.straggler_seconds));
  }
  text += fmt::format("  Memory: about {}", FormatBytes(cost.memory_bytes));
  if (cost.device_memory_bytes > 0) {
    text += fmt::format(", and {} on the GPU,", FormatBytes(cost.device_memory_bytes));
  }
  return text + " for full batches.\n";
}

Json PilotToJson(const PilotResult& result, const Design& design) {
  Json json = result.all.ToJson();
  json["prompts"] = result.prompts;
  json["pilot_hours"] = result.seconds / 3600;
  json["hours"] = result.whole_run.seconds / 3600;
  json["hours_left"] = result.seconds_left / 3600;
  json["straggler_hours"] = result.whole_run.straggler_seconds / 3600;
  json["memory_bytes"] = result.whole_run.memory_bytes;
  if (result.whole_run.device_memory_bytes > 0) {
    json["device_memory_bytes"] = result.whole_run.device_memory_bytes;
  }
  for (const auto& [cell, lengths] : result.by_cell) {
    json["cells"][design.cells[cell].label] = lengths.ToJson();
  }
  return json;
}

}  // namespace

Preview RunPilot(const Prepared& prepared, const RunRequest& request, size_t prompts) {
  const PilotResult result = Measure(prepared, request, prompts);
  if (result.prompts == 0) {
    return {"Every set is done, so there is nothing for a pilot to run.\n", nullptr};
  }
  const Design& design = prepared.plan.set_index.design;
  const std::string head =
      fmt::format("The pilot made {} of {} in {}.\n", Count(result.all.samples(), "sample"),
                  Count(result.prompts, "prompt"), FormatDuration(result.seconds));
  return {head + DescribeLengths(result, design) + DescribeCost(result),
          PilotToJson(result, design)};
}

}  // namespace decodelab
