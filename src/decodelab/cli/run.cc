#include "decodelab/cli/command.h"

namespace decodelab {

Command RunCommand() {
  return {
      .name = "run",
      .usage = "FILE [key=value...]",
      .summary = "Runs an experiment, or what is left of it.",
      .examples = {"experiments/quickstart.yaml",
                   "experiments/quickstart.yaml temperature=0.1,0.7 limit=8 --out results/mine"},
      .flags = {"out", "shard", "no-report", "all-figures"},
      .run =
          [](const Arguments& arguments) {
            const RunRequest request = arguments.Request();
            Print(Run(Prepared(request, arguments.keys), request, arguments.keys));
            return 0;
          },
      .plugins = Command::kFromExperiment};
}

}  // namespace decodelab
