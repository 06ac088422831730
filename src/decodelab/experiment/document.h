// An experiment's keys as one mapping: includes merged, key=value applied, and paths absolute.
#pragma once

#include <filesystem>

#include "decodelab/experiment/keys.h"

namespace decodelab {

Yaml ReadDocument(const std::filesystem::path& file, const Keys& keys);

// The key=value arguments as a mapping.
Yaml ParseOverrides(const Strings& arguments, const Keys& keys);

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
