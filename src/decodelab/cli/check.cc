#include "decodelab/base/system/log.h"
#include "decodelab/cli/command.h"
#include "decodelab/run/check/report.h"

namespace decodelab {
namespace {

int Check(const Arguments& arguments) {
  const std::string& strategy = arguments.First("the strategy");
  if (arguments.Has("device") || arguments.Has("backend")) {
    Warn("`check` runs a toy model on the CPU, so it tests no --device or --backend");
  }
  const std::vector<CheckResult> results =
      CheckWithKeys(strategy, arguments.Overrides(1), arguments.keys);
  Print(DescribeChecks(results));
  return std::ranges::all_of(results, &CheckResult::passed) ? 0 : 1;
}

}  // namespace

Command CheckCommand() {
  return {.name = "check",
          .usage = "STRATEGY [key=value...]",
          .summary = "Runs the conformance suite on a strategy.",
          .examples = {"stochastic_beam"},
          .run = Check,
          .plugins = Command::kFromArgument};
}

}  // namespace decodelab
