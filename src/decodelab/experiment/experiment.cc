#include "decodelab/experiment/experiment.h"

#include <algorithm>

#include "decodelab/api/pattern.h"
#include "decodelab/base/errors.h"
#include "decodelab/base/hash.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/values.h"
#include "decodelab/experiment/document.h"
#include "decodelab/experiment/prompt_source.h"
#include "decodelab/experiment/sweep.h"
#include "decodelab/system/log.h"

namespace decodelab {
namespace {

// Reads each distinct value of `prompts` once, and gives it a label.
class PromptSets {
 public:
  PromptSets(const Yaml& document, Experiment& experiment)
      : field_(ReadOption(option::kPromptField, document)),
        limit_(ReadOption(option::kLimit, document)),
        experiment_(experiment) {}

  std::string Label(const Yaml& source) {
    Yaml holder{.kind = Yaml::kMap};
    holder.Set("prompts", source);
    const auto [entry, fresh] = labels_.try_emplace(EmitYaml(holder));
    if (!fresh) return entry->second;
    const std::string stem =
        source.kind == Yaml::kScalar ? std::filesystem::path(source.text).stem().string() : "list";
    entry->second = stem;
    for (int n = 2; experiment_.prompt_sets.contains(entry->second); ++n) {
      entry->second = fmt::format("{}-{}", stem, n);
    }
    experiment_.prompt_sets[entry->second] = ReadPrompts(source, field_, limit_);
    return entry->second;
  }

  // Replaces a value of `prompts` by the prompts themselves if `may_inline` and they are few, and
  // otherwise by a copy in the store that is named by its content and keeps the label.
  void Freeze(Yaml& source, bool may_inline) {
    const std::string label = Label(source);
    std::string lines;
    for (const Prompt& prompt : experiment_.prompt_sets[label]) lines += prompt.ToJsonLine() + '\n';
    source.items.clear();
    // A node takes two bytes at least, so this keeps the saved file well within the limits.
    if (may_inline && lines.size() < kMaxYamlNodes) {
      source.kind = Yaml::kList;
      for (const std::string& line : Split(lines, '\n')) {
        if (!line.empty()) source.items.push_back(ParseYaml(line, label));
      }
      return;
    }
    source.kind = Yaml::kScalar;
    source.text = fmt::format("store/prompts/{:.16}/{}.jsonl", Hasher().Bytes(lines).Hex(), label);
    experiment_.saved_files[source.text] = std::move(lines);
  }

 private:
  std::string field_;
  size_t limit_;
  Experiment& experiment_;
  std::map<std::string, std::string> labels_;
};

std::string Save(Yaml document, PromptSets& sets, const Experiment& experiment,
                 bool prompts_swept) {
  Yaml saved{.kind = Yaml::kMap};
  saved.Set("name", Yaml::Scalar(experiment.name, "", true));
  for (const Setting& setting : std::vector<Setting>{option::kModel, option::kSeed,
                                                     option::kRepeats, option::kMaxNewTokens}) {
    saved.Set(setting.name, Yaml::Scalar(ShowValue(setting.fallback)));
  }
  const auto freeze = [&](Yaml& mapping, bool axis) {
    Yaml* prompts = mapping.Find("prompts");
    if (prompts == nullptr) return;
    const bool several = axis && prompts->kind == Yaml::kList;
    for (Yaml& value : several ? std::span(prompts->items) : std::span(prompts, 1)) {
      sets.Freeze(value, !prompts_swept);
    }
  };
  const auto freeze_axes = [&](Yaml& axes) {
    freeze(axes, true);
    ForEachMapping(axes.Find("include"), [&](Yaml& preset) { freeze(preset, false); });
  };
  freeze(document, false);
  ForEachMapping(document.Find("sweep"), [&](Yaml& grid) {
    freeze_axes(grid);
    ForEachMapping(grid.Find("zip"), freeze_axes);
    ForEachMapping(grid.Find("exclude"), freeze_axes);
  });
  for (const char* applied : {"name", "prompt_field", "limit"}) document.Erase(applied);
  std::ranges::stable_partition(document.items, [](const Yaml& e) { return e.key != "prompts"; });
  for (const Yaml& entry : document.items) saved.Set(entry.key, entry);
  return EmitYaml(saved);
}

std::vector<Settings> MergeCells(const Sweep& sweep, const Keys& keys) {
  std::vector<Settings> cells;
  std::set<Settings::Map> seen;
  std::map<std::string, bool> used;
  for (const Settings& given : sweep.cells) {
    Settings cell = NormalizeCell(given, keys);
    const Strategy& strategy = keys.registry().FindStrategy(cell.Get(option::kStrategy));
    for (const auto& [name, value] : given.values()) {
      const bool gives_size = name == "samples" || (name == "beam_width" && !given.Has("samples"));
      used[name] |= gives_size ? strategy.size != Size::kOne : Uses(strategy, keys.Find(name));
    }
    if (seen.insert(cell.values()).second) cells.push_back(std::move(cell));
  }
  for (const auto& [name, is_used] : used) {
    if (!is_used) Warn(fmt::format("{} is set, but no cell's strategy uses it", name));
  }
  return cells;
}

}  // namespace

AnalysisOptions ReadAnalysisOptions(const Yaml& document, const Keys& keys) {
  AnalysisOptions options;
  options.words = ReadOption(option::kNgramUnit, document) == "word";
  if (const Yaml* events = document.Find("events");
      events != nullptr && events->kind != Yaml::kNull) {
    events->Expect(Yaml::kMap, "events");
    for (const Yaml& event : events->items) {
      const std::string& pattern = event.Text("the pattern of the event " + event.key);
      const Pattern checked(pattern, fmt::format("{}: event {}", event.place, event.key));
      options.events.emplace_back(event.key, pattern);
    }
  }
  const Yaml* baseline = document.Find("baseline");
  if (baseline == nullptr || baseline->kind == Yaml::kNull) return options;
  if (baseline->kind == Yaml::kScalar) {
    const bool strategy =
        std::ranges::count(keys.Find("strategy").setting.choices, baseline->text) > 0;
    options.baseline.Set(strategy ? "strategy" : "cell", baseline->text);
    return options;
  }
  baseline->Expect(Yaml::kMap, "baseline");
  for (const Yaml& entry : baseline->items) {
    if (entry.key == "cell") {
      options.baseline.Set("cell", entry.Text("cell"));
    } else if (entry.key == "prompts") {
      options.baseline.Set("prompts", std::filesystem::path(entry.Text("prompts")).stem().string());
    } else if (const Key& key = keys.Find(entry); key.scope == Key::kCell) {
      options.baseline.Set(entry.key, ReadValue(key.setting, entry));
      options.defaults.Set(entry.key, key.setting.fallback);
    } else {
      Refuse("{}: {} is the same for all cells, so it cannot pick a baseline", entry.place,
             entry.key);
    }
  }
  return options;
}

Experiment ReadExperiment(const Yaml& document, const std::string& default_name, const Keys& keys) {
  Experiment experiment;
  const Yaml* named = document.Find("name");
  const std::string& name = experiment.name = named != nullptr ? named->Text("name") : default_name;
  if (name.empty() || name == "." || name.size() > 200 || Printable(name) != name ||
      name.find_first_of("/\\") != std::string::npos || name.find("..") != std::string::npos) {
    Refuse(
        "{}: the name '{}' cannot name a folder; leave out / and .., or choose the place with "
        "--out",
        (named != nullptr ? *named : document).place, name);
  }
  experiment.analysis = ReadAnalysisOptions(document, keys);

  PromptSets sets(document, experiment);
  const Sweep sweep =
      ExpandSweep(document, keys, [&](const Yaml& source) { return sets.Label(source); });
  experiment.cells = At(document.place, [&] { return MergeCells(sweep, keys); });
  if (!std::ranges::all_of(experiment.cells,
                           [](const Settings& cell) { return cell.Has("prompts"); })) {
    Refuse("{}: there are no prompts; add `prompts:` with a file or a list", document.place);
  }
  experiment.design = DescribeCells(experiment.cells, sweep.swept, keys);
  experiment.saved_yaml = Save(document, sets, experiment, sweep.swept.contains("prompts"));
  return experiment;
}

Experiment LoadExperiment(const std::filesystem::path& file, const Strings& overrides,
                          const Keys& keys, int64_t /*memory_bytes*/) {
  Yaml document = ReadDocument(file, keys);
  Overlay(document, ParseOverrides(overrides, keys));
  return ReadExperiment(document, file.stem().string(), keys);
}

}  // namespace decodelab
