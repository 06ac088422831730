// The part of planning that is about constraints.
#include <algorithm>
#include <set>
#include <tuple>

#include "decodelab/base/system/interrupts.h"
#include "decodelab/base/system/log.h"
#include "decodelab/results/stats/estimators.h"
#include "decodelab/results/store/sample_json.h"
#include "decodelab/run/plan.h"

namespace decodelab {
namespace {

void CheckNamesAreFree(const Design& design, const Registry& registry) {
  for (const std::string& name : TargetFields()) {
    if (std::ranges::count(design.columns, name) > 0 ||
        std::ranges::count(registry.scorers(), name, &SampleScorer::name) > 0) {
      Refuse(
          "a setting or scorer is named {}, which results need for a cell with a target; rename it",
          name);
    }
  }
}

// The settings that decide whether a cell's constraints can be met.
Settings::Map ConstraintSettings(const Settings& cell, const Keys& keys) {
  Settings::Map settings = cell.values();
  std::erase_if(settings, [&](const auto& setting) {
    const std::string& name = setting.first;
    return !keys.Find(name).target && name != option::kMaxNewTokens.name &&
           name != option::kStop.name;
  });
  return settings;
}

// A cell that masks before it truncates, or so as to end in time, may never draw some of the
// target's sequences. Weights would then fall short of the normalizer, and so would the mass that
// its draws leave.
void DropNormalizer(Cell& cell) {
  std::erase(cell.estimators, EstimatorName(Estimator::kImportance));
  cell.target.value().own_distribution = true;
}

}  // namespace

void Plan::PlanTargets() {
  const Design& design = set_index.design;
  if (design.HasTarget()) CheckNamesAreFree(design, registry_);
  const Keys keys(registry_);
  std::set<std::pair<size_t, Settings::Map>> checked;  // By input.
  std::set<std::string> warnings;
  std::set<std::string> empty_fields;
  for (size_t c = 0; c < design.cells.size(); ++c) {
    const Settings& settings = experiment.cells[c];
    const Cell& cell = design.cells[c];
    if (!cell.target || !IsConstrained(registry_.constraints(), settings)) continue;
    if (configs[c].masks_first || configs[c].ends_in_time) {
      DropNormalizer(set_index.design.cells[c]);
    }
    if (!checked.emplace(cell.input, ConstraintSettings(settings, keys)).second) continue;

    Input& input = set_index.inputs[cell.input];
    const auto check = [&](const ModelConstraints::Fields& fields, size_t prompt_length) {
      const auto limit = static_cast<int64_t>(configs[c].LimitAfter(prompt_length));
      return constraints[input.model]
          .Start(settings, fields)
          .start->Check(Settings(settings).Set(option::kMaxNewTokens, limit));
    };
    if (cell.target->fields.empty()) {
      for (const std::string& warning : check({}, LongestPrompt(cell.input))) {
        warnings.insert(warning);
      }
      continue;
    }
    const std::vector<Prompt>& records = experiment.prompt_sets.at(settings.Get(option::kPrompts));
    std::set<ModelConstraints::Fields> seen;
    for (size_t p = 0; p < records.size(); ++p) {
      ThrowIfInterrupted();
      const ModelConstraints::Fields fields = records[p].FieldValues(cell.target->fields);
      input.prompts[p].fields.insert(fields.begin(), fields.end());
      if (!seen.insert(fields).second) continue;
      const std::string place = fmt::format("prompt '{}'", records[p].id);
      for (const std::string& warning :
           At(place, [&] { return check(fields, input.prompts[p].tokens.size()); })) {
        warnings.insert(warning);
      }
      for (const auto& [name, value] : fields) {
        if (!value.empty() || !empty_fields.insert(name).second) continue;
        Warn(fmt::format(
            "the field '{}' of prompt '{}' is empty, so a pattern has nothing in its place", name,
            records[p].id));
      }
    }
  }
  for (const std::string& warning : warnings) Warn(warning);
}

}  // namespace decodelab
