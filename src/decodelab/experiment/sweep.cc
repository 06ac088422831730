#include "decodelab/experiment/sweep.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "decodelab/base/errors.h"
#include "decodelab/base/values.h"
#include "decodelab/experiment/cell.h"
#include "decodelab/experiment/document.h"
#include "decodelab/experiment/others.h"

namespace decodelab {
namespace {

// Each step along an axis sets one setting, or several for `zip` and `include`.
using Axis = std::vector<Settings>;

void Merge(Settings& into, const Settings& from) {
  for (const auto& [name, value] : from.values()) into.Set(name, value);
}

// Counts in whole units of the last decimal place, so that 0.1 + 0.2 is 0.3.
std::vector<Yaml> ExpandRange(const Yaml& range, const std::string& name) {
  const auto bound = [&](const char* key, std::optional<double> fallback) {
    const Yaml* node = range.Find(key);
    const auto number = node != nullptr ? ParseNumber(node->Text(key)) : fallback;
    if (!number || range.items.size() != (range.Find("step") != nullptr ? 3U : 2U)) {
      Refuse("{}: a range of {} is written {{from: 1, to: 9, step: 2}}", range.place, name);
    }
    return *number;
  };
  const std::vector numbers{bound("from", {}), bound("to", {}), bound("step", 1)};
  int places = 0;
  const auto units = [&](double x) { return std::round(x * std::pow(10, places)); };
  const auto exact = [&](double x) { return units(x) / std::pow(10, places) == x; };
  while (places < 22 && !std::ranges::all_of(numbers, exact)) ++places;
  const double first = units(numbers[0]);
  const double step = units(numbers[2]);
  const double steps = std::floor((units(numbers[1]) - first) / step);
  if (step == 0 || !(steps >= 0)) {
    Refuse("{}: the range of {} is empty: its step does not lead from {} to {}", range.place, name,
           numbers[0], numbers[1]);
  }
  if (steps >= kMaxCells) {
    Refuse("{}: the range of {} makes more than the limit of {} cells", range.place, name,
           kMaxCells);
  }
  std::vector<Yaml> values;
  for (int i = 0; i <= steps; ++i) {
    values.push_back(
        Yaml::Scalar(fmt::format("{:.0f}e-{}", first + i * step, places), range.place));
  }
  return values;
}

// A list or a range in place of a weight sweeps it, as in mix: {small: [-0.5, -1]}.
std::vector<Yaml> ExpandWeights(const std::vector<Yaml>& mixes) {
  std::vector<Yaml> expanded;
  for (const Yaml& mix : mixes) {
    if (mix.kind != Yaml::kMap) {
      expanded.push_back(mix);
      continue;
    }
    if (mix.items.size() > kMostOthers) {
      Refuse("{}: mix has {} weights, above the limit of {}", mix.place, mix.items.size(),
             kMostOthers);
    }
    std::vector<Yaml> product{{.kind = Yaml::kMap, .place = mix.place}};
    for (const Yaml& entry : mix.items) {
      std::vector<Yaml> weights{entry};
      if (entry.kind == Yaml::kList) weights = entry.items;
      if (entry.kind == Yaml::kMap) weights = ExpandRange(entry, "mix." + entry.key);
      if (weights.empty()) Refuse("{}: mix.{} is empty; give it a weight", entry.place, entry.key);
      if (expanded.size() + product.size() * weights.size() > kMaxCells) {
        Refuse("{}: mix makes more than the limit of {} cells", entry.place, kMaxCells);
      }
      for (const Yaml& partial : std::exchange(product, {})) {
        for (const Yaml& weight : weights) product.emplace_back(partial).Set(entry.key, weight);
      }
    }
    expanded.insert(expanded.end(), product.begin(), product.end());
  }
  return expanded;
}

// Cell number `i` of the grid of `axes`, in which the last axis turns fastest. The first `inner`
// axes are the grid's own, and win over the others.
Settings CellAt(const std::vector<Axis>& axes, size_t inner, size_t i) {
  std::vector<const Settings*> steps(axes.size());
  for (size_t a = axes.size(); a > 0; --a) {
    const Axis& axis = axes[a - 1];
    steps[a - 1] = &axis[i % axis.size()];
    i /= axis.size();
  }
  Settings cell;
  for (const Settings* step : std::span(steps).subspan(inner)) Merge(cell, *step);
  for (const Settings* step : std::span(steps).first(inner)) Merge(cell, *step);
  return cell;
}

class Expander {
 public:
  Expander(const Keys& keys, const std::function<std::string(const Yaml&)>& name_prompts)
      : keys_(keys), name_prompts_(name_prompts) {}

  Sweep Expand(const Yaml& document) {
    for (const Yaml& entry : document.items) {
      if (keys_.Find(entry).scope != Key::kCell) continue;
      outer_.emplace_back(entry.key, ReadAxis(entry, false));
      if (outer_.back().second.size() > 1) sweep_.swept.insert(entry.key);
    }
    const Yaml* grids = document.Find("sweep");
    if (grids == nullptr || grids->kind == Yaml::kNull) AddGrid({.place = document.place});
    ForEachMapping(grids, [&](const Yaml& grid) { AddGrid(grid); });
    if (sweep_.cells.empty()) {
      Refuse("{}: the sweep is empty, or `exclude` removes every cell",
             grids != nullptr ? grids->place : document.place);
    }
    return std::move(sweep_);
  }

 private:
  Axis ReadAxis(const Yaml& entry, bool in_sweep) {
    Axis axis;
    if (entry.key == "include") {
      ForEachMapping(&entry, [&](const Yaml& preset) { axis.push_back(ReadPreset(preset)); });
    } else {
      const Key& key = keys_.Find(entry);
      if (key.scope != Key::kCell) {
        Refuse("{}: {} cannot be swept; set it at the top level", entry.place, entry.key);
      }
      const bool prompts = entry.key == option::kPrompts.name;
      const bool takes_list = prompts || std::holds_alternative<Strings>(key.setting.fallback);
      std::vector<Yaml> values{entry};
      if (entry.kind == Yaml::kList && (in_sweep || !takes_list)) values = entry.items;
      const bool is_text = key.shapes_prompt || key.setting.free_text;
      const bool is_range = entry.kind == Yaml::kMap && !takes_list && !is_text && !key.mapping;
      if (is_range) values = ExpandRange(entry, entry.key);
      if (entry.key == option::kMix.name) values = ExpandWeights(values);
      for (const Yaml& value : values) {
        const Value step = prompts ? name_prompts_(value) : keys_.Read(key, value);
        axis.push_back(Settings().Set(entry.key, step));
      }
    }
    if (axis.empty()) {
      Refuse("{}: the axis {} is empty; give it at least one value", entry.place, entry.key);
    }
    return axis;
  }

  Settings ReadPreset(const Yaml& preset) {
    Settings settings;
    for (const Yaml& entry : preset.items) {
      const Axis axis = ReadAxis(entry, false);
      if (axis.size() > 1) Refuse("{}: a file that is swept cannot sweep in its turn", entry.place);
      Merge(settings, axis[0]);
    }
    return settings;
  }

  Axis ReadZip(const Yaml& zip) {
    Axis together(1);
    for (const Yaml& entry : zip.items) {
      const Axis axis = ReadAxis(entry, true);
      if (&entry == zip.items.data()) together.resize(axis.size());
      if (axis.size() != together.size()) {
        Refuse("{}: the axes of a zip must be equally long, but {} has {} values and {} has {}",
               entry.place, entry.key, axis.size(), zip.items[0].key, together.size());
      }
      for (size_t i = 0; i < axis.size(); ++i) Merge(together[i], axis[i]);
    }
    return together;
  }

  // A rule matches if the cell agrees with some step of each of its axes.
  [[nodiscard]] bool Matches(const std::vector<Axis>& rule, Settings cell) const {
    LinkSizes(cell);
    const auto agrees = [&](const auto& setting) {
      const Value* value = cell.Find(setting.first);
      return (value != nullptr ? *value : keys_.Find(setting.first).setting.fallback) ==
             setting.second;
    };
    return !rule.empty() && std::ranges::all_of(rule, [&](const Axis& axis) {
      return std::ranges::any_of(
          axis, [&](const Settings& step) { return std::ranges::all_of(step.values(), agrees); });
    });
  }

  void AddGrid(const Yaml& grid) {
    std::vector<Axis> axes;
    std::set<std::string> own;
    const auto note = [&](const Yaml& entry) {
      if (!own.insert(entry.key).second) {
        Refuse("{}: {} is on two axes of one grid; keep one", entry.place, entry.key);
      }
    };
    std::vector<std::vector<Axis>> rules;
    for (const Yaml& entry : grid.items) {
      if (entry.key == "exclude") {
        ForEachMapping(&entry, [&](const Yaml& rule) {
          rules.emplace_back();
          for (const Yaml& term : rule.items) rules.back().push_back(ReadAxis(term, true));
        });
      } else if (entry.key == "zip") {
        ForEachMapping(&entry, [&](const Yaml& zip) {
          std::ranges::for_each(zip.items, note);
          axes.push_back(ReadZip(zip));
        });
      } else {
        note(entry);
        axes.push_back(ReadAxis(entry, true));
      }
    }
    for (const Axis& axis : axes) {
      for (const Settings& step : axis) {
        for (const auto& [name, value] : step.values()) sweep_.swept.insert(name);
      }
    }
    // The top level's axes turn fastest. One that the grid sets itself is left out.
    const size_t inner = axes.size();
    for (const auto& [name, axis] : outer_) {
      if (!own.contains(name)) axes.push_back(axis);
    }
    double count = 1;
    for (const Axis& axis : axes) count *= static_cast<double>(axis.size());
    expanded_ += count;
    if (expanded_ > kMaxCells) {
      Refuse("{}: the sweep has {:.0f} cells or more, above the limit of {}", grid.place, expanded_,
             kMaxCells);
    }
    for (size_t i = 0; i < static_cast<size_t>(count); ++i) {
      Settings cell = CellAt(axes, inner, i);
      const auto excludes = [&](const std::vector<Axis>& rule) { return Matches(rule, cell); };
      if (std::ranges::none_of(rules, excludes)) sweep_.cells.push_back(std::move(cell));
    }
  }

  const Keys& keys_;
  const std::function<std::string(const Yaml&)>& name_prompts_;
  std::vector<std::pair<std::string, Axis>> outer_;
  double expanded_ = 0;
  Sweep sweep_;
};

}  // namespace

Sweep ExpandSweep(const Yaml& document, const Keys& keys,
                  const std::function<std::string(const Yaml&)>& name_prompts) {
  return Expander(keys, name_prompts).Expand(document);
}

}  // namespace decodelab
