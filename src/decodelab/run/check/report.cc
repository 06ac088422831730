#include "decodelab/run/check/report.h"

#include <algorithm>

#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"

namespace decodelab {

std::vector<CheckResult> CheckWithKeys(const std::string& strategy, const Yaml& mapping,
                                       const Keys& keys) {
  Settings settings;
  for (const Yaml& entry : mapping.items) {
    const Key& key = keys.Find(entry);
    const bool is_shared = key.target || key.setting == option::kPrecision ||
                           key.setting == option::kThinkingBudget ||
                           key.setting == option::kForce || key.setting == option::kThinkingEnd;
    if (std::ranges::count(key.strategies, strategy) == 0 && !is_shared) {
      Refuse(
          "{} is not a setting of {}; `check` runs the strategy on a toy model of its own, and "
          "takes only the strategy's settings, constraints, `power`, `precision` and a thinking "
          "budget",
          entry.key, strategy);
    }
    settings.Set(entry.key, ReadValue(key.setting, entry));
  }
  return CheckStrategy(keys.registry(), strategy, settings);
}

std::string DescribeChecks(const std::vector<CheckResult>& results) {
  std::string text;
  for (const CheckResult& result : results) {
    const char* status = result.passed ? "ok" : "FAILED";
    if (result.passed && result.detail.starts_with("not tested")) status = "skip";
    text += fmt::format("{:<6}  {}", status, result.name);
    if (!result.detail.empty()) text += ": " + Printable(result.detail);
    text += '\n';
  }
  return text;
}

}  // namespace decodelab
