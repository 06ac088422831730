#include "decodelab/results/store/joined_design.h"

#include <algorithm>
#include <map>
#include <set>

#include "decodelab/base/values.h"
#include "decodelab/experiment/others.h"
#include "decodelab/experiment/prompt_keys.h"
#include "decodelab/experiment/upgrade.h"
#include "decodelab/experiment/yaml_to_json.h"

namespace decodelab {
namespace {

// Null if the folder's experiment lacks the key.
Json SavedValue(const PartToJoin& part, std::string_view key) {
  const Yaml* node = part.experiment.Find(key);
  return node != nullptr ? YamlToJson(*node) : Json();
}

// What a record held, before any template or chat.
Json TextOfRecord(const Prompt& prompt) {
  const Json fields = ParseOwnJson(prompt.other_fields);
  // prompts.jsonl has this field as record_prompt.
  if (fields.contains("prompt")) return fields.at("prompt");
  const Json messages = fields.value("messages", Json());
  const bool is_chat =
      messages.is_array() && !messages.empty() && messages.back().contains("content");
  return is_chat ? messages.back().at("content") : Json(prompt.text);
}

// Gives one name to the lists of prompts that are the same in several folders.
class ListNamer {
 public:
  std::string NameOf(const PartToJoin& part, const Cell& cell) {
    const std::string label = cell.columns.Get(option::kPrompts);
    std::string& name = names_[{&part, label}];
    if (!name.empty()) return name;
    List list{&part,
              label.empty() ? SavedValue(part, option::kPrompts.name) : Json(),
              label.empty() ? part.name : label,
              {}};
    for (const InputPrompt& each : part.index.inputs[cell.input].prompts) {
      list.texts[each.prompt.id] = TextOfRecord(each.prompt);
    }
    const auto same =
        std::ranges::find_if(lists_, [&](const List& each) { return each.IsSameAs(list); });
    if (same != lists_.end()) return name = same->name;
    if (std::ranges::count(lists_, list.name, &List::name) > 0) list.name += '-' + part.name;
    return name = lists_.emplace_back(std::move(list)).name;
  }

 private:
  struct List {
    const PartToJoin* part;
    Json saved;
    std::string name;
    std::map<std::string, Json> texts;  // By id.

    // One may be only the start of the other, as under `limit`.
    [[nodiscard]] bool IsSameAs(const List& other) const {
      if (part == other.part) return false;
      if (!saved.is_null() && saved == other.saved) return true;
      size_t shared = 0;
      for (const auto& [id, text] : texts) {
        if (!other.texts.contains(id)) continue;
        if (other.texts.at(id) != text) return false;
        ++shared;
      }
      return shared > 0;
    }
  };

  std::vector<List> lists_;
  std::map<std::pair<const PartToJoin*, std::string>, std::string> names_;
};

// The settings that a folder has for all its cells, and that are no columns there.
Settings UnlistedSettings(const PartToJoin& part, const Keys& keys) {
  Settings settings;
  for (const Yaml experiment = WithEarlierDefaults(part.experiment);
       const Yaml& entry : experiment.items) {
    const Key* key = keys.Lookup(entry.key);
    if (key == nullptr || !key->column_only_if_swept || entry.kind != Yaml::kScalar) continue;
    if (entry.key != option::kPrompts.name) settings.Set(entry.key, ReadValue(key->setting, entry));
  }
  return settings;
}

// Gives a cell the value that it had of each key that its folder has no column for.
void FillColumns(const Design& own, const Settings& unlisted, const Keys& keys, Cell& cell) {
  const Strategy* known = cell.FindStrategy(keys.registry());
  const Strategy strategy =
      known != nullptr ? *known : Strategy{.name = cell.columns.Get(option::kStrategy)};
  Settings settings = cell.columns;
  for (const auto& [name, value] : unlisted.values()) settings.Set(name, value);
  for (const Key& key : keys.all()) {
    if (key.scope != Key::kCell || std::ranges::count(own.columns, key.setting.name) > 0) continue;
    if (key.setting == option::kMaskFirst && !cell.target) continue;
    SetColumn(key, settings, strategy, cell.is_chat, keys, cell);
  }
}

// Whether one name stands for different weights, or for different others, in two folders.
bool NamesMislead(std::span<const PartToJoin> parts) {
  std::map<Strings, std::string> meanings;
  const auto differs = [&](const Strings& name, const std::string& meaning) {
    return meanings.try_emplace(name, meaning).first->second != meaning;
  };
  for (const PartToJoin& part : parts) {
    for (const auto* models : {&part.index.models, &part.index.others}) {
      for (const ModelEntry& model : *models) {
        if (differs({"model", model.name}, model.weights_hash)) return true;
      }
    }
    for (const Json others = SavedValue(part, kOthers); const auto& other : others.items()) {
      if (differs({kOthers, other.key()}, DumpJson(other.value()))) return true;
    }
  }
  return false;
}

bool HasEqualCells(const Design& design) {
  std::set<std::vector<std::optional<Value>>> seen;
  return !std::ranges::all_of(design.cells, [&](const Cell& cell) {
    return seen.insert(cell.ValuesOf(design.columns)).second;
  });
}

// Keeps the columns that some folder has or that now vary. The cells come with all of them.
void ChooseColumns(std::span<const PartToJoin> parts, const Keys& keys, Design& design) {
  for (const Key& key : keys.all()) design.columns.push_back(key.setting.name);
  const Strings varying = design.Varying();
  design.columns.clear();
  const auto add = [&](const Strings& names) {
    for (const std::string& name : names) {
      if (std::ranges::count(design.columns, name) == 0) design.columns.push_back(name);
    }
  };
  for (const PartToJoin& part : parts) add(part.index.design.columns);
  add(varying);
  if (HasEqualCells(design) || NamesMislead(parts)) add({kFolderColumn});

  for (Cell& cell : design.cells) {
    const auto is_dropped = [&](const std::string& name) {
      return std::ranges::count(design.columns, name) == 0;
    };
    for (const Settings all = cell.columns; const auto& [name, value] : all.values()) {
      if (is_dropped(name)) cell.columns.Erase(name);
    }
    std::erase_if(cell.idle, is_dropped);
  }
}

// The columns that all of `cells` have, with one value.
Settings CommonColumns(std::span<const Cell> cells) {
  Settings common = cells[0].columns;
  for (const Cell& cell : cells) {
    for (const auto& [name, value] : cells[0].columns.values()) {
      const Value* own = cell.columns.Find(name);
      if (own == nullptr || *own != value) common.Erase(name);
    }
  }
  return common;
}

// Gives each input the settings by which prompts.jsonl tells it from the others.
void MarkInputs(const Keys& keys, SetIndex& index) {
  Strings names = WithPromptKeys(ModelColumns(), keys);
  for (const std::string_view name :
       {option::kPrompts.name, option::kTruncate.name, option::kMaxNewTokens.name}) {
    names.emplace_back(name);
  }
  std::vector<std::vector<Cell>> cells(index.inputs.size());
  for (const Cell& cell : index.design.cells) cells[cell.input].push_back(cell);
  for (size_t i = 0; i < cells.size(); ++i) {
    for (const Settings common = CommonColumns(cells[i]); const std::string& name : names) {
      if (const Value* value = common.Find(name)) index.inputs[i].settings.Set(name, *value);
    }
  }
}

// `models` has them by input.
void ListModels(const std::vector<ModelEntry>& models, SetIndex& index) {
  const std::vector<size_t> numbers = index.design.ModelNumbers();
  for (size_t c = 0; c < numbers.size(); ++c) {
    const size_t input = index.design.cells[c].input;
    if (numbers[c] == index.models.size()) index.models.push_back(models[input]);
    index.inputs[input].model = numbers[c];
  }
}

}  // namespace

SetIndex JoinIndexes(std::span<const PartToJoin> parts, const Keys& keys) {
  SetIndex joined;
  ListNamer lists;
  std::vector<ModelEntry> models;
  Hasher samples;
  for (const PartToJoin& part : parts) {
    const SetIndex& index = part.index;
    const Settings unlisted = UnlistedSettings(part, keys);
    for (Cell cell : index.design.cells) {
      FillColumns(index.design, unlisted, keys, cell);
      cell.columns.Set(option::kPrompts, lists.NameOf(part, cell));
      // A folder that was itself joined keeps the names of its parts.
      const Value* inner = cell.columns.Find(kFolderColumn);
      cell.columns.Set(kFolderColumn,
                       inner != nullptr ? part.name + '/' + ShowValue(*inner) : part.name);
      cell.input += joined.inputs.size();
      joined.design.cells.push_back(std::move(cell));
    }
    for (const Input& input : index.inputs) {
      joined.inputs.push_back(input);
      models.push_back(index.models[input.model]);
    }
    joined.others.insert(joined.others.end(), index.others.begin(), index.others.end());
    for (const std::string& warning : index.AllWarnings()) {
      joined.planning_warnings.push_back(warning);
    }
    samples.Field(index.rebuilt_from);
  }
  ChooseColumns(parts, keys, joined.design);
  LabelCells(joined.design, keys);
  joined.design.cells_of_first_folder = parts[0].index.design.cells.size();
  MarkInputs(keys, joined);
  ListModels(models, joined);
  joined.prompts_hash = joined.HashPrompts();
  joined.rebuilt_from = samples.Hex();
  return joined;
}

}  // namespace decodelab
