// What this build is, and where its other parts are.
#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace decodelab {

std::string Version();
std::string Commit();
std::map<std::string, std::string> LibraryVersions();

std::filesystem::path ExecutablePath();
// The folder of the decodelab library. Its other parts are found from there.
std::filesystem::path LibraryFolder();

// The folder with analysis/, configs/ and experiments/: installed beside the library, or the
// source.
std::filesystem::path ShareFolder();
// The Python that draws reports: $DECODELAB_PYTHON, else the one that the build found, else that
// of the environment that decodelab is installed in.
std::string ReportPython();

}  // namespace decodelab
