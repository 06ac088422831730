#include "decodelab/run/analyze/analyze.h"

#include "decodelab/cli/command.h"

namespace decodelab {
namespace {

int Analyze(const Arguments& arguments) {
  std::vector<fs::path> paths{arguments.First("the results folder or file of texts")};
  for (const std::string& operand : std::span(arguments.operands).subspan(1)) {
    if (operand.find('=') != std::string::npos && !fs::is_directory(operand)) break;
    paths.emplace_back(operand);
  }
  const AnalyzeRequest request{.keys = arguments.keys,
                               .resources = arguments.resources(),
                               .report = !arguments.Has("no-report"),
                               .all_figures = arguments.Has("all-figures"),
                               .has_plugins = arguments.has_plugins};
  Print(
      AnalyzePaths(paths, arguments.Text("out"), arguments.Overrides(paths.size()), request).text);
  return 0;
}

}  // namespace

Command AnalyzeCommand() {
  return {.name = "analyze",
          .usage = "FOLDER...|FILE [key=value...]",
          .summary = "Makes the tables and the report from saved samples or texts.",
          .examples = {"results/quickstart show=self_bleu,vendi",
                       "results/quickstart results/mine --out results/both"},
          .flags = {"out", "no-report", "all-figures"},
          .run = Analyze,
          .plugins = Command::kFromArgument};
}

}  // namespace decodelab
