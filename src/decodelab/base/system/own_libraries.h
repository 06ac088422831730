// The shared libraries in which a user's program may keep code of its own.
#pragma once

#include <filesystem>
#include <vector>

namespace decodelab {

// Those that the program started with, in the order in which they were loaded. It leaves out the
// folders of the C and C++ runtimes, which belong to the system or to the environment.
std::vector<std::filesystem::path> OwnLibraries();

}  // namespace decodelab
