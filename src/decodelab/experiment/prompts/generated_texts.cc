#include "decodelab/experiment/prompts/generated_texts.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "decodelab/api/options.h"
#include "decodelab/api/pattern.h"
#include "decodelab/base/files.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/log.h"
#include "decodelab/base/values.h"
#include "decodelab/experiment/prompts/intervals.h"
#include "decodelab/experiment/prompts/number_columns.h"
#include "decodelab/experiment/prompts/records.h"

namespace decodelab {
namespace {

constexpr const char* kDefaultCell = "texts";

// The one column that holds every record's text, if text_field does not name it.
std::string ChooseTextColumn(const Record& record) {
  if (record.Has("text")) {
    if (record.Has("output") || record.Has("completion")) {
      Refuse("{}: both text and {} could hold the generated text; choose one with text_field",
             record.place, record.Has("output") ? "output" : "completion");
    }
    return "text";
  }
  if (record.Has("output") && record.Has("completion")) {
    Refuse("{}: both output and completion could hold the text; choose one with text_field",
           record.place);
  }
  if (record.Has("output")) return "output";
  if (record.Has("completion")) return "completion";
  return "text";
}

// One field gives its value. Several give a label like those of `run`: "beam temperature=0.5".
std::string CellLabel(const Record& record, const Strings& cell_fields) {
  if (cell_fields.empty()) return record.Text("cell") ? record.Label("cell") : kDefaultCell;
  Strings parts;
  for (const std::string& field : cell_fields) {
    const std::string value = record.Label(field);
    if (value.empty()) continue;
    const bool alone = cell_fields.size() == 1 || field == option::kStrategy.name;
    parts.push_back(alone ? value : fmt::format("{}={}", field, value));
  }
  return parts.empty() ? kDefaultCell : fmt::format("{}", fmt::join(parts, " "));
}

// `name` is in lower case.
bool IsNamedLikeSetting(std::string_view name) {
  static const std::set<std::string_view> kSettingNames{
      "model",
      "method",
      "decoder",
      "sampler",
      "num_beams",
      "do_sample",
      option::kStrategy.name,
      option::kBeamWidth.name,
      option::kTemperature.name,
      option::kTopK.name,
      option::kTopP.name,
      option::kMinP.name,
      option::kTypicalP.name,
      option::kEpsilonCutoff.name,
      option::kEtaCutoff.name,
      option::kRepetitionPenalty.name,
      option::kMaxNewTokens.name,
  };
  return kSettingNames.contains(name);
}

// Notices columns that are named like settings and differ within a cell. Texts that differ in them
// are pooled, which is seldom what the user wants.
class PooledSettings {
 public:
  void Add(const Record& record, uint32_t cell) {
    for (const auto& item : record.fields.items()) {
      const std::string name = Lowercase(Trim(item.key()));
      if (!IsNamedLikeSetting(name)) continue;
      const Json& first = first_values_.try_emplace({cell, name}, item.value()).first->second;
      if (first != item.value()) varying_.insert(name);
    }
  }

  void WarnIfAny(const fs::path& path, Strings cell_fields) const {
    if (varying_.empty()) return;
    cell_fields.insert(cell_fields.end(), varying_.begin(), varying_.end());
    Warn(fmt::format(
        "{}: texts that differ in {} are pooled in one cell; to compare them, add cell_field={}",
        path.string(), fmt::join(varying_, " and "), fmt::join(cell_fields, ",")));
  }

 private:
  std::map<std::pair<uint32_t, std::string>, Json> first_values_;  // By cell and name.
  std::set<std::string> varying_;
};

void WarnOfTwinCells(const fs::path& path, const Strings& labels) {
  std::map<std::string, std::string> labels_by_word;
  for (const std::string& label : labels) {
    std::string word = Lowercase(Trim(label));
    if (word.ends_with('.')) word.pop_back();
    const auto [twin, fresh] = labels_by_word.emplace(word, label);
    if (fresh) continue;
    Warn(fmt::format("{}: '{}' and '{}' are taken as two cells; if they are one, spell them alike",
                     path.string(), twin->second, label));
    return;
  }
}

// Notices an id that stands for different prompts, where the file has a column of them. Two cells
// may word one prompt differently, but the texts of a set are draws for one prompt.
class ReusedIds {
 public:
  void Add(const Record& record, uint32_t cell, const std::string& id) {
    const Json* prompt = record.Find("prompt");
    if (prompt == nullptr || !prompt->is_string()) return;
    const size_t hash = std::hash<std::string>()(prompt->get_ref<const std::string&>());
    std::map<uint32_t, size_t>& by_cell = hashes_[id];
    if (by_cell.try_emplace(cell, hash).first->second != hash) {
      Refuse(
          "{}: the id '{}' had another prompt before in this cell, and their texts would be "
          "pooled. Write id_field=prompt, or name the column that tells them apart with cell_field",
          record.place, id);
    }
    const bool all_agree = by_cell.begin()->second == hash && by_cell.rbegin()->second == hash;
    if (warned_ || all_agree) return;
    Warn(
        fmt::format("{}: the id '{}' had another prompt in another cell, and the two are paired as "
                    "one; if that is wrong, write id_field=prompt",
                    record.place, id));
    warned_ = true;
  }

 private:
  std::unordered_map<std::string, std::map<uint32_t, size_t>> hashes_;  // Of each id's prompts.
  bool warned_ = false;
};

uint32_t RepeatOf(const Record& record) {
  const Setting setting{"repeat", int64_t{0}, "", {0, 1e9}};
  const std::string text = record.Text(setting.name).value_or("0");
  const Value repeat = At(record.place, [&] { return ParseValue(setting, text); });
  return static_cast<uint32_t>(std::get<int64_t>(repeat));
}

// `name` is in lower case. pandas saves its index under no name, and reads that as "Unnamed: 0".
bool IsNamedLikeId(std::string_view name) {
  static const Pattern kId(R"(^(?:(?:.*[_ ])?(?:id|idx|index)|repeat|unnamed: \d+|)$)", "id");
  return kId.FoundIn(name);
}

class TextFileBuilder {
 public:
  explicit TextFileBuilder(const TextRequest& request)
      : request_(request), fields_(request.fields) {
    for (const std::string& field : fields_.cell) unseen_[field] = "cell_field";
    if (!fields_.reference.empty()) unseen_[fields_.reference] = "reference_field";
    if (!fields_.prompt.empty()) unseen_[fields_.prompt] = "prompt_field";
    if (fields_.id.empty()) fields_.id = "prompt_id";
    if (fields_.reference.empty()) fields_.reference = "reference";
    if (fields_.prompt.empty()) fields_.prompt = "prompt";
  }

  TextFile Read(const fs::path& path) {
    const std::string text = fields_.text.empty() ? "text" : Lowercase(Trim(fields_.text));
    ReadRecords(path, {{Lowercase(Trim(fields_.id)), text}}, [&](const Record& record) {
      if (!first_) Start(record);
      Add(record);
      return true;
    });
    if (!first_) Refuse("{} holds no texts", path.string());
    if (!unseen_.empty()) first_->RefuseMissing(unseen_.begin()->first, unseen_.begin()->second);

    const bool by_cell_column = fields_.cell.empty() && first_->Has("cell");
    pooled_.WarnIfAny(path, by_cell_column ? Strings{"cell"} : fields_.cell);
    WarnOfTwinCells(path, file_.cells.list);
    file_.columns = numbers_.Finish();
    if (!request_.truth_field.empty()) {
      if (!saw_truth_field_) first_->RefuseMissing(request_.truth_field, "correct_by");
      file_.columns[request_.truth_field] = std::move(truths_);
    }
    for (const auto& [prompt, text] : intervals_.Finish()) {
      file_.prompts[prompt].references = {text};
    }
    std::ranges::stable_sort(file_.texts, {}, &Text::set);
    return std::move(file_);
  }

 private:
  void Start(const Record& record) {
    first_ = record;
    if (fields_.text.empty()) fields_.text = ChooseTextColumn(record);
    std::set<std::string> parts{"cell"};
    for (const std::string& field :
         {fields_.id, fields_.text, fields_.reference, fields_.prompt, request_.truth_field}) {
      parts.insert(Lowercase(Trim(field)));
    }
    for (const std::string& field : fields_.cell) parts.insert(Lowercase(Trim(field)));
    Strings candidates = record.Keys();
    std::erase_if(candidates, [&](const std::string& key) {
      const std::string name = Lowercase(Trim(key));
      return parts.contains(name) || IsNamedLikeId(name) || IsNamedLikeSetting(name) ||
             request_.settings.contains(name);
    });
    numbers_ = NumberColumns(candidates);
  }

  void Add(const Record& record) {
    std::erase_if(unseen_, [&](const auto& entry) { return record.Has(entry.first); });
    if (!request_.fields.text.empty() && !record.Has(fields_.text)) {
      record.RefuseMissing(fields_.text, "text_field");
    }
    if (!request_.fields.id.empty() && !record.Has(fields_.id)) {
      record.RefuseMissing(fields_.id, "id_field");
    }
    std::optional<std::string> text = record.Text(fields_.text);
    const std::string id = record.Label(fields_.id);
    if (!text || id.empty()) {
      Refuse(
          "{}: no {}; each record needs prompt_id and text, or the columns that id_field and "
          "text_field name, and may have cell, repeat and reference",
          record.place, text ? fields_.id : fields_.text);
    }
    const uint32_t cell = file_.cells.Number(CellLabel(record, fields_.cell));
    pooled_.Add(record, cell);
    reused_.Add(record, cell, id);
    numbers_.Add(record);
    NoteHowItWasDrawn(record);
    if (record.fields.value("finish", Json()) == "failed") ++file_.failed;
    file_.texts.push_back({cell, AddPrompt(record, id), RepeatOf(record),
                           file_.prompt_texts.Number(PromptText(record)), file_.texts.size(),
                           std::move(*text), ReadIsCut(record)});
    intervals_.Add(record, fields_.reference, file_.texts.back().prompt);
    if (!request_.truth_field.empty()) AddTruth(record);
  }

  // These are the names that OpenAI's and Anthropic's interfaces, vLLM and we have for it.
  bool ReadIsCut(const Record& record) {
    bool is_cut = false;
    for (const char* field : {"finish", "finish_reason", "stop_reason"}) {
      const auto reason = record.fields.find(field);
      if (reason == record.fields.end() || !reason->is_string()) continue;
      file_.knows_cuts = true;
      is_cut = is_cut || *reason == "length" || *reason == "max_tokens";
    }
    return is_cut;
  }

  void AddTruth(const Record& record) {
    static const std::map<std::string, double> kTruths{
        {"true", 1}, {"1", 1}, {"1.0", 1}, {"false", 0}, {"0", 0}, {"0.0", 0}, {"", NAN}};
    const std::string& field = request_.truth_field;
    saw_truth_field_ = saw_truth_field_ || record.Has(field);
    const std::string text = record.Text(field).value_or("");
    const auto truth = kTruths.find(Lowercase(Trim(text)));
    if (truth == kTruths.end()) {
      Refuse("{}: {} is '{}', but correct_by needs true or false, or 1 or 0", record.place, field,
             Shortened(text));
    }
    truths_.push_back(truth->second);
  }

  void NoteHowItWasDrawn(const Record& record) {
    const Json* strategy = record.Find(option::kStrategy.name);
    if (strategy != nullptr && strategy->is_string()) file_.strategies.insert(*strategy);
    if (record.fields.contains("sampler_logprob")) file_.from_run = true;
    for (const char* field : {"gumbel", "log_weight"}) {
      // A table has the column in every row, and an empty cell where it does not apply.
      const Json value = record.fields.value(field, Json());
      if (!value.is_null() && value != Json("")) file_.weight_field = field;
    }
  }

  // Returns the prompt's number.
  uint32_t AddPrompt(const Record& record, const std::string& id) {
    const uint32_t number = file_.prompt_ids.Number(id);
    if (number == file_.prompts.size()) file_.prompts.push_back({.fields = FieldsToKeep(record)});
    const Strings references = record.References(fields_.reference);
    Strings& known = file_.prompts[number].references;
    if (known.empty()) known = references;
    if (!references.empty() && references != known) {
      Refuse(
          "{}: the prompt '{}' had other references before; give every record of a prompt the same "
          "list",
          record.place, id);
    }
    return number;
  }

  [[nodiscard]] std::string FieldsToKeep(const Record& record) const {
    if (!request_.keeps_records && !file_.prompts.empty()) return "{}";
    Json fields = record.fields;
    fields.erase(record.KeyOf(fields_.text));
    return DumpJson(fields);
  }

  [[nodiscard]] std::string PromptText(const Record& record) const {
    if (!request_.needs_prompts) {
      const Json* prompt = record.Find(fields_.prompt);
      if (prompt == nullptr || !prompt->is_string()) return "";
      const auto& text = prompt->get_ref<const std::string&>();
      return request_.keeps_records || request_.shapes_replies(text) ? text : "";
    }
    std::optional<std::string> prompt = record.Text(fields_.prompt);
    if (!prompt) {
      Refuse(
          "{}: no {}; the judge scores each text after its prompt, so each record needs that "
          "column, or the one that prompt_field names",
          record.place, fields_.prompt);
    }
    return std::move(*prompt);
  }

  const TextRequest& request_;
  FieldNames fields_;  // With their defaults.
  // The fields that some record must have, each with the key that names it.
  std::map<std::string, std::string> unseen_;
  std::optional<Record> first_;
  PooledSettings pooled_;
  ReusedIds reused_;
  NumberColumns numbers_{Strings()};
  IntervalReferences intervals_;
  std::vector<double> truths_;
  bool saw_truth_field_ = false;
  TextFile file_;
};

}  // namespace

TextFile ReadTexts(const fs::path& path, const TextRequest& request) {
  return TextFileBuilder(request).Read(path);
}

}  // namespace decodelab
