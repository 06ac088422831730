// What this build is, and where its other parts are.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "decodelab/api/settings.h"

namespace decodelab {

std::string Version();
std::string Commit();
std::map<std::string, std::string> LibraryVersions();
// For a library that is chosen at run time.
void NoteLibraryVersion(const std::string& name, const std::string& version);

// The command that starts this program again, such as on another machine.
Strings ProgramCommand();
// The folder of the decodelab library. Its other parts are found from there.
std::filesystem::path LibraryFolder();

// The folder with analysis/, configs/ and experiments/: installed with the library, or the source.
std::filesystem::path ShareFolder();
// The folder of the Python package that was built with this library.
std::filesystem::path PythonPackage();
// The Python that the build found, else that of the environment that decodelab is installed in.
std::string OwnPython();
// The command of the Python that draws reports and runs the child process: $DECODELAB_PYTHON, else
// the host's, else OwnPython.
Strings ReportPython();

// A checkout sets up a part, such as "torch" or "arrow", when it is first used, with the script
// that this variable names. Where it is not set, BuildPart does nothing.
constexpr const char* kBuildPartVariable = "DECODELAB_BUILD_PART";
void BuildPart(const std::string& part);
// The same for a package of Python, unless the user has named a Python of their own.
void InstallExtra(const std::string& extra);

}  // namespace decodelab
