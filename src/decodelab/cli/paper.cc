// `plot` and `table`, which give one figure or one table for a paper. Python does the work.
#include "decodelab/cli/command.h"
#include "decodelab/run/analyze/report.h"

namespace decodelab {
namespace {

int HandToPython(const std::string& command, const Arguments& arguments) {
  static_cast<void>(arguments.First("the results folder"));
  Strings words{command};
  for (const Flag& flag : Flags()) {
    if (flag.common || !arguments.Has(flag.name)) continue;
    words.push_back("--" + flag.name + (flag.value.empty() ? "" : "=" + arguments.Text(flag.name)));
  }
  words.emplace_back("--");
  words.insert(words.end(), arguments.operands.begin(), arguments.operands.end());
  Print(RunDrawingCommand(words));
  return 0;
}

}  // namespace

Command PlotCommand() {
  return {.name = "plot",
          .usage = "FOLDER [FIGURE] [setting=value...]",
          .summary = "Draws one figure for a paper, as PDF, SVG or PNG.",
          .examples = {"results/quickstart",
                       "results/quickstart self_bleu samples=16 --out self-bleu.pdf",
                       "results/quickstart difference-distinct_2 --colour samples --panels none"},
          .flags = {"x", "colour", "panels", "width", "out"},
          .run = [](const Arguments& arguments) { return HandToPython("plot", arguments); }};
}

Command TableCommand() {
  return {.name = "table",
          .usage = "FOLDER [METRIC...] [setting=value...]",
          .summary = "Prints a table for a paper, with intervals and marks of significance.",
          .examples = {"results/quickstart",
                       "results/quickstart distinct_2 vendi samples=16 --markdown"},
          .flags = {"markdown"},
          .run = [](const Arguments& arguments) { return HandToPython("table", arguments); }};
}

}  // namespace decodelab
