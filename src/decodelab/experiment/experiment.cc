#include "decodelab/experiment/experiment.h"

#include <algorithm>

#include "decodelab/api/pattern.h"
#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/log.h"
#include "decodelab/base/values.h"
#include "decodelab/experiment/document.h"
#include "decodelab/experiment/prompt_keys.h"
#include "decodelab/experiment/prompt_sets.h"
#include "decodelab/experiment/sweep.h"
#include "decodelab/experiment/upgrade.h"

namespace decodelab {
namespace {

// Replaces every value of `prompts` by the prompts that were read, or by the name of a copy of
// them, so that the saved experiment does not depend on the user's files.
void FreezePrompts(Yaml& document, PromptSets& sets, bool may_inline) {
  const auto freeze_value = [&](Yaml& mapping) {
    if (Yaml* prompts = mapping.Find(option::kPrompts.name)) sets.Freeze(*prompts, may_inline);
  };
  const auto freeze_axes = [&](Yaml& axes) {
    Yaml* prompts = axes.Find(option::kPrompts.name);
    if (prompts != nullptr && prompts->kind == Yaml::kList) {
      for (Yaml& value : prompts->items) sets.Freeze(value, may_inline);
    } else {
      freeze_value(axes);
    }
    ForEachMapping(axes.Find("include"), freeze_value);
  };
  freeze_value(document);
  ForEachMapping(document.Find("sweep"), [&](Yaml& grid) {
    freeze_axes(grid);
    ForEachMapping(grid.Find("zip"), freeze_axes);
    ForEachMapping(grid.Find("exclude"), freeze_axes);
  });
}

// The text of experiment.yaml, from a document whose prompts are frozen. It starts with the name
// and the main settings, and ends with the prompts.
std::string SavedYaml(Yaml document, const std::string& name, const PathNames& paths,
                      bool has_plain_limit) {
  Yaml saved{.kind = Yaml::kMap};
  saved.Set(std::string(option::kName.name), Yaml::Scalar(name, "", true));
  for (const Setting& setting :
       std::vector<Setting>{option::kFormatVersion, option::kModel, option::kSeed, option::kRepeats,
                            option::kMaxNewTokens}) {
    saved.Set(setting.name, Yaml::Scalar(ShowValue(setting.fallback)));
  }
  // A chat's default depends on the prompt, so no number can stand for it. Choices have no limit.
  if (!has_plain_limit) saved.Erase(option::kMaxNewTokens.name);
  // These have had their effect on the name or on the frozen prompts.
  for (const Setting& applied : std::vector<Setting>{
           option::kName, option::kPromptField, option::kReferenceField, option::kIdField,
           option::kRecordsField, option::kColumns, option::kEncoding, option::kLimit}) {
    document.Erase(applied.name);
  }
  const Yaml resolved = paths.WriteInto(document);
  if (!resolved.items.empty()) document.Set(kResolvedPaths, resolved);
  std::ranges::stable_partition(
      document.items, [](const Yaml& entry) { return entry.key != option::kPrompts.name; });
  for (const Yaml& entry : document.items) saved.Set(entry.key, entry);
  // A folder knows its experiment by the hash of this text, so an earlier one must keep its bytes.
  if (HasEarlierFormat(document)) saved.Erase(option::kFormatVersion.name);
  return EmitYaml(saved);
}

// A strategy that reads answers while it decodes must be told what `auto` stands for.
Settings ResolvedAnswerKeys(const Experiment& experiment, const Sweep& sweep, const Keys& keys) {
  const Settings& given = experiment.analysis.task.answer_keys;
  const auto needs_answers = [&](const Settings& cell) {
    return NeedsAnswers(keys.registry().FindStrategy(cell.Get(option::kStrategy)), cell);
  };
  if (std::ranges::none_of(sweep.cells, needs_answers)) return given;
  std::vector<PromptInfo> references;
  for (const auto& [label, prompts] : experiment.prompt_sets) {
    for (const Prompt& prompt : prompts) references.push_back({.references = prompt.references});
  }
  return ResolveAnswerType(given, references);
}

Settings WithNamesOfPaths(Settings settings, const PathNames& paths) {
  for (const Option<std::string>* key : {&option::kModel, &option::kTokenizer}) {
    if (settings.Has(key->name)) settings.Set(*key, paths.NameOf(settings.Get(*key)));
  }
  return settings;
}

void LeaveOutRecords(Yaml& node, bool under_prompts) {
  if (under_prompts && node.kind == Yaml::kMap) {
    node = Yaml::Scalar("a record");
    return;
  }
  for (Yaml& item : node.items) {
    LeaveOutRecords(item, under_prompts || item.key == option::kPrompts.name);
  }
}

// Normalises the cells, and merges those that become equal.
// `with_chat_limit` receives the numbers of those that take the default limit of a chat.
std::vector<Settings> MergeCells(const Sweep& sweep, const Settings& answer_keys,
                                 const std::set<std::string>& conversation_lists, const Keys& keys,
                                 std::set<size_t>& with_chat_limit) {
  std::vector<Settings> cells;
  std::set<Settings::Map> seen;
  std::map<std::string, bool> used;
  for (const Settings& given : sweep.cells) {
    const Strategy& strategy = keys.registry().FindStrategy(given.Get(option::kStrategy));
    const bool takes_chat_limit = !strategy.needs_choices &&
                                  !given.Has(option::kMaxNewTokens.name) &&
                                  HasChats(given, conversation_lists);
    Settings cell = given;
    if (takes_chat_limit) cell.Set(option::kMaxNewTokens, kChatLimit);
    cell = NormalizeCell(cell, keys);
    if (NeedsAnswers(strategy, cell)) {
      for (const auto& [name, value] : answer_keys.values()) cell.Set(name, value);
      cell = NormalizeCell(cell, keys);
    }
    if (HasThinkingBudget(cell)) {
      cell = NormalizeCell(cell.Set(option::kThinkingEnd, answer_keys.Get(option::kThinkingEnd)),
                           keys);
    }
    for (const auto& [name, value] : given.values()) {
      // Without `samples`, `beam_width` gives the size of any strategy's sets.
      const bool gives_size = name == option::kSamples.name || (name == option::kBeamWidth.name &&
                                                                !given.Has(option::kSamples.name));
      const Key& key = keys.Find(name);
      const bool uses = gives_size ? strategy.size != Size::kOne : Uses(strategy, key);
      used[name] = used[name] || (uses && !IsIdleParameter(key, given, keys));
    }
    if (!seen.insert(cell.values()).second) continue;
    if (takes_chat_limit) with_chat_limit.insert(cells.size());
    cells.push_back(std::move(cell));
  }
  for (const auto& [name, is_used] : used) {
    if (is_used) continue;
    const Key& key = keys.Find(name);
    if (key.parameter_of.empty()) {
      Warn(fmt::format("{} is set, but no cell's strategy uses it", name));
    } else {
      Warn(fmt::format("{} is set, but has no effect unless {} is {}", name, key.parameter_of,
                       key.only_with.empty() ? "too" : key.only_with));
    }
  }
  return cells;
}

// The shell and YAML's single quotes both leave \n as a backslash and a letter.
void WarnOfUnreadEscapes(const std::vector<Settings>& cells) {
  static const Pattern kEscape(R"(\\[nrt])", "");
  std::set<std::string> stops;
  for (const Settings& cell : cells) {
    for (const std::string& stop : cell.Get(option::kStop)) stops.insert(stop);
  }
  for (const std::string& stop : stops) {
    if (!kEscape.FoundIn(stop)) continue;
    const std::string list = fmt::format("[\"{}\"]", ReplaceAll(stop, "\"", "\\\""));
    Warn(fmt::format(
        "the stop string '{}' holds a backslash and a letter, not a line break or a tab. For "
        "those, write stop: {} in a file, or stop={} on the command line",
        stop, list, ShellQuote(list)));
  }
}

std::string ReadExperimentName(const Yaml& document, const std::string& default_name) {
  const Yaml* node = document.Find(option::kName.name);
  std::string name = node != nullptr ? node->Text(option::kName.name) : default_name;
  const bool leaves_folder = name == "." || name.find("..") != std::string::npos ||
                             name.find_first_of("/\\") != std::string::npos;
  if (name.empty() || name.size() > 200 || Printable(name) != name || leaves_folder) {
    Refuse(
        "{}: the name '{}' cannot name a folder; leave out / and .., or choose the place with "
        "--out",
        node != nullptr ? node->place : document.place, name);
  }
  return name;
}

FieldNames ReadPromptFields(const Yaml& document) {
  FieldNames fields = ReadFieldNames(document);
  const auto refuse = [&](std::string_view key) {
    Refuse("{}: {} has no effect on an experiment; it is for `analyze FILE`",
           document.Find(key)->place, key);
  };
  if (!fields.text.empty()) refuse(option::kTextField.name);
  if (!fields.cell.empty()) refuse(option::kCellField.name);
  return fields;
}

// A chat and a plain prompt have different limits by default, and are compared all the same.
void MarkChatLimits(const std::set<size_t>& with_chat_limit, const Sweep& sweep,
                    const std::set<std::string>& conversation_lists, Design& design) {
  const bool defaults_differ =
      !with_chat_limit.empty() && std::ranges::any_of(sweep.cells, [&](const Settings& given) {
        return !given.Has(option::kMaxNewTokens.name) && !HasChats(given, conversation_lists);
      });
  for (const size_t c : with_chat_limit) {
    design.cells[c].has_chat_limit = true;
    if (defaults_differ) design.cells[c].idle.emplace_back(option::kMaxNewTokens.name);
  }
  if (!defaults_differ) return;
  Warn(
      fmt::format("max_new_tokens is {} in the chats and {} in the other cells; set it to give "
                  "them all one limit",
                  kChatLimit, option::kMaxNewTokens.fallback));
}

}  // namespace

Experiment ReadExperiment(Yaml document, const std::string& default_name, const Keys& keys,
                          int64_t memory_bytes) {
  Experiment experiment;
  experiment.name = ReadExperimentName(document, default_name);
  experiment.plugins = ReadOption(option::kPlugins, document);
  experiment.paths.Add(document);
  const Yaml upgraded = WithEarlierDefaults(document);
  experiment.analysis = ReadAnalysisOptions(upgraded, keys);
  experiment.analysis.baseline = WithNamesOfPaths(experiment.analysis.baseline, experiment.paths);

  experiment.others = ReadOthers(document, keys);

  const size_t limit = ReadOption(option::kLimit, document);
  PromptSets sets(PromptLoader(ReadPromptFields(document), limit, memory_bytes), experiment);
  Sweep sweep = ExpandSweep(upgraded, keys, [&](const Yaml& source) { return sets.Label(source); });
  const std::set<std::string> conversation_lists = sets.Read(sweep.cells, keys);
  experiment.mentions_chat = std::ranges::any_of(
      sweep.cells, [](const Settings& cell) { return cell.Has(option::kChat.name); });
  std::set<size_t> with_chat_limit;
  experiment.cells = At(document.place, [&] {
    DropChatSettings(sweep.cells, conversation_lists, keys);
    return MergeCells(sweep, ResolvedAnswerKeys(experiment, sweep, keys), conversation_lists, keys,
                      with_chat_limit);
  });
  for (const Settings& cell : experiment.cells) {
    if (!cell.Has(option::kPrompts.name)) {
      Refuse("{}: there are no prompts; add `prompts:` with a file or a list", document.place);
    }
  }
  At(document.place,
     [&] { CheckUseOfOthers(experiment.cells, experiment.others, keys.registry()); });
  WarnOfUnreadEscapes(experiment.cells);
  std::vector<Settings> named_cells;
  named_cells.reserve(experiment.cells.size());
  for (const Settings& cell : experiment.cells) {
    named_cells.push_back(WithNamesOfPaths(cell, experiment.paths));
  }
  experiment.design = DescribeCells(named_cells, sweep.swept, keys, conversation_lists);
  MarkChatLimits(with_chat_limit, sweep, conversation_lists, experiment.design);

  // A swept source stays a file, since its name is its label in the results.
  const bool prompts_swept = sweep.swept.contains(std::string(option::kPrompts.name));
  FreezePrompts(document, sets, !prompts_swept);
  const auto has_limit = [](const Cell& cell) {
    return cell.columns.Has(option::kMaxNewTokens.name);
  };
  const bool has_plain_limit =
      with_chat_limit.empty() && std::ranges::any_of(experiment.design.cells, has_limit);
  experiment.saved_yaml =
      SavedYaml(std::move(document), experiment.name, experiment.paths, has_plain_limit);
  return experiment;
}

std::string ShownExperiment(Yaml saved) {
  saved.Erase(kResolvedPaths);
  const Yaml* prompts = saved.Find(option::kPrompts.name);
  std::string note;
  if (prompts != nullptr && prompts->kind == Yaml::kList) {
    note =
        fmt::format("# experiment.yaml also lists {}.\n", Count(prompts->items.size(), "prompt"));
    saved.Erase(option::kPrompts.name);
  }
  LeaveOutRecords(saved, /*under_prompts=*/false);  // A user may have added some to the sweep.
  return EmitYaml(saved) + note;
}

}  // namespace decodelab
