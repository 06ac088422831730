#include "decodelab/cli/command.h"
#include "decodelab/run/preview.h"

namespace decodelab {

Command PlanCommand() {
  return {
      .name = "plan",
      .usage = "FILE [key=value...]",
      .summary = "Checks an experiment, and shows its cells, its first prompt and the work left.",
      .examples = {"experiments/facts.yaml samples=64", "experiments/facts.yaml --pilot 10"},
      .flags = {"out", "shard", "pilot", "json", "no-report", "all-figures"},
      .run =
          [](const Arguments& arguments) {
            const RunRequest request = arguments.Request();
            const int pilot = arguments.Positive("pilot", 1'000'000);
            const Preview preview = PreviewRun(Prepared(request, arguments.keys), request, pilot);
            Print(arguments.Has("json") ? DumpJson(preview.json) + '\n' : preview.text);
            return 0;
          },
      .plugins = Command::kFromExperiment};
}

}  // namespace decodelab
