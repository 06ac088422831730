// An experiment's keys as one mapping: includes merged, key=value applied, and paths absolute.
#pragma once

#include <filesystem>

#include "decodelab/experiment/keys.h"

namespace decodelab {

Yaml ReadDocument(const std::filesystem::path& file, const Keys& keys);

// The same for a mapping that a program has made. Its paths start from the working directory.
Yaml ResolveMapping(Yaml mapping, const Keys& keys);

// The key=value arguments as a mapping.
Yaml ParseOverrides(const Strings& arguments, const Keys& keys);
// Refuses each key of `overrides` that is not among `allowed`, as one that has no effect.
void RefuseOtherKeys(const Yaml& overrides, const Strings& allowed, const Keys& keys);

// The value of `plugins` in a file or a mapping, or in what it includes. The other keys are not
// checked, since the plug-ins may add them.
Strings ReadPluginFiles(const std::filesystem::path& file, const Keys& keys);
Strings ReadPluginFiles(const Yaml& mapping, const Keys& keys);

// Each key of `top` replaces that key wherever `document` sets it, in its sweep too.
void Overlay(Yaml& document, const Yaml& top);

// visit(grid) for the one mapping under `sweep`, or each in a list. Also for `zip` and `exclude`.
template <class Node, class F>
void ForEachMapping(Node* node, F visit) {
  if (node == nullptr || node->kind == Yaml::kNull) return;
  if (node->kind != Yaml::kList) {
    node->Expect(Yaml::kMap, node->key);
    visit(*node);
    return;
  }
  for (Node& item : node->items) {
    item.Expect(Yaml::kMap, "an item of " + node->key);
    visit(item);
  }
}

}  // namespace decodelab
