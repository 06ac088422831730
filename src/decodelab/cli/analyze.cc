#include "decodelab/run/analyze/analyze.h"

#include "decodelab/cli/command.h"

namespace decodelab {
namespace {

int Analyze(const Arguments& arguments) {
  const fs::path path = arguments.First("the results folder or file of texts");
  const AnalyzeRequest request{.keys = arguments.keys,
                               .resources = arguments.resources(),
                               .report = !arguments.Has("no-report"),
                               .all_figures = arguments.Has("all-figures"),
                               .has_plugins = arguments.has_plugins};
  Print(AnalyzePath(path, arguments.Text("out"), arguments.Overrides(1), request).text);
  return 0;
}

}  // namespace

Command AnalyzeCommand() {
  return {.name = "analyze",
          .usage = "FOLDER|FILE [key=value...]",
          .summary = "Makes the tables and the report from saved samples or texts.",
          .examples = {"results/quickstart show=self_bleu,vendi"},
          .flags = {"out", "no-report", "all-figures"},
          .run = Analyze,
          .plugins = Command::kFromArgument};
}

}  // namespace decodelab
