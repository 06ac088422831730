#include "decodelab/base/strings.h"
#include "decodelab/cli/command.h"

namespace decodelab {
namespace {

int Export(const Arguments& arguments) {
  const std::string& path = arguments.First("the .pt file to write");
  if (!IsScriptFile(path)) {
    Refuse("'{}' must be a file that ends in .pt, so that `model` can name it", path);
  }
  const Yaml overrides = arguments.Overrides(1, {"model", "tokenizer"});
  OpenModel(overrides, arguments.resources(), ModelUse::kExport)->Export(path);
  Print(fmt::format("Wrote {}\n", Printable(path)));
  return 0;
}

}  // namespace

Command ExportCommand() {
  return {.name = "export",
          .usage = "FILE.pt [key=value...]",
          .summary = "Writes the model as plain TorchScript.",
          .examples = {"gpt2.pt"},
          .run = Export};
}

}  // namespace decodelab
