#include "decodelab/tables/report.h"

#include <cerrno>
#include <system_error>

#include "decodelab/base/errors.h"
#include "decodelab/base/files.h"
#include "decodelab/base/strings.h"
#include "decodelab/system/build.h"
#include "decodelab/system/log.h"
#include "decodelab/system/process.h"

namespace decodelab {
namespace {

// Python prints the cause of a failure on stdout. If an import failed, this is its exit status.
constexpr int kImportFailed = 3;
constexpr const char* kDrawingScript = R"(
import sys
sys.path[:] = [sys.argv[1], *filter(None, sys.path)]  # Without the working directory.
try:
    from analysis.__main__ import draw_for_program
    draw_for_program(sys.argv[2], int(sys.argv[3]))
except ImportError as error:
    print(error)
    sys.exit(3)
)";

// Returns why the report was not drawn and what to do about it, or nothing if it was drawn.
std::optional<std::string> TryToDraw(const fs::path& folder, int threads) {
  const fs::path package = ShareFolder() / "analysis";
  if (!fs::is_directory(package)) {
    return fmt::format("{} is missing. Install decodelab again", package.string());
  }
  Strings command = ReportPython();
  const std::string python = command[0];
  command.insert(command.end(), {"-c", kDrawingScript, ShareFolder(), fs::absolute(folder),
                                 std::to_string(threads)});
  const std::optional<ProcessResult> result = RunProcess(command);
  if (!result) {
    const std::string reason = std::generic_category().message(errno);
    return fmt::format("{} could not be started: {}. Set DECODELAB_PYTHON", python, reason);
  }
  if (result->status == 0 && fs::exists(folder / "report.html")) return std::nullopt;

  // Python removes the file that it was writing, unless it was killed.
  std::error_code ignored;
  fs::remove(folder / ".report.unfinished", ignored);
  const std::string_view cause = Trim(result->output);
  if (result->status == kImportFailed && !cause.empty()) {
    return fmt::format(
        "an import failed in {}: {}. Set DECODELAB_PYTHON to a Python that has matplotlib, pandas "
        "and jinja2",
        python, cause);
  }
  if (result->status > 128) {
    return fmt::format("{} was ended by signal {}", python, result->status - 128);
  }
  if (!cause.empty()) return std::string(cause);
  return fmt::format("{} ended with status {} and drew nothing. Check DECODELAB_PYTHON", python,
                     result->status);
}

}  // namespace

bool DrawReport(const fs::path& folder, int threads) {
  const std::optional<std::string> failure = TryToDraw(folder, threads);
  if (!failure) return true;
  Warn(fmt::format(
      "the report could not be drawn: {}. The samples and tables are complete; run `analyze` to "
      "try again",
      *failure));
  return false;
}

}  // namespace decodelab
