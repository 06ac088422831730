#include "decodelab/base/system/own_libraries.h"

#include <link.h>

#include <set>
#include <string>

namespace decodelab {
namespace {

std::vector<std::string> ListLoadedLibraries() noexcept {
  std::vector<std::string> names;
  const auto add = [](dl_phdr_info* library, size_t /*size*/, void* list) {
    static_cast<std::vector<std::string>*>(list)->emplace_back(library->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(add, &names);
  return names;
}

// It is taken at the start, since what is opened later, such as LibTorch, depends on the flags.
const std::vector<std::string> kLibrariesAtStart = ListLoadedLibraries();

}  // namespace

std::vector<std::filesystem::path> OwnLibraries() {
  std::vector<std::filesystem::path> libraries;
  std::set<std::filesystem::path> runtime_folders;
  for (const std::filesystem::path name : kLibrariesAtStart) {
    std::error_code missing;  // The list also names the program itself and the kernel's library.
    const std::filesystem::path path = std::filesystem::canonical(name, missing);
    if (missing) continue;
    libraries.push_back(path);
    if (name.stem() == "libc.so" || name.stem() == "libstdc++.so") {
      runtime_folders.insert(path.parent_path());
    }
  }
  std::erase_if(libraries, [&](const std::filesystem::path& library) {
    return runtime_folders.contains(library.parent_path());
  });
  return libraries;
}

}  // namespace decodelab
