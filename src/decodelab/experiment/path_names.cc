#include "decodelab/experiment/path_names.h"

#include <fmt/format.h>

#include <ranges>
#include <set>

#include "decodelab/base/files.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/machine.h"

namespace decodelab {
namespace {

template <class Node, class F>
void ForEachPath(Node& node, const F& visit) {
  if (node.kind == Yaml::kScalar && !node.written.empty()) visit(node);
  for (Node& item : node.items) ForEachPath(item, visit);
}

// Labels show the last part of a name, so that must not be empty or dots.
std::string NameForPath(const Yaml& path) {
  std::string name = path.written;
  while (name.ends_with('/')) name.pop_back();
  const fs::path last = fs::path(name).filename();
  return last == "." || last == ".." ? fs::path(path.text).filename().string() : name;
}

}  // namespace

std::string AbsolutePath(const std::string& path, const fs::path& base) {
  const fs::path full =
      path.starts_with("~/") ? fs::path(Env("HOME") + path.substr(1)) : base / path;
  std::string text = fs::weakly_canonical(full);
  if (text.size() > 1 && text.ends_with('/')) text.pop_back();
  return text;
}

std::map<std::string, std::string> TakeResolvedPaths(Yaml& document) {
  std::map<std::string, std::string> paths;
  if (const Yaml* given = document.Find(kResolvedPaths)) {
    given->Expect(Yaml::kMap, kResolvedPaths);
    for (const Yaml& entry : given->items) paths[entry.key] = entry.Text(entry.key);
  }
  document.Erase(kResolvedPaths);
  return paths;
}

void PathNames::Add(const Yaml& document) {
  std::set<std::string> taken;
  for (const auto& [path, name] : names_) taken.insert(name);
  // A name must not be the id of a model on the hub that the document uses too.
  ForEachPath(document, [&](const Yaml& path) { taken.insert(path.text); });
  ForEachPath(document, [&](const Yaml& path) {
    const bool was_relative = path.written != path.text && !path.written.starts_with('/');
    if (!was_relative || names_.contains(path.text)) return;
    std::string name = NameForPath(path);
    for (int n = 2; !taken.insert(name).second; ++n) {
      name = fmt::format("{} ({})", NameForPath(path), n);
    }
    names_[path.text] = name;
  });
}

std::string PathNames::NameOf(const std::string& path) const {
  const auto found = names_.find(path);
  return found != names_.end() ? found->second : path;
}

std::string PathNames::Shorten(std::string text) const {
  // In reverse order, a long path is replaced before a shorter one that it starts with.
  for (const auto& [path, name] : std::views::reverse(names_)) text = ReplaceAll(text, path, name);
  const std::string home = Env("HOME");
  return home.size() > 1 ? ReplaceAll(text, (fs::path(home) / "").string(), "~/") : text;
}

Yaml PathNames::WriteInto(Yaml& document) const {
  std::map<std::string, std::string> used;  // Paths by name.
  ForEachPath(document, [&](Yaml& path) {
    const auto found = names_.find(path.text);
    if (found == names_.end()) return;
    used[found->second] = found->first;
    path.text = found->second;
  });
  Yaml resolved{.kind = Yaml::kMap};
  for (const auto& [name, path] : used) resolved.Set(name, Yaml::Scalar(path));
  return resolved;
}

}  // namespace decodelab
