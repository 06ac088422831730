#include "decodelab/cli/command.h"

namespace decodelab {

Command RunCommand() {
  return {"run",
          "FILE [key=value...]",
          "Runs an experiment, or what is left of it.",
          {"out", "shard", "no-report"},
          [](const Arguments& arguments) {
            const RunRequest request = arguments.Request();
            Print(Run(Prepared(request, arguments.keys), request, arguments.keys));
            return 0;
          }};
}

}  // namespace decodelab
