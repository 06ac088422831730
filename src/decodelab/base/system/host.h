// What depends on the program that holds the library: our executable, a user's, or Python.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "decodelab/api/registry.h"

namespace decodelab {

class Transformers;

// An empty member leaves the choice to the library.
struct Host {
  Strings program;  // The command that starts this program again.
  Strings python;   // The command of a Python that has the packages that we need.
  // The registry with the plug-ins of these Python files added.
  std::function<Registry(const Strings& files)> load_plugins;
  // The source of those plug-ins and of the user's modules that they import, for other processes.
  std::function<std::string()> freeze_plugins;
  // Loads the host's own LibTorch, and returns the file of our backend that was built against it.
  std::function<std::filesystem::path()> torch_module;
  // Imports Python's transformers. A refusal starts with `cause`, which says why it is needed.
  std::function<const Transformers&(const std::string& cause)> transformers;
};

// A program fills it in before it first uses the library.
Host& ThisHost();

}  // namespace decodelab
