#include "decodelab/base/strings.h"
#include "decodelab/cli/command.h"
#include "decodelab/decodelab.h"

namespace decodelab {
namespace {

int Check(const Arguments& arguments) {
  const std::string& strategy = arguments.First("the strategy");
  Settings settings;
  const Yaml overrides = arguments.Overrides(1);
  for (const Yaml& entry : overrides.items) {
    const Key& key = arguments.keys.Find(entry);
    if (std::ranges::count(key.strategies, strategy) == 0 && !key.target) {
      Refuse(
          "{} is not a setting of {}; `check` runs the strategy on a toy model of its own, and "
          "takes only the strategy's settings, constraints and `power`",
          entry.key, strategy);
    }
    settings.Set(entry.key, ReadValue(key.setting, entry));
  }
  bool passed = true;
  for (const CheckResult& result : CheckStrategy(arguments.keys.registry(), strategy, settings)) {
    const char* status = result.passed ? "ok" : "FAILED";
    if (result.passed && result.detail.starts_with("not tested")) status = "skip";
    std::string line = fmt::format("{:<6}  {}", status, result.name);
    if (!result.detail.empty()) line += ": " + Printable(result.detail);
    Print(line + '\n');
    if (!result.passed) passed = false;
  }
  return passed ? 0 : 1;
}

}  // namespace

Command CheckCommand() {
  return {
      "check", "STRATEGY [key=value...]", "Runs the conformance suite on a strategy.", {}, Check};
}

}  // namespace decodelab
