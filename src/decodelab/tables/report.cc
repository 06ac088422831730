#include "decodelab/tables/report.h"

#include "decodelab/base/errors.h"
#include "decodelab/base/files.h"
#include "decodelab/system/build.h"
#include "decodelab/system/log.h"
#include "decodelab/system/process.h"

namespace decodelab {

bool DrawReport(const fs::path& folder, int threads) {
  // -I keeps the working directory and the user's own packages out of the import path.
  constexpr const char* kScript =
      "import sys; sys.path.insert(0, sys.argv.pop(1)); "
      "from analysis.__main__ import main; main()";
  const auto drawn = RunProcess({ReportPython(), "-I", "-B", "-c", kScript, ShareFolder(),
                                 fs::absolute(folder), fmt::format("--jobs={}", threads)});
  if (drawn && drawn->status == 0 && fs::exists(folder / "report.html")) return true;
  Warn(fmt::format(
      "the report could not be drawn with {}, which needs matplotlib, pandas and jinja2; "
      "the samples and tables are complete. Set DECODELAB_PYTHON, then run `analyze`",
      ReportPython()));
  return false;
}

}  // namespace decodelab
