#include "decodelab/prompts/generated_texts.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "decodelab/api/options.h"
#include "decodelab/base/files.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/values.h"
#include "decodelab/prompts/records.h"
#include "decodelab/system/log.h"

namespace decodelab {
namespace {

constexpr const char* kDefaultCell = "texts";

// The one column that holds every record's text, if text_field does not name it.
std::string ChooseTextColumn(const Record& record) {
  if (record.Has("text")) {
    if (record.Has("output") || record.Has("completion")) {
      Warn(
          fmt::format("{}: `text` is analysed; if the generated text is in another field, name it "
                      "with text_field",
                      record.place));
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

// Notices columns that are named like settings and differ within a cell. Texts that differ in them
// are pooled, which is seldom what the user wants.
class PooledSettings {
 public:
  void Add(const Record& record, uint32_t cell) {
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
    for (const auto& item : record.fields.items()) {
      const std::string name = Lowercase(Trim(item.key()));
      if (!kSettingNames.contains(name)) continue;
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

// Notices an id that stands for different prompts, where the file has a column of them.
class ReusedIds {
 public:
  void Add(const Record& record, const std::string& id) {
    const Json* prompt = record.Find("prompt");
    if (warned_ || prompt == nullptr || !prompt->is_string()) return;
    const size_t hash = std::hash<std::string>()(prompt->get_ref<const std::string&>());
    if (hashes_.try_emplace(id, hash).first->second == hash) return;
    Warn(fmt::format(
        "{}: the id '{}' had another prompt before. Texts with one id are pooled and paired as one "
        "prompt; if that is wrong, write id_field=prompt",
        record.place, id));
    warned_ = true;
  }

 private:
  std::unordered_map<std::string, size_t> hashes_;  // Of each id's prompt.
  bool warned_ = false;
};

uint32_t RepeatOf(const Record& record) {
  const Setting setting{"repeat", int64_t{0}, "", {0, 1e9}};
  const std::string text = record.Text(setting.name).value_or("0");
  const Value repeat = At(record.place, [&] { return ParseValue(setting, text); });
  return static_cast<uint32_t>(std::get<int64_t>(repeat));
}

}  // namespace

TextFile ReadTexts(const fs::path& path, const FieldNames& fields) {
  const std::string id_field = fields.id.empty() ? "prompt_id" : fields.id;
  const std::string reference_field = fields.reference.empty() ? "reference" : fields.reference;
  std::string text_field = fields.text;
  const RecordOptions options{
      {Lowercase(Trim(id_field)), text_field.empty() ? "text" : Lowercase(Trim(text_field))}};

  // The fields that some record must have, each with the key that names it.
  std::map<std::string, std::string> unseen;
  for (const std::string& field : fields.cell) unseen[field] = "cell_field";
  if (!fields.reference.empty()) unseen[fields.reference] = "reference_field";

  TextFile file;
  std::optional<Record> first;
  PooledSettings pooled;
  ReusedIds reused;
  ReadRecords(path, options, [&](const Record& record) {
    if (!first) first = record;
    std::erase_if(unseen, [&](const auto& entry) { return record.Has(entry.first); });
    if (text_field.empty()) text_field = ChooseTextColumn(record);
    if (!fields.text.empty() && !record.Has(text_field)) {
      record.RefuseMissing(text_field, "text_field");
    }
    if (!fields.id.empty() && !record.Has(id_field)) record.RefuseMissing(id_field, "id_field");

    std::optional<std::string> text = record.Text(text_field);
    const std::string id = record.Label(id_field);
    if (!text || id.empty()) {
      Refuse(
          "{}: no {}; each record needs prompt_id and text, or the columns that id_field and "
          "text_field name, and may have cell, repeat and reference",
          record.place, text ? id_field : text_field);
    }
    const uint32_t cell = file.cells.Number(CellLabel(record, fields.cell));
    pooled.Add(record, cell);
    reused.Add(record, id);
    file.texts.push_back({cell, file.prompts.Number(id), RepeatOf(record), std::move(*text)});
    const Strings references = record.References(reference_field);
    if (!references.empty() &&
        file.references.try_emplace(id, references).first->second != references) {
      Refuse(
          "{}: the prompt '{}' had other references before; give every record of a prompt the same "
          "list",
          record.place, id);
    }
    return true;
  });
  if (!first) Refuse("{} holds no texts", path.string());
  if (!unseen.empty()) first->RefuseMissing(unseen.begin()->first, unseen.begin()->second);

  const bool by_cell_column = fields.cell.empty() && first->Has("cell");
  pooled.WarnIfAny(path, by_cell_column ? Strings{"cell"} : fields.cell);
  WarnOfTwinCells(path, file.cells.list);
  std::ranges::stable_sort(file.texts, {}, &Text::set);
  return file;
}

}  // namespace decodelab
