// Results name a file as its user wrote it. An absolute path would tell their readers about the
// user's machine.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "decodelab/experiment/yaml.h"

namespace decodelab {

// In a saved experiment, this key says where each relative path led.
constexpr const char* kResolvedPaths = "resolved_paths";

// Removes that key from `document`, and returns its absolute paths by name.
std::map<std::string, std::string> TakeResolvedPaths(Yaml& document);

class PathNames {
 public:
  // Names the paths of a resolved document that were written as relative ones. Where two were
  // written alike, the second gets a number.
  void Add(const Yaml& document);
  void Add(const std::string& path, const std::string& name) { names_.emplace(path, name); }

  // Anything that has no name stays as it is.
  [[nodiscard]] std::string NameOf(const std::string& path) const;
  // `text` with names for these paths, and ~ for the home folder in any others.
  [[nodiscard]] std::string Shorten(std::string text) const;
  // Puts the names in place of the paths, and returns the value for kResolvedPaths.
  Yaml WriteInto(Yaml& document) const;

 private:
  std::map<std::string, std::string> names_;  // By absolute path.
};

// A path as a user writes it, from the folder `base`. It may start with ~/.
std::string AbsolutePath(const std::string& path, const std::filesystem::path& base);

}  // namespace decodelab
