#include "decodelab/base/system/build.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <mutex>

#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/build_facts.h"
#include "decodelab/base/system/host.h"
#include "decodelab/base/system/machine.h"
#include "decodelab/base/system/process.h"

namespace decodelab {
namespace {

std::mutex noted_versions_mutex;
std::map<std::string, std::string> noted_versions;

}  // namespace

std::string Version() { return kBuild.version; }
std::string Commit() { return kBuild.commit; }

std::map<std::string, std::string> LibraryVersions() {
  std::map<std::string, std::string> versions;
  for (const std::string& entry : Split(kBuild.libraries, ',')) {
    const std::vector<std::string> name_and_version = Split(entry, '=');
    versions[name_and_version.at(0)] = name_and_version.at(1);
  }
  const std::scoped_lock lock(noted_versions_mutex);
  for (const auto& [name, version] : noted_versions) versions[name] = version;
  return versions;
}

void NoteLibraryVersion(const std::string& name, const std::string& version) {
  const std::scoped_lock lock(noted_versions_mutex);
  noted_versions[name] = version;
}

Strings ProgramCommand() {
  if (!ThisHost().program.empty()) return ThisHost().program;
  return {std::filesystem::read_symlink("/proc/self/exe")};
}

std::filesystem::path LibraryFolder() {
  // dladdr names the file that an address was loaded from.
  static const char kInThisLibrary = 0;
  Dl_info info{};
  dladdr(&kInThisLibrary, &info);
  return std::filesystem::canonical(info.dli_fname).parent_path();
}

std::filesystem::path ShareFolder() {
  const bool is_in_wheel = std::filesystem::is_directory(LibraryFolder() / "experiments");
  if (is_in_wheel) return LibraryFolder();
  const auto installed = LibraryFolder().parent_path() / "share" / "decodelab";
  return std::filesystem::is_directory(installed) ? installed : kBuild.source;
}

std::filesystem::path PythonPackage() {
  return LibraryFolder().parent_path() / kBuild.python_folder / "decodelab";
}

std::string OwnPython() {
  for (const auto& python :
       {std::filesystem::path(kBuild.python), LibraryFolder().parent_path() / "bin" / "python3"}) {
    if (python.is_absolute() && std::filesystem::exists(python)) return python;
  }
  return "python3";
}

Strings ReportPython() {
  const std::string named = Env("DECODELAB_PYTHON");
  if (named.empty() && !ThisHost().python.empty()) return ThisHost().python;
  // -I keeps the working directory and the user's own packages out of the import path.
  return {named.empty() ? OwnPython() : named, "-I", "-B"};
}

void BuildPart(const std::string& part) {
  const std::string script = Env(kBuildPartVariable);
  if (script.empty()) return;
  const std::optional<ProcessResult> result = RunProcess({script, part});
  if (!result || result->status != 0) {
    throw std::runtime_error(fmt::format("{} could not build the part '{}'", script, part));
  }
}

void InstallExtra(const std::string& extra) {
  if (Env("DECODELAB_PYTHON").empty()) BuildPart(extra);
}

}  // namespace decodelab
