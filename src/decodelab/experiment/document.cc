#include "decodelab/experiment/document.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "decodelab/api/options.h"
#include "decodelab/base/errors.h"
#include "decodelab/base/files.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/machine.h"
#include "decodelab/base/system/text_file.h"
#include "decodelab/experiment/json_schema_key.h"
#include "decodelab/experiment/others.h"
#include "decodelab/experiment/path_names.h"
#include "decodelab/experiment/upgrade.h"
#include "decodelab/model/open/repository.h"

namespace decodelab {
namespace {

constexpr int kMostIncludes = 256;

// Whether it is a folder's experiment.yaml, or one of the copies that we keep beside that.
bool IsOfResultsFolder(const fs::path& file) {
  const fs::path folder = file.parent_path();
  const std::string name = file.filename();
  return (name == "experiment.yaml" || name.starts_with("experiment-edited-") ||
          name.starts_with(".submitted-")) &&
         (fs::is_directory(folder / "store" / "sets") ||
          (fs::exists(folder / "manifest.json") && fs::exists(folder / "samples.jsonl")));
}

// Where the paths of one file start from.
struct PathBase {
  fs::path folder;
  fs::path shown;                                 // The same folder, as messages name it.
  std::map<std::string, std::string> resolved{};  // The paths that a saved experiment has settled.
};

class DocumentReader {
 public:
  // With `only_plugins`, it reads no key but `plugins` and `include`.
  explicit DocumentReader(const Keys& keys, bool only_plugins = false)
      : keys_(keys), only_plugins_(only_plugins) {}

  // Messages name the file as `shown`.
  Yaml Read(const fs::path& file, const fs::path& shown) {
    const fs::path identity = fs::weakly_canonical(file);
    if (std::ranges::count(open_, identity) > 0) {
      Refuse("{} and {} include each other; remove one `include`", file.string(),
             open_.back().string());
    }
    if (open_.size() > kMaxYamlDepth) {
      Refuse("includes are nested more than {} deep", kMaxYamlDepth);
    }
    open_.push_back(identity);
    Yaml own = ParseYaml(DecodeTextFile(ReadFile(file, kMaxYamlBytes), shown), shown);
    if (own.kind == Yaml::kNull) own = {.kind = Yaml::kMap};
    own.place = shown;
    own.Expect(Yaml::kMap, "an experiment");
    if (IsOfResultsFolder(identity)) AddFormatIfMissing(own);
    Yaml document =
        Resolve(std::move(own), {fs::absolute(file).parent_path(), shown.parent_path()});
    open_.pop_back();
    return document;
  }

  // Checks the keys of `own`, makes its paths absolute, and lays it over what it includes.
  Yaml Resolve(Yaml own, PathBase base) {
    base.resolved = TakeResolvedPaths(own);
    if (only_plugins_) {
      std::erase_if(own.items, [](const Yaml& entry) {
        return entry.key != "include" && entry.key != option::kPlugins.name;
      });
    }
    for (const Yaml& entry : own.items) static_cast<void>(keys_.Find(entry));
    Yaml document = Included(own.Find("include"), base);
    own.Erase("include");
    ResolvePaths(own, base, false);
    if (Yaml* baseline = own.Find("baseline")) ResolvePaths(*baseline, base, false);
    if (Yaml* others = own.Find(kOthers)) {
      for (Yaml& other : others->items) ResolvePaths(other, base, false);
    }
    ForEachMapping(own.Find("sweep"), [&](Yaml& grid) {
      const auto resolve = [&](Yaml& axes) { ResolvePaths(axes, base, true); };
      resolve(grid);
      ForEachMapping(grid.Find("zip"), resolve);
      ForEachMapping(grid.Find("exclude"), resolve);
    });
    Overlay(document, own);
    document.place = own.place;
    return document;
  }

 private:
  Yaml Included(const Yaml* include, const PathBase& base) {
    Yaml merged{.kind = Yaml::kMap};
    if (include == nullptr || include->kind == Yaml::kNull) return merged;
    const std::vector<Yaml> paths =
        include->kind == Yaml::kList ? include->items : std::vector{*include};
    for (const Yaml& path : paths) {
      ++includes_;
      if (includes_ > kMostIncludes) {
        Refuse("{}: more than {} includes; merge some of the files", path.place, kMostIncludes);
      }
      const fs::path file = AbsolutePath(path.Text("include"), base.folder);
      const fs::path shown = path.text.starts_with("~/")
                                 ? fs::path(path.text)
                                 : (base.shown / path.text).lexically_normal();
      Overlay(merged, At(path.place, [&] { return Read(file, shown); }));
    }
    return merged;
  }

  static bool NamesModel(const std::string& key) {
    return key == option::kModel.name || key == option::kTokenizer.name;
  }

  // A user's constraint may have taken the name.
  [[nodiscard]] bool IsJsonSchema(const std::string& key) const {
    return key == option::kJsonSchema.name && keys_.Find(key).setting == option::kJsonSchema;
  }

  // Resolves one value of `key`. A swept include is replaced by the mapping that it names.
  void ResolveValue(const std::string& key, Yaml& value, const PathBase& base, bool in_sweep) {
    if (key == "include" && in_sweep && value.kind == Yaml::kMap) {
      ResolvePaths(value, base, false);
    } else if (key == "include" && in_sweep) {
      value.items = Included(&value, base).items;
      value.kind = Yaml::kMap;
    }
    // The schema itself takes the place of its file, so that a results folder has it.
    if (IsJsonSchema(key) && value.kind != Yaml::kNull) {
      value.text = ReadJsonSchema(value, base.folder);
      value.kind = Yaml::kScalar;
      value.quoted = true;
      value.items.clear();
    }
    if (value.kind != Yaml::kScalar || value.text.empty()) return;
    const bool names_model = NamesModel(key) || key == option::kJudge.name;
    if (!names_model && key != option::kPrompts.name && key != option::kPlugins.name) return;
    value.written = value.text;
    if (const auto settled = base.resolved.find(value.text); settled != base.resolved.end()) {
      value.text = settled->second;
      return;
    }
    if (names_model && value.text.starts_with(kInMemory)) {
      value.written.erase(0, kInMemory.size());
      return;
    }
    const bool on_hub = names_model && LooksLikeHubId(value.text) && !value.text.ends_with(".pt") &&
                        !fs::exists(base.folder / value.text);
    if (!on_hub) value.text = AbsolutePath(value.text, base.folder);
  }

  // In a sweep, a list under `prompts` or `include` is an axis, and each item is one value. A list
  // of models or schemas is an axis anywhere.
  void ResolvePaths(Yaml& mapping, const PathBase& base, bool in_sweep) {
    for (Yaml& entry : mapping.items) {
      const bool lists_paths = in_sweep || NamesModel(entry.key) || IsJsonSchema(entry.key) ||
                               entry.key == option::kPlugins.name;
      if (entry.kind == Yaml::kList && lists_paths) {
        for (Yaml& value : entry.items) ResolveValue(entry.key, value, base, in_sweep);
      } else {
        ResolveValue(entry.key, entry, base, in_sweep);
      }
    }
  }

  const Keys& keys_;
  bool only_plugins_;
  std::vector<fs::path> open_;  // The files being read, the outermost first.
  int includes_ = 0;
};

// Whether the value of a key=value argument is YAML. Free text, such as a pattern, may start with a
// bracket, so it is YAML only if it is a whole list for a setting that takes one.
bool IsYamlArgument(const Setting& setting, const std::string& text) {
  if (!setting.free_text) return text.starts_with('[') || text.starts_with('{');
  return std::holds_alternative<Strings>(setting.fallback) && text.starts_with('[') &&
         text.ends_with(']');
}

Yaml ParseArgument(const Key& key, const std::string& text, const std::string& place) {
  const Setting& setting = key.setting;
  if (IsYamlArgument(setting, text)) return ParseYaml(text, place, false);
  if (text == "null" && !setting.free_text) return {.place = place};
  if (text.empty() && std::holds_alternative<Strings>(setting.fallback)) {
    return {.kind = Yaml::kList, .place = place};
  }
  const bool comma_is_text =
      setting.free_text || setting.name == option::kPrompts.name || setting.name == "baseline";
  if (comma_is_text || text.find(',') == std::string::npos) {
    return Yaml::Scalar(text, place, setting.free_text);
  }
  Yaml values{.kind = Yaml::kList, .place = place};
  for (const std::string& part : Split(text, ',')) {
    values.items.push_back(Yaml::Scalar(std::string(Trim(part)), place));
  }
  return values;
}

// Sets the entry `name` in the one mapping of `mappings`, or in each of its list. Values with
// commas between them multiply the mappings, which sweeps the entry.
void SetInEachMapping(Yaml& mappings, const std::string& name, const std::string& text,
                      const std::string& place) {
  std::vector<Yaml> values;
  if (text.starts_with('[') || text.starts_with('{') || text.starts_with('"') || text == "null") {
    values.push_back(ParseYaml(text, place, false));
  } else {
    for (const std::string& part : Split(text, ',')) {
      values.push_back(Yaml::Scalar(std::string(Trim(part)), place));
    }
  }
  std::vector<Yaml> product;
  ForEachMapping(&mappings, [&](const Yaml& mapping) {
    if (mapping.Find(name) != nullptr) {
      Refuse("{}: '{}' is given twice; to sweep it, write {}=a,b", place, name, name);
    }
    if (product.size() + values.size() > kMaxYamlNodes) {
      Refuse("{}: this makes more than the limit of {} mappings", place, kMaxYamlNodes);
    }
    for (const Yaml& value : values) product.emplace_back(mapping).Set(name, value);
  });
  mappings.kind = product.size() == 1 ? Yaml::kMap : Yaml::kList;
  mappings.items = product.size() == 1 ? product[0].items : product;
}

// Puts the entries of `below` under those of the one mapping of `top`, or of each in its list.
Yaml MergeOver(const Yaml& below, Yaml top) {
  ForEachMapping(&top, [&](Yaml& mapping) {
    Yaml merged = below;
    for (const Yaml& item : mapping.items) {
      const Yaml* inner = merged.Find(item.key);
      const bool merges = item.merges && inner != nullptr && inner->kind == Yaml::kMap;
      merged.Set(item.key, merges ? MergeOver(*inner, item) : item);
    }
    mapping.items = std::move(merged.items);
  });
  return top;
}

// For an argument others.NAME.KEY=VALUE, of which `path` is NAME.KEY.
void SetInOther(Yaml& overrides, const std::string& path, const std::string& text,
                const std::string& place, const Keys& keys) {
  const Strings parts = Split(path, '.');
  if (parts.size() != 2) {
    Refuse("{}: write others.NAME.KEY=VALUE, as in others.small.model=gpt2", place);
  }
  Yaml* parent = &overrides;
  for (const std::string& name : {std::string(kOthers), parts[0]}) {
    if (parent->Find(name) == nullptr) {
      parent->Set(name, {.kind = Yaml::kMap, .place = place, .merges = true});
    }
    parent = parent->Find(name);
    parent->Expect(Yaml::kMap, name);
  }
  if (parent->Find(parts[1]) != nullptr) Refuse("{}: others.{} is given twice", place, path);
  parent->Set(parts[1], ParseArgument(keys.Find(parts[1]), text, place));
}

// An override such as chat_variables.NAME=VALUE replaces a whole sweep of chat_variables. That is
// refused if it would drop other variables, which `swept` sets and `entry` does not. So it is with
// mix.NAME=WEIGHT, but a mix that has none of the given names is simply replaced.
void RefuseIfVariablesAreLost(const Yaml* swept, const Yaml& entry) {
  const bool is_mix = entry.key == option::kMix.name;
  if (swept == nullptr || !entry.merges || !(is_mix || entry.key == option::kChatVariables.name)) {
    return;
  }
  if (swept->kind == Yaml::kList) {
    for (const Yaml& mapping : swept->items) RefuseIfVariablesAreLost(&mapping, entry);
    return;
  }
  const Yaml& given = entry.kind == Yaml::kList ? entry.items.at(0) : entry;
  const auto is_given = [&](const Yaml& item) { return given.Find(item.key) != nullptr; };
  if (is_mix && std::ranges::none_of(swept->items, is_given)) return;
  for (const Yaml& variable : swept->items) {
    if (is_given(variable)) continue;
    Refuse(
        "{0}: this replaces the file's sweep of {1}, and would lose {2}; set {1}.{2} too, or edit "
        "the file",
        entry.place, entry.key, variable.key);
  }
}

}  // namespace

Yaml ReadDocument(const fs::path& file, const Keys& keys) {
  return DocumentReader(keys).Read(file, file);
}

Yaml ResolveMapping(Yaml mapping, const Keys& keys) {
  return DocumentReader(keys).Resolve(std::move(mapping), {fs::current_path(), ""});
}

Strings ReadPluginFiles(const fs::path& file, const Keys& keys) {
  return ReadOption(option::kPlugins, DocumentReader(keys, /*only_plugins=*/true).Read(file, file));
}

Strings ReadPluginFiles(const Yaml& mapping, const Keys& keys) {
  DocumentReader reader(keys, /*only_plugins=*/true);
  return ReadOption(option::kPlugins, reader.Resolve(mapping, {fs::current_path(), ""}));
}

void RefuseOtherKeys(const Yaml& overrides, const Strings& allowed, const Keys& keys) {
  for (const Yaml& entry : overrides.items) {
    // A user's own setting may have taken one of the names, and only decoding reads those.
    const Key& key = keys.Find(entry);
    const bool for_decoding = key.transform || key.target || !key.strategies.empty();
    if (!for_decoding && std::ranges::count(allowed, entry.key) > 0) continue;
    Refuse("{} has no effect on this command, which takes {}", entry.key, fmt::join(allowed, ", "));
  }
}

Yaml ParseOverrides(const Strings& arguments, const Keys& keys) {
  Yaml overrides{.kind = Yaml::kMap, .place = "the command line"};
  for (const std::string& argument : arguments) {
    const std::string place = fmt::format("in '{:.60}'", RepairUtf8(argument));
    const size_t equals = argument.find('=');
    if (equals == std::string::npos) Refuse("unexpected argument '{}'; write key=value", argument);
    if (!IsUtf8(argument)) Refuse("{}: not valid UTF-8", place);
    std::string name = argument.substr(0, equals);
    const std::string text = argument.substr(equals + 1);

    const size_t dot = name.find('.');
    const Key* holder = keys.Lookup(name.substr(0, dot));
    if (dot != std::string::npos && holder != nullptr && holder->mapping) {
      const std::string& outer = holder->setting.name;
      if (overrides.Find(outer) == nullptr) {
        overrides.Set(outer, {.kind = Yaml::kMap, .place = place, .merges = true});
      }
      SetInEachMapping(*overrides.Find(outer), name.substr(dot + 1), text, place);
      continue;
    }

    if (dot != std::string::npos && name.substr(0, dot) == kOthers) {
      SetInOther(overrides, name.substr(dot + 1), text, place, keys);
      continue;
    }

    Yaml* parent = &overrides;
    Yaml value = Yaml::Scalar(text, place, true);
    if (name.starts_with("events.") || name.starts_with("baseline.")) {
      const std::string outer = Split(name, '.')[0];
      if (overrides.Find(outer) == nullptr) {
        // Events are independent of each other, while the keys of a baseline are one description.
        overrides.Set(outer, {.kind = Yaml::kMap, .place = place, .merges = outer == "events"});
      }
      parent = overrides.Find(outer);
      parent->Expect(Yaml::kMap, outer);
      name.erase(0, outer.size() + 1);
      const Key* key = outer == "baseline" ? keys.Lookup(name) : nullptr;
      if (key != nullptr && key->mapping) value = ParseArgument(*key, text, place);
    } else {
      value = ParseArgument(keys.Find(name), text, place);
    }
    if (const Yaml* first = parent->Find(name)) {
      Refuse("'{}' is given twice, {} and {}; to sweep it, write {}=a,b", name, first->place, place,
             name);
    }
    parent->Set(name, std::move(value));
  }
  return ResolveMapping(std::move(overrides), keys);
}

void Overlay(Yaml& document, const Yaml& top) {
  for (const Yaml& entry : top.items) {
    const auto erase_in = [&](Yaml& mapping) {
      RefuseIfVariablesAreLost(mapping.Find(entry.key), entry);
      mapping.Erase(entry.key);
    };
    const auto erase = [&](Yaml& axes) {
      erase_in(axes);
      ForEachMapping(axes.Find("include"), erase_in);
    };
    ForEachMapping(document.Find("sweep"), [&](Yaml& grid) {
      erase(grid);
      ForEachMapping(grid.Find("zip"), erase);
    });
  }
  for (const Yaml& entry : top.items) {
    Yaml* below = document.Find(entry.key);
    if (entry.merges && below != nullptr && below->kind == Yaml::kMap) {
      document.Set(entry.key, MergeOver(*below, entry));
    } else {
      RefuseIfVariablesAreLost(below, entry);
      document.Set(entry.key, entry);
    }
  }
}

}  // namespace decodelab
