// The keys for several models: `others`, and `mix` and `compare_with`, which name them.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "decodelab/experiment/keys.h"

namespace decodelab {

constexpr const char* kOthers = "others";
constexpr size_t kMostOthers = 16;

// By its name, the settings that each replaces in a cell.
using Others = std::map<std::string, Settings>;

// The keys that one of `others` may have.
Strings KeysOfAnOther();
Others ReadOthers(const Yaml& document, const Keys& keys);

// One value of `mix`, in a form in which equal mixes are equal.
std::string ReadMix(const Yaml& node);
// Refuses weights that the cell's mix_type cannot take.
void CheckMix(const Settings& cell);
// A value of `mix` for a label, such as "big:0.5,small:-0.5". Any other text stays as it is.
std::string ShowMix(const std::string& value);

// The names of the others that a normalised cell reads, in order.
std::set<std::string> OthersReadBy(const Settings& cell, const Others& others,
                                   const Registry& registry);
// Refuses a name that is not among `others`, and warns of an other that no cell reads.
void CheckUseOfOthers(const std::vector<Settings>& cells, const Others& others,
                      const Registry& registry);

// The cell's settings with those that `other` replaces.
Settings SettingsOfOther(Settings cell, const Settings& other);

}  // namespace decodelab
