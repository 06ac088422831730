#include "decodelab/experiment/prompts/generated_texts.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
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
#include "decodelab/experiment/prompts/records.h"
#include "decodelab/experiment/prompts/text_columns.h"

namespace decodelab {
namespace {

constexpr const char* kDefaultCell = "texts";
// What we, OpenAI, vLLM and Anthropic call the reason that a text ended.
constexpr std::array kFinishFields{"finish", "finish_reason", "stop_reason"};

// The one column that holds every record's text, if text_field does not name it.
std::string ChooseTextColumn(const Record& record) {
  Strings found{"text", "output", "completion"};
  std::erase_if(found, [&](const std::string& name) { return !record.Has(name); });
  if (found.size() > 1) {
    Refuse("{}: both {} and {} could hold the generated text; choose one with text_field",
           record.place, found[0], found[1]);
  }
  return found.empty() ? "text" : found[0];
}

// The fields that may say why a text ended: at the top of its record, or on the way to the text,
// as output.choices.0.stop_reason is for output.choices.0.message.content.
Strings FinishFieldsFor(const std::string& text_field) {
  Strings fields;
  std::string path;
  for (const std::string& part : Split(text_field, '.')) {
    for (const char* name : kFinishFields) fields.push_back(path + name);
    path += part + '.';
  }
  return fields;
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

// Notices an id that stands for different prompts, if the file has a column `prompt`. Two cells may
// word a prompt differently, but all the texts of one set must answer the same one.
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

// The list of texts in a field's value, or null if it holds none. lm-evaluation-harness puts the
// replies to a request in a list of their own, inside the list of requests.
const Json* ListOfTexts(const Json* value) {
  if (value == nullptr || !value->is_array() || value->empty()) return nullptr;
  return value->size() == 1 && value->front().is_array() ? ListOfTexts(&value->front()) : value;
}

bool IsSummaryLabel(std::string_view id) {
  static const Pattern kLabel(R"((?i)^(?:(?:grand |sub)?totals?|sum|mean|average):?\z)", "id");
  return kLabel.FoundIn(id);
}

// pandas writes a list into a table as Python prints it.
bool LooksLikePrintedList(std::string_view text) {
  return (text.starts_with("['") || text.starts_with("[\"")) && text.ends_with(']');
}

class TextFileBuilder {
 public:
  explicit TextFileBuilder(const TextRequest& request)
      : request_(request), fields_(request.fields) {
    for (const std::string& field : fields_.cell) unseen_[field] = "cell_field";
    if (!fields_.reference.empty()) unseen_[fields_.reference] = "reference_field";
    if (!fields_.prompt.empty()) unseen_[fields_.prompt] = "prompt_field";
    if (!request.truth_field.empty()) unseen_[request.truth_field] = "correct_by";
    if (fields_.id.empty()) fields_.id = "prompt_id";
    if (fields_.reference.empty()) fields_.reference = "reference";
    if (fields_.prompt.empty()) fields_.prompt = "prompt";
  }

  TextFile Read(const fs::path& path) {
    const RecordOptions options{{fields_.id, fields_.text.empty() ? "text" : fields_.text},
                                fields_.file};
    ReadRecords(path, options, [&](const Record& record) {
      if (!first_) Start(record);
      Add(record);
      return true;
    });
    if (!first_) Refuse("{} holds no texts", path.string());
    if (!unseen_.empty()) first_->RefuseMissing(unseen_.begin()->first, unseen_.begin()->second);
    ReportOddTexts(path);

    std::ranges::stable_sort(file_.texts, {}, &Text::set);
    const bool by_cell_column = fields_.cell.empty() && first_->Has("cell");
    columns_.RefuseIfPooled(file_.texts, path, by_cell_column ? Strings{"cell"} : fields_.cell);
    WarnOfTwinCells(path, file_.cells.list);
    file_.columns = columns_.Metrics();
    if (!request_.truth_field.empty()) file_.columns[request_.truth_field] = std::move(truths_);
    for (const auto& [prompt, text] : intervals_.Finish()) {
      file_.prompts[prompt].references = {text};
    }
    return std::move(file_);
  }

 private:
  void Start(const Record& record) {
    first_ = record;
    if (fields_.text.empty()) fields_.text = ChooseTextColumn(record);
    finish_fields_ = FinishFieldsFor(fields_.text);
    std::set<std::string> parts(kFinishFields.begin(), kFinishFields.end());
    parts.insert("cell");
    for (const std::string& field :
         {fields_.id, fields_.text, fields_.reference, fields_.prompt, request_.truth_field}) {
      parts.insert(Lowercase(Trim(field)));
    }
    for (const std::string& field : fields_.cell) parts.insert(Lowercase(Trim(field)));
    columns_ = TextColumns(std::move(parts), request_.settings);
  }

  void Add(const Record& record) {
    std::erase_if(unseen_, [&](const auto& entry) { return record.Has(entry.first); });
    std::vector<std::optional<std::string>> texts = TextsOf(record);
    const std::string id = record.Label(fields_.id);
    if (id.empty()) RefuseWithout(record, fields_.id, request_.fields.id, "id_field");
    if (record.syntax == Record::kTable && texts[0].value_or("").empty() && IsSummaryLabel(id)) {
      Refuse("{}: '{}' is a row of totals, and has no text; remove it", record.place, id);
    }
    const uint32_t cell = file_.cells.Number(CellLabel(record, fields_.cell));
    const uint32_t prompt = AddPrompt(record, id);
    const uint32_t repeat = RepeatOf(record);
    const uint32_t prompt_text = file_.prompt_texts.Number(PromptText(record));
    reused_.Add(record, cell, id);
    intervals_.Add(record, fields_.reference, prompt);
    NoteHowItWasDrawn(record);

    const bool is_list = ListOfTexts(record.Find(fields_.text)) != nullptr;
    for (size_t i = 0; i < texts.size(); ++i) {
      const TextFields own{record, i, is_list ? texts.size() : 0};
      if (!texts[i]) missing_places_.push_back(record.place);
      if (record.fields.value("finish", Json()) == "failed") ++file_.failed;
      columns_.Add(own);
      if (!request_.truth_field.empty()) AddTruth(own);
      file_.texts.push_back({cell, prompt, repeat, prompt_text, file_.texts.size(),
                             std::move(texts[i]).value_or(""), ReadIsCut(own)});
    }
  }

  // The record's one text, or the items of its list. A request that failed gives no value.
  [[nodiscard]] std::vector<std::optional<std::string>> TextsOf(const Record& record) const {
    const std::string& field = fields_.text;
    const Json* value = record.Find(field);
    if (const Json* list = ListOfTexts(value)) {
      std::vector<std::optional<std::string>> texts;
      for (const Json& item : *list) {
        if (item.is_structured()) {
          Refuse("{0}: {1} must hold texts, not {2:.40}; a path such as {1}.0 names a part of it",
                 record.place, field, DumpJson(item));
        }
        std::optional<std::string>& text = texts.emplace_back();
        if (!item.is_null()) text = item.is_string() ? item.get<std::string>() : DumpJson(item);
      }
      return texts;
    }
    if (value != nullptr && !value->is_null() && !value->is_array()) return {record.Text(field)};
    // A failed request leaves null, an empty list or an error somewhere on the way to its text. In
    // a table, though, only a row that is too short has a null.
    const Json* error = record.Find("error");
    const bool has_failed = value != nullptr || record.Has(Split(field, '.')[0]) ||
                            (error != nullptr && !error->is_null());
    if (!has_failed || record.syntax == Record::kTable) {
      RefuseWithout(record, field, request_.fields.text, "text_field");
    }
    return {std::nullopt};
  }

  // `given` is the value of the key that can name the field.
  [[noreturn]] static void RefuseWithout(const Record& record, const std::string& field,
                                         const std::string& given, std::string_view key) {
    if (!given.empty() && !record.Has(field)) record.RefuseMissing(field, key);
    Refuse(
        "{}: no {}; each record needs prompt_id and text, or the columns that id_field and "
        "text_field name, and may have cell, repeat and reference{}",
        record.place, field, record.syntax == Record::kTable ? kNoHeaderHint : "");
  }

  void ReportOddTexts(const fs::path& path) const {
    if (missing_places_.size() == file_.texts.size()) {
      RefuseWithout(*first_, fields_.text, request_.fields.text, "text_field");
    }
    if (!missing_places_.empty()) {
      Warn(fmt::format(
          "{}: this text is missing, as after a failed request. That is so for {} of {}, and each "
          "counts as an empty text, which is a wrong draw",
          missing_places_[0], missing_places_.size(), Count(file_.texts.size(), "text")));
    }
    if (first_->syntax == Record::kTable &&
        std::ranges::all_of(file_.texts, LooksLikePrintedList, &Text::text)) {
      Warn(
          fmt::format("{}: each {} looks like a list, but is taken as one text. If its items are "
                      "the samples, {}",
                      path.string(), fields_.text, kSaveAsJsonLines));
    }
  }

  bool ReadIsCut(const TextFields& text) {
    bool is_cut = false;
    for (const std::string& field : finish_fields_) {
      const Json* value = text.record.Find(field);
      if (value == nullptr) continue;
      const Json& reason = text.Own(*value);
      if (!reason.is_string()) continue;
      file_.knows_cuts = true;
      is_cut = is_cut || reason == "length" || reason == "max_tokens";
    }
    return is_cut;
  }

  void AddTruth(const TextFields& text) {
    static const std::map<std::string, double> kTruths{
        {"true", 1}, {"1", 1},   {"1.0", 1}, {"1,0", 1}, {"false", 0},
        {"0", 0},    {"0.0", 0}, {"0,0", 0}, {"", NAN},  {"null", NAN}};
    const Json* field = text.record.Find(request_.truth_field);
    const Json value = field != nullptr ? text.Own(*field) : Json();
    const std::string word = value.is_string() ? value.get<std::string>() : DumpJson(value);
    const auto truth = kTruths.find(Lowercase(Trim(word)));
    if (truth == kTruths.end()) {
      Refuse("{}: {} is '{}', but correct_by needs true or false, or 1 or 0", text.record.place,
             request_.truth_field, Shortened(word));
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
  FieldNames fields_;  // Those of the request, with the defaults filled in.
  // The fields that some record must have, each with the key that names it.
  std::map<std::string, std::string> unseen_;
  Strings finish_fields_;
  std::optional<Record> first_;
  ReusedIds reused_;
  TextColumns columns_{{}, {}};
  IntervalReferences intervals_;
  std::vector<double> truths_;
  Strings missing_places_;  // One for each text that is missing.
  TextFile file_;
};

}  // namespace

TextFile ReadTexts(const fs::path& path, const TextRequest& request) {
  return TextFileBuilder(request).Read(path);
}

}  // namespace decodelab
