#include "decodelab/experiment/analysis_options.h"

#include <algorithm>
#include <set>

#include "decodelab/api/pattern.h"
#include "decodelab/base/errors.h"
#include "decodelab/base/values.h"
#include "decodelab/decoding/answers/answer_type.h"
#include "decodelab/experiment/cell.h"
#include "decodelab/experiment/prompts/records.h"
#include "decodelab/experiment/upgrade.h"

namespace decodelab {
namespace {

// Each K adds five metrics, and a pass over each set.
constexpr size_t kMostValuesOfK = 64;

// Null if the key is absent or empty.
const Yaml* FindGiven(const Setting& setting, const Yaml& document) {
  const Yaml* node = document.Find(setting.name);
  return node != nullptr && node->kind != Yaml::kNull ? node : nullptr;
}

void ReadEvents(const Yaml* events, AnalysisOptions& options) {
  if (events == nullptr || events->kind == Yaml::kNull) return;
  events->Expect(Yaml::kMap, "events");
  for (const Yaml& event : events->items) {
    const std::string& pattern = event.Text("the pattern of the event " + event.key);
    const Pattern checked(pattern, fmt::format("{}: event {}", event.place, event.key));
    options.events.emplace_back(event.key, pattern);
  }
}

void ReadBaseline(const Yaml* baseline, const Keys& keys, AnalysisOptions& options) {
  if (baseline == nullptr || baseline->kind == Yaml::kNull) return;
  if (baseline->kind == Yaml::kScalar) {
    const Strings& strategies = keys.Find(option::kStrategy.name).setting.choices;
    const bool is_strategy = std::ranges::count(strategies, baseline->text) > 0;
    options.baseline.Set(std::string(is_strategy ? option::kStrategy.name : "cell"),
                         baseline->text);
    return;
  }
  baseline->Expect(Yaml::kMap, "baseline");
  for (const Yaml& entry : baseline->items) {
    if (entry.key == "cell" || (entry.key == kFolderColumn && keys.Lookup(entry.key) == nullptr)) {
      options.baseline.Set(entry.key, entry.Text(entry.key));
    } else if (entry.key == option::kPrompts.name) {
      options.baseline.Set(entry.key, RecordFileStem(entry.Text(entry.key)));
    } else if (const Key& key = keys.Find(entry); key.scope == Key::kCell) {
      options.baseline.Set(entry.key, keys.Read(key, entry));
      options.defaults.Set(entry.key, key.setting.fallback);
    } else {
      Refuse("{}: {} is the same for all cells, so it cannot pick a baseline", entry.place,
             entry.key);
    }
  }
}

Value ReadOneValue(const Setting& setting, const Yaml& node) {
  if (node.kind == Yaml::kList) {
    const bool is_pattern = setting.name == option::kAnswer.name;
    Refuse("{}: {} takes one value, and cannot be swept; {}", node.place, setting.name,
           is_pattern ? "put a pattern that starts with [ in single quotes"
                      : "to try another, use `analyze` with --out");
  }
  return ReadValue(setting, node);
}

std::string ReadText(const Setting& setting, const Yaml& document) {
  const Yaml* node = FindGiven(setting, document);
  return node != nullptr ? std::get<std::string>(ReadOneValue(setting, *node)) : "";
}

size_t ReadLead(const Yaml& document) {
  const Yaml* node = FindGiven(option::kUntilLead, document);
  return node != nullptr ? std::get<int64_t>(ReadOneValue(option::kUntilLead, *node)) : 0;
}

// Keeps the order of the names, and drops any that is repeated.
Strings ReadNames(const Option<Strings>& option, const Yaml& document) {
  Strings names;
  std::set<std::string> seen;
  for (const std::string& name : ReadOption(option, document)) {
    if (seen.insert(name).second) names.push_back(name);
  }
  return names;
}

Settings ReadAnswerKeys(const Yaml& document) {
  Settings given;
  for (const Setting& setting : AnswerKeys()) {
    const Yaml* node = FindGiven(setting, document);
    if (node != nullptr) given.Set(setting.name, ReadOneValue(setting, *node));
  }
  if (const Yaml* node = FindGiven(option::kAnswer, document)) {
    const Pattern checked(given.Get(option::kAnswer), node->place + ": answer");
  }
  return given;
}

std::vector<size_t> ReadValuesOfK(const Yaml& document) {
  const Yaml* node = FindGiven(option::kAt, document);
  if (node == nullptr) return {};
  const Setting one{std::string(option::kAt.name), int64_t{1}, "", {1, 1e9}};
  std::set<size_t> ks;
  for (const std::string& text : ReadOption(option::kAt, document)) {
    if (text.find(',') != std::string::npos) {
      Refuse("{}: a list goes in brackets; write at: [{}]", node->place, text);
    }
    ks.insert(std::get<int64_t>(At(node->place, [&] { return ParseValue(one, text); })));
  }
  if (ks.size() > kMostValuesOfK) {
    Refuse("{}: `at` has {} values, above the limit of {}", node->place, ks.size(), kMostValuesOfK);
  }
  return {ks.begin(), ks.end()};
}

TaskOptions ReadTaskOptions(const Yaml& document, const Keys& keys) {
  TaskOptions task{.answer_keys = ReadAnswerKeys(document),
                   .correct_by = ReadText(option::kCorrectBy, document),
                   .at = ReadValuesOfK(document),
                   .select = ReadNames(option::kSelect, document),
                   .select_by = ReadText(option::kSelectBy, document),
                   .vote_weight = ReadText(option::kVoteWeight, document),
                   .until_lead = ReadLead(document),
                   .by = ReadNames(option::kBy, document),
                   .judge = ReadText(option::kJudge, document),
                   .show = ReadNames(option::kShow, document)};
  const auto user_wrote = [&](const auto& setting) {
    return document.Find(setting.first)->place != kPlaceOfEarlierDefaults;
  };
  task.asks_for_answers = std::ranges::any_of(task.answer_keys.values(), user_wrote) ||
                          !task.select.empty() || (!task.at.empty() && task.correct_by.empty());
  for (const std::string& name : task.select) {
    At(document.Find(option::kSelect.name)->place,
       [&] { static_cast<void>(keys.registry().FindSelector(name)); });
  }
  return task;
}

}  // namespace

AnalysisOptions ReadAnalysisOptions(const Yaml& document, const Keys& keys) {
  AnalysisOptions options;
  options.words = ReadOption(option::kNgramUnit, document) == "word";
  ReadEvents(document.Find("events"), options);
  ReadBaseline(document.Find("baseline"), keys, options);
  options.task = ReadTaskOptions(document, keys);
  options.question = ReadText(option::kQuestion, document);
  return options;
}

Settings ResolveAnswerType(Settings given, std::span<const PromptInfo> prompts) {
  if (given.Get(option::kAnswerType) != option::kAnswerType.fallback) return given;
  AnswerTypeChooser chooser;
  for (const PromptInfo& prompt : prompts) {
    for (const std::string& reference : prompt.references) chooser.Add(reference);
  }
  return given.Set(option::kAnswerType, NameOf(chooser.type()));
}

Strings AnalysisKeys() {
  Strings names{"events", "baseline", "ngram_unit"};
  for (const Setting& setting : TaskKeys()) names.push_back(setting.name);
  return names;
}

}  // namespace decodelab
