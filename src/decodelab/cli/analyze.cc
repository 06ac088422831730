#include "decodelab/tables/analyze.h"

#include "decodelab/cli/command.h"
#include "decodelab/store/claim.h"

namespace decodelab {
namespace {

int Analyze(const Arguments& arguments) {
  const fs::path path = arguments.First("the results folder or file of texts");
  AnalyzeRequest request{arguments.keys, arguments.resources(), !arguments.Has("no-report")};
  Strings allowed = AnalysisKeys(arguments.keys);
  if (!fs::exists(path)) {
    Refuse("{} does not exist; give a results folder or a file of texts", path.string());
  }
  if (!fs::is_directory(path)) {
    const fs::path out =
        arguments.Has("out") ? fs::path(arguments.Text("out")) : "results" / path.stem();
    allowed.insert(allowed.end(), {"model", "tokenizer", "text_field", "id_field", "cell_field",
                                   "reference_field", "prompt_field"});
    Print(AnalyzeTexts(path, out, arguments.Overrides(1, allowed), request));
    return 0;
  }
  const Yaml overrides = arguments.Overrides(1, allowed);
  // A folder can be analysed on a machine that lacks the judge that it was made with.
  request.check_judge = overrides.Find(option::kJudge.name) != nullptr;
  fs::path folder = path;
  if (arguments.Has("out") &&
      fs::weakly_canonical(arguments.Text("out")) != fs::weakly_canonical(path)) {
    folder = arguments.Text("out");  // Another analysis of the same samples, beside the first.
    CopyResults(ResultsFolder(path), ResultsFolder(folder), request.resources.threads);
  }
  Print(AnalyzeFolder(folder, overrides, request));
  return 0;
}

}  // namespace

Command AnalyzeCommand() {
  return {"analyze",
          "FOLDER|FILE [key=value...]",
          "Makes the tables and the report from saved samples or texts.",
          {"out", "no-report"},
          Analyze};
}

}  // namespace decodelab
