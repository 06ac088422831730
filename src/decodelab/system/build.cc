#include "decodelab/system/build.h"

#include <dlfcn.h>

#include "decodelab/base/strings.h"
#include "decodelab/system/machine.h"

namespace decodelab {

std::string Version() { return DECODELAB_VERSION; }
std::string Commit() { return DECODELAB_COMMIT; }

std::map<std::string, std::string> LibraryVersions() {
  std::map<std::string, std::string> versions;
  for (const std::string& entry : Split(DECODELAB_LIBRARIES, ',')) {
    const std::vector<std::string> name_and_version = Split(entry, '=');
    versions[name_and_version.at(0)] = name_and_version.at(1);
  }
  return versions;
}

std::filesystem::path ExecutablePath() { return std::filesystem::read_symlink("/proc/self/exe"); }

std::filesystem::path LibraryFolder() {
  // dladdr names the file that an address was loaded from.
  static const char kInThisLibrary = 0;
  Dl_info info{};
  dladdr(&kInThisLibrary, &info);
  return std::filesystem::canonical(info.dli_fname).parent_path();
}

std::filesystem::path ShareFolder() {
  const auto installed = LibraryFolder().parent_path() / "share" / "decodelab";
  return std::filesystem::is_directory(installed) ? installed : DECODELAB_SOURCE;
}

std::string ReportPython() {
  if (!Env("DECODELAB_PYTHON").empty()) return Env("DECODELAB_PYTHON");
  for (const auto& python : {std::filesystem::path(DECODELAB_PYTHON),
                             LibraryFolder().parent_path() / "bin" / "python3"}) {
    if (python.is_absolute() && std::filesystem::exists(python)) return python;
  }
  return "python3";
}

}  // namespace decodelab
