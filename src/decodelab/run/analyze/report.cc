#include "decodelab/run/analyze/report.h"

#include <cerrno>
#include <system_error>

#include "decodelab/base/errors.h"
#include "decodelab/base/files.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/build.h"
#include "decodelab/base/system/log.h"
#include "decodelab/base/system/process.h"

namespace decodelab {
namespace {

// Python prints the cause of a failure on stdout. These are two of its exit statuses.
constexpr int kRefused = 2;
constexpr int kImportFailed = 3;
constexpr const char* kDrawingScript = R"(
import sys
sys.path[:] = [sys.argv[1], *filter(None, sys.path)]  # Without the working directory.
try:
    from analysis.commands import run_for_program
    run_for_program(sys.argv[2:])
except ImportError as error:
    print(error)
    sys.exit(3)
)";

struct Drawn {
  int status;        // 0 if all went well.
  std::string text;  // What Python printed; or else why it failed, and what to do about it.
};

std::string WhyPythonFailed(const ProcessResult& result, const std::string& python) {
  const std::string_view cause = Trim(result.output);
  if (result.status == kImportFailed && !cause.empty()) {
    return fmt::format(
        "an import failed in {}: {}. Set DECODELAB_PYTHON to a Python that has matplotlib, pandas "
        "and jinja2",
        python, cause);
  }
  if (result.status > 128) {
    return fmt::format("{} was ended by signal {}", python, result.status - 128);
  }
  if (!cause.empty()) return std::string(cause);
  return fmt::format("{} ended with status {} and drew nothing. Check DECODELAB_PYTHON", python,
                     result.status);
}

// Every command prints something when it succeeds.
Drawn TryToDraw(const Strings& arguments) {
  const fs::path package = ShareFolder() / "analysis";
  if (!fs::is_directory(package)) {
    return {1, fmt::format("{} is missing. Install decodelab again", package.string())};
  }
  Strings command = ReportPython();
  const std::string python = command[0];
  command.insert(command.end(), {"-c", kDrawingScript, ShareFolder()});
  command.insert(command.end(), arguments.begin(), arguments.end());
  const std::optional<ProcessResult> result = RunProcess(command);
  if (!result) {
    const std::string reason = std::generic_category().message(errno);
    return {1, fmt::format("{} could not be started: {}. Set DECODELAB_PYTHON", python, reason)};
  }
  if (result->status == 0 && !result->output.empty()) return {0, result->output};
  return {std::max(1, result->status), WhyPythonFailed(*result, python)};
}

}  // namespace

bool DrawReport(const fs::path& folder, int threads, bool all_figures) {
  Strings arguments{"report", fs::absolute(folder), fmt::format("--jobs={}", threads)};
  if (all_figures) arguments.emplace_back("--all-figures");
  const Drawn drawn = TryToDraw(arguments);
  if (drawn.status == 0) return true;
  // Python removes the file that it was writing, unless it was killed.
  std::error_code ignored;
  fs::remove(folder / ".report.unfinished", ignored);
  Notify(fmt::format(
      "the report could not be drawn: {}. The samples and tables are complete; run `analyze` to "
      "try again",
      drawn.text));
  return false;
}

std::string RunDrawingCommand(const Strings& arguments) {
  Drawn drawn = TryToDraw(arguments);
  if (drawn.status == kRefused) Refuse("{}", drawn.text);
  if (drawn.status != 0) throw std::runtime_error(drawn.text);
  return std::move(drawn.text);
}

}  // namespace decodelab
