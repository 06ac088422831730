#include "decodelab/base/strings.h"
#include "decodelab/base/system/build.h"
#include "decodelab/cli/command.h"

namespace decodelab {
namespace {

int Init(const Arguments& arguments) {
  const fs::path folder = arguments.First("the folder to start");
  if (arguments.operands.size() > 1) Refuse("unexpected argument '{}'", arguments.operands[1]);
  for (const char* part : {"configs", "experiments"}) {
    if (fs::exists(folder / part)) {
      Refuse("{} exists already; choose a new folder", (folder / part).string());
    }
  }
  fs::create_directories(folder);
  for (const char* part : {"configs", "experiments"}) {
    fs::copy(ShareFolder() / part, folder / part, fs::copy_options::recursive);
  }
  // This program's own schema, which has any strategies that it adds.
  WriteFile(folder / "configs" / "experiment.schema.json", ExperimentSchema(arguments.keys) + '\n');
  Print(fmt::format("Next: cd {} && decodelab run experiments/quickstart.yaml\n",
                    Printable(ShellQuote(folder.string()))));
  return 0;
}

}  // namespace

Command InitCommand() {
  return {.name = "init",
          .usage = "DIR",
          .summary = "Starts a folder with the shipped experiments and prompts.",
          .examples = {"lab"},
          .run = Init};
}

}  // namespace decodelab
