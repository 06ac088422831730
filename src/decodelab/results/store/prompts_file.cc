#include "decodelab/results/store/prompts_file.h"

#include <algorithm>

#include "decodelab/base/strings.h"
#include "decodelab/results/store/prompt_json.h"
#include "decodelab/results/store/sample_json.h"

namespace decodelab {
namespace {

// A field of the user's that has one of the file's own names is written with this before it.
constexpr std::string_view kRenamed = "record_";

bool IsOwnKey(std::string_view key, const Design& design, bool scored) {
  return key == "prompt_id" || key == "prompt" || key == "tokens" ||
         (scored && key == "token_model_logprobs") || std::ranges::count(design.columns, key) > 0;
}

// The user's fields in a line of the file, under the names that the user gave them.
std::string OtherFields(const Json& line, const Design& design, bool scored) {
  Json fields = Json::object();
  for (const auto& [key, value] : line.items()) {
    if (IsOwnKey(key, design, scored)) continue;
    const std::string name = key.starts_with(kRenamed) ? key.substr(kRenamed.size()) : key;
    fields[IsOwnKey(name, design, scored) ? name : key] = value;
  }
  return DumpJson(fields);
}

Json PromptRecord(const SetIndex& index, const StoreReader& store, const SetId& id) {
  const InputPrompt& each = index.PromptOf(id);
  Json record{{"prompt_id", each.prompt.id}, {"prompt", each.prompt.text}, {"tokens", each.tokens}};
  const bool scored = index.inputs[id.input].scored;
  const Json other = Json::parse(each.prompt.other_fields);
  for (const auto& [key, value] : other.items()) {
    record[IsOwnKey(key, index.design, scored) ? std::string(kRenamed) + key : key] = value;
  }
  if (scored && store.Has(index.Key(id))) {
    record["token_model_logprobs"] = store.Read(index.Key(id)).samples.at(0).token_model_logprobs;
  }
  return record;
}

bool HasAll(const Cell& cell, const Settings& settings) {
  return std::ranges::all_of(settings.values(), [&](const auto& setting) {
    const Value* value = cell.columns.Find(setting.first);
    return value != nullptr && *value == setting.second;
  });
}

// Whether the inputs differ in a template, or in how a chat is made.
bool FormatsDiffer(const SetIndex& index) {
  const auto format_of = [](const Input& input) {
    Settings format = input.settings;
    for (const std::string_view name :
         {option::kModel.name, option::kTokenizer.name, option::kPrecision.name,
          option::kPrompts.name, option::kTruncate.name, option::kMaxNewTokens.name}) {
      format.Erase(name);
    }
    return format;
  };
  const Settings first = format_of(index.inputs[0]);
  return std::ranges::any_of(index.inputs,
                             [&](const Input& input) { return format_of(input) != first; });
}

// A later input's record is left out where it would say the same as the first input's. Where
// formats differ, nearly all records do, so then each is written and names its settings.
void ForEachLineOfPrompts(const SetIndex& index, const StoreReader& store,
                          const std::function<void(const std::string&)>& visit) {
  const auto same_as_first = [&](size_t input, size_t p) {
    return p < index.inputs[0].prompts.size() && p < index.inputs[input].prompts.size() &&
           PromptRecord(index, store, {input, p}) == PromptRecord(index, store, {0, p});
  };
  std::vector<bool> same_in_all(index.inputs[0].prompts.size(), true);  // By prompt.
  for (size_t input = 1; input < index.inputs.size(); ++input) {
    for (size_t p = 0; p < same_in_all.size(); ++p) {
      same_in_all[p] = same_in_all[p] && same_as_first(input, p);
    }
  }

  const bool formats_differ = FormatsDiffer(index);
  for (size_t i = 0; i < index.inputs.size(); ++i) {
    const Input& input = index.inputs[i];
    const bool truncated = input.settings.Has(option::kMaxNewTokens.name);
    for (size_t p = 0; p < input.prompts.size(); ++p) {
      // A truncated cell also has the settings of the untruncated input, so it would read that
      // input's record unless it had one that names its max_new_tokens.
      const bool same_for_all = p < same_in_all.size() && same_in_all[p];
      const bool needs_own = formats_differ || (truncated && !same_for_all);
      if (i > 0 && !needs_own && same_as_first(i, p)) continue;
      Json record = PromptRecord(index, store, {i, p});
      if (i > 0 || needs_own || input.settings.Has(option::kPrompts.name)) {
        record.update(SettingsToJson(input.settings));
      }
      visit(DumpJson(record) + '\n');
    }
  }
}

}  // namespace

std::string WritePromptsFile(const fs::path& path, const SetIndex& index,
                             const StoreReader& store) {
  AtomicFile file(path);
  Hasher hasher;
  ForEachLineOfPrompts(index, store, [&](const std::string& line) {
    file.Write(line);
    hasher.Bytes(line);
  });
  file.Commit();
  return hasher.Hex();
}

std::string HashPromptLines(const SetIndex& index, const StoreReader& store) {
  Hasher hasher;
  ForEachLineOfPrompts(index, store, [&](const std::string& line) { hasher.Bytes(line); });
  return hasher.Hex();
}

PromptsFile::PromptsFile(const fs::path& path, const Design& design) : path_(path.string()) {
  ForEachLine(path, [&](std::string_view line, size_t number) {
    if (Trim(line).empty()) return;
    const std::string place = fmt::format("{}:{} is damaged", path_, number);
    const Json json = ParseJson(line, place);
    ReadingJson(place, [&] {
      Record record{{}, json.at("prompt"), json.at("tokens"), ReferencesFromJson(json), {}};
      for (const std::string& name : design.columns) {
        if (json.contains(name)) record.settings.Set(name, ValueFromJson(json.at(name)));
      }
      const auto scores = json.find("token_model_logprobs");
      const bool scored = scores != json.end() && scores->is_array() &&
                          std::ranges::all_of(*scores, [](const Json& x) { return x.is_number(); });
      if (scored) record.logprobs = scores->get<std::vector<double>>();
      record.other_fields = OtherFields(json, design, scored);
      const std::string id = json.at("prompt_id");
      if (!records_.contains(id)) last_id_ = id;
      records_[id].push_back(std::move(record));
    });
  });
}

std::vector<PromptInfo> PromptsFile::prompts() const {
  std::vector<PromptInfo> prompts;
  for (const auto& [id, records] : records_) {
    for (const Record& record : records) {
      prompts.push_back({id, record.text, record.references, record.other_fields});
    }
  }
  return prompts;
}

const PromptsFile::Record& PromptsFile::Find(const std::string& id, const Cell& cell) const {
  const auto found = records_.find(id);
  if (found == records_.end()) {
    Refuse("{} is damaged: it has no prompt '{}', which the samples name", path_, id);
  }
  const std::vector<Record>& records = found->second;
  if (cell.input == 0) return records[0];
  // Of the records that fit the cell, the last of those that name the most settings.
  const Record* best = nullptr;
  for (const Record& record : records) {
    if (!HasAll(cell, record.settings)) continue;
    if (best == nullptr || record.settings.values().size() >= best->settings.values().size()) {
      best = &record;
    }
  }
  return best != nullptr ? *best : records[0];
}

}  // namespace decodelab
