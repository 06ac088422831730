#include "decodelab/results/store/set_index.h"

#include <algorithm>
#include <array>

#include "decodelab/base/strings.h"
#include "decodelab/results/store/checksum.h"
#include "decodelab/results/store/sample_json.h"
#include "decodelab/results/store/upgrade.h"

namespace decodelab {
namespace {

void ForEachPromptLine(const SetIndex& index,
                       const std::function<void(const std::string&)>& visit) {
  for (size_t i = 0; i < index.inputs.size(); ++i) {
    for (const InputPrompt& each : index.inputs[i].prompts) {
      std::string fields = each.fields.empty() ? "" : ",\"fields\":" + DumpJson(each.fields);
      if (!each.other_tokens.empty()) fields += ",\"other_tokens\":" + DumpJson(each.other_tokens);
      if (!each.choices.empty()) fields += ",\"choices\":" + DumpJson(each.choices);
      visit(fmt::format(R"({{"input":{},"record":{},"tokens":{},"occurrence":{}{}}})", i,
                        each.prompt.ToJsonLine(), DumpJson(each.tokens), each.occurrence, fields));
    }
  }
}

void ReadHead(const Json& head, SetIndex& index) {
  index.name = head.at("name");
  index.reading_warnings = head.at("reading_warnings");
  index.planning_warnings = head.at("planning_warnings");
  index.design = DesignFromJson(head);
  index.models = ModelsFromJson(head.at("models"));
  index.others = ModelsFromJson(head.value("others", Json::array()));
  for (const Json& input : head.at("inputs")) {
    index.inputs.push_back(
        {input.at("model"), SettingsFromJson(input.at("mark")), input.at("scored"), {}});
  }
}

// The inverse of Prompt::ToJsonLine. It does not use the rules for users' files, so that a change
// to those cannot change the keys of stored sets.
Prompt PromptFromJson(Json record) {
  Prompt prompt{.id = record.at("id"), .text = record.value("prompt", "")};
  // A single number under this name is a count, which stays among the other fields.
  if (const auto tokens = record.find("prompt_tokens");
      tokens != record.end() && tokens->is_array()) {
    prompt.tokens = tokens->get<std::vector<Token>>();
    record.erase(tokens);
  }
  prompt.references = ReferencesFromJson(record);
  for (const char* name : {"id", "prompt"}) record.erase(name);
  prompt.other_fields = DumpJson(record);
  return prompt;
}

// Returns whether the line belongs to one of the inputs.
bool ReadPromptLine(const Json& line, SetIndex& index) {
  const size_t input = line.at("input");
  if (input >= index.inputs.size()) return false;
  index.inputs[input].prompts.push_back(
      {PromptFromJson(line.at("record")), line.at("tokens"), line.at("occurrence"),
       line.value("fields", Json::object()), line.value("other_tokens", Json::array()),
       line.value("choices", Json::array())});
  return true;
}

// Whether the cells and inputs refer only to things that the index has.
bool IsConsistent(const SetIndex& index) {
  const auto has_input = [&](const Cell& cell) { return cell.input < index.inputs.size(); };
  const auto has_model_and_prompts = [&](const Input& input) {
    return input.model < index.models.size() && !input.prompts.empty();
  };
  return !index.design.cells.empty() && std::ranges::all_of(index.design.cells, has_input) &&
         std::ranges::all_of(index.inputs, has_model_and_prompts);
}

// Each list is in the order of its enumeration.
constexpr std::array<std::string_view, 8> kGuaranteeNames{
    "deterministic", "independent", "without_replacement", "marginal",
    "none",          "weighted",    "distinct_openings",   "forks"};
constexpr std::array<std::string_view, 3> kAimNames{"step_by_step", "exact", "approximate"};
constexpr std::array<std::string_view, 3> kSubsetsNames{"unknown", "first", "evenly_spaced"};

// Empty if `cell` has none of the names under `key`.
template <class Enum>
std::optional<Enum> EnumFromJson(const Json& cell, const char* key,
                                 std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, cell.value(key, ""));
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

Json CellToJson(const Cell& cell) {
  Json json{{"cell", cell.label},
            {"settings", SettingsToJson(cell.columns)},
            {"idle", cell.idle},
            {"input", cell.input},
            {"repeats", cell.repeats},
            {"estimators", cell.estimators},
            {"vocabulary", cell.vocabulary},
            {"uses_reference", cell.uses_reference},
            {"stops_early", cell.stops_early},
            {"users_code", cell.users_code},
            {"is_chat", cell.is_chat},
            {"stops", cell.stops},
            {"fingerprint", cell.fingerprint}};
  if (cell.uses_choices) json["uses_choices"] = true;
  if (cell.reads_prompt) json["reads_prompt"] = true;
  if (cell.context) json["context"] = *cell.context;
  if (cell.guarantee) json["guarantee"] = kGuaranteeNames.at(static_cast<size_t>(*cell.guarantee));
  if (cell.subsets) json["subsets"] = kSubsetsNames.at(static_cast<size_t>(*cell.subsets));
  if (cell.answer_keys) json["answer_keys"] = SettingsToJson(*cell.answer_keys);
  if (!cell.contexts.empty() || cell.is_mixed) {
    json["others"] = {{"contexts", cell.contexts},
                      {"rows_per_prefix", cell.rows_per_prefix},
                      {"mixed", cell.is_mixed},
                      {"compared", cell.compares},
                      {"draws_as_compared", cell.draws_as_compared}};
  }
  if (cell.target) {
    json["target"] = {{"aim", kAimNames.at(static_cast<size_t>(cell.target->aim))},
                      {"own_distribution", cell.target->own_distribution},
                      {"fields", cell.target->fields}};
  }
  return json;
}

Cell CellFromJson(const Json& json) {
  Cell cell{.label = json.at("cell"),
            .columns = SettingsFromJson(json.at("settings")),
            .idle = json.at("idle"),
            .input = json.at("input"),
            .repeats = json.at("repeats"),
            .estimators = json.at("estimators"),
            .vocabulary = json.at("vocabulary"),
            .uses_reference = json.at("uses_reference"),
            .uses_choices = json.value("uses_choices", false),
            .reads_prompt = json.value("reads_prompt", false),
            .stops_early = json.at("stops_early"),
            .guarantee = EnumFromJson<Guarantee>(json, "guarantee", kGuaranteeNames),
            .subsets = EnumFromJson<Subsets>(json, "subsets", kSubsetsNames),
            .users_code = json.at("users_code"),
            .is_chat = json.at("is_chat"),
            .stops = json.at("stops"),
            .fingerprint = json.at("fingerprint")};
  if (json.contains("context")) cell.context = json.at("context");
  if (json.contains("answer_keys")) cell.answer_keys = SettingsFromJson(json.at("answer_keys"));
  if (json.contains("others")) {
    const Json& others = json.at("others");
    others.at("contexts").get_to(cell.contexts);
    cell.rows_per_prefix = others.at("rows_per_prefix");
    cell.is_mixed = others.at("mixed");
    cell.compares = others.at("compared");
    cell.draws_as_compared = others.at("draws_as_compared");
  }
  if (json.contains("target")) {
    const Json& target = json.at("target");
    cell.target = {EnumFromJson<Aim>(target, "aim", kAimNames).value_or(Aim::kStepByStep),
                   target.at("own_distribution"), target.at("fields")};
  }
  return cell;
}

}  // namespace

Json ModelsToJson(const std::vector<ModelEntry>& models) {
  Json json = Json::array();
  for (const ModelEntry& model : models) {
    json.push_back({{"model", model.name},
                    {"revision", model.revision},
                    {"weights_hash", model.weights_hash},
                    {"tokenizer_hash", model.tokenizer_hash},
                    {"pieces_hash", model.pieces_hash}});
    const auto& [products, cache] = model.precisions;
    if (products != option::kPrecision.fallback) json.back()["precision"] = products;
    if (cache != option::kKvPrecision.fallback) json.back()["kv_precision"] = cache;
    if (!model.other.empty()) json.back()["name"] = model.other;
  }
  return json;
}

std::vector<ModelEntry> ModelsFromJson(const Json& json) {
  std::vector<ModelEntry> models;
  for (const Json& model : json) {
    models.push_back({model.at("model"),
                      model.at("revision"),
                      model.at("weights_hash"),
                      model.at("tokenizer_hash"),
                      model.at("pieces_hash"),
                      {model.value("precision", option::kPrecision.fallback),
                       model.value("kv_precision", option::kKvPrecision.fallback)},
                      model.value("name", "")});
  }
  return models;
}

Json DesignToJson(const Design& design) {
  Json json{{"columns", design.columns}, {"cells", Json::array()}};
  for (const Cell& cell : design.cells) json["cells"].push_back(CellToJson(cell));
  if (design.cells_of_first_folder > 0) {
    json["cells_of_first_folder"] = design.cells_of_first_folder;
  }
  return json;
}

Design DesignFromJson(const Json& json) {
  Design design;
  json.at("columns").get_to(design.columns);
  for (const Json& cell : json.at("cells")) design.cells.push_back(CellFromJson(cell));
  design.cells_of_first_folder =
      std::min(json.value("cells_of_first_folder", size_t{0}), design.cells.size());
  return design;
}

std::vector<PromptInfo> SetIndex::Prompts() const {
  std::vector<PromptInfo> prompts;
  for (const Input& input : inputs) {
    for (const InputPrompt& each : input.prompts) prompts.push_back(each.prompt.Info());
  }
  return prompts;
}

Strings SetIndex::AllWarnings() const {
  Strings all = reading_warnings;
  all.insert(all.end(), planning_warnings.begin(), planning_warnings.end());
  return all;
}

Hash128 SetIndex::Key(const SetId& id) const {
  const InputPrompt& prompt = PromptOf(id);
  Hasher hasher;
  hasher.Field(prompt.tokens);
  if (!id.cell) {
    const ModelEntry& model = models[inputs[id.input].model];
    hasher.Field(model.weights_hash).Field("prompt");
    if (model.precisions != Precisions()) hasher.Field(model.precisions.KeyText());
    return hasher.Short();
  }
  const Cell& cell = design.cells[*id.cell];
  hasher.Field(cell.fingerprint).Number(prompt.occurrence).Number(id.repeat);
  if (is_rebuilt()) {
    return hasher.Field(rebuilt_from).Field(cell.label).Field(prompt.prompt.id).Short();
  }
  for (const size_t context : cell.contexts) hasher.Field(prompt.TokensIn(context));
  if (cell.uses_reference) hasher.Field(prompt.prompt.references.at(0));
  for (const std::vector<Token>& choice : prompt.choices) hasher.Field(choice);
  if (cell.reads_prompt) {
    // The tokens stand for the text. An id that is only the record's number is left out, so that
    // more prompts may be put before it.
    const Prompt& record = prompt.prompt;
    if (record.id != std::to_string(id.prompt + 1)) hasher.Field("id").Field(record.id);
    if (record.other_fields != "{}") hasher.Field("fields").Field(record.other_fields);
  }
  if (cell.target) {
    for (const std::string& name : cell.target->fields) hasher.Field(prompt.fields.at(name));
  }
  return hasher.Short();
}

void SetIndex::ForEachSet(const std::function<void(const SetId&)>& visit) const {
  if (is_rebuilt()) {
    std::ranges::for_each(rebuilt_sets, visit);
    return;
  }
  for (size_t c = 0; c < design.cells.size(); ++c) {
    const Cell& cell = design.cells[c];
    for (size_t p = 0; p < inputs[cell.input].prompts.size(); ++p) {
      for (size_t repeat = 0; repeat < cell.repeats; ++repeat) visit({cell.input, p, c, repeat});
    }
  }
}

void SetIndex::ForEachScoring(const std::function<void(const SetId&)>& visit) const {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].scored) continue;
    for (size_t p = 0; p < inputs[i].prompts.size(); ++p) visit({i, p});
  }
}

std::string SetIndex::HashPrompts() const {
  Hasher hasher;
  for (const Input& input : inputs) {
    for (const InputPrompt& each : input.prompts) {
      hasher.Field(each.prompt.ToJsonLine());
      for (const std::vector<Token>& tokens : each.other_tokens) hasher.Field(tokens);
    }
  }
  return hasher.Hex();
}

// The first line has everything but the prompts, and the hash of the lines that follow it.
void SetIndex::Save(const fs::path& path) const {
  Hasher lines;
  ForEachPromptLine(*this, [&](const std::string& line) { lines.Field(line); });
  Json head = DesignToJson(design);
  head["models"] = ModelsToJson(models);
  if (!others.empty()) head["others"] = ModelsToJson(others);
  for (const Input& input : inputs) {
    head["inputs"].push_back({{"model", input.model},
                              {"mark", SettingsToJson(input.settings)},
                              {"scored", input.scored}});
  }
  head["name"] = name;
  head["reading_warnings"] = reading_warnings;
  head["planning_warnings"] = planning_warnings;
  head["lines_hash"] = lines.Hex();

  AtomicFile file(path);
  file.Write(DumpJson(WithChecksum(head)) + '\n');
  ForEachPromptLine(*this, [&](const std::string& line) { file.Write(line + '\n'); });
  file.Commit();
}

std::optional<SetIndex> SetIndex::Load(const fs::path& path) {
  if (!fs::exists(path)) return std::nullopt;
  SetIndex index{.experiment = path.stem()};
  std::string recorded_hash;
  Hasher lines;
  bool whole = true;
  try {
    ForEachLine(path, [&](std::string_view line, size_t number) {
      Json json = ParseOwnJson(line);
      if (number > 1) {
        lines.Field(Trim(line));
        whole = whole && ReadPromptLine(json, index);
        return;
      }
      whole = RemoveChecksum(json);
      recorded_hash = json.value("lines_hash", "");
      UpgradeIndexHead(json);
      ReadHead(json, index);
    });
  } catch (const Json::exception&) {
    return std::nullopt;
  }
  if (!whole || !IsConsistent(index)) return std::nullopt;
  if (!recorded_hash.empty() && recorded_hash != lines.Hex()) return std::nullopt;
  index.prompts_hash = index.HashPrompts();
  return index;
}

Strings LoadReadingWarnings(const fs::path& index) {
  Json head = TryParseJson(ReadFirstLine(index));
  return RemoveChecksum(head) ? head.value("reading_warnings", Strings()) : Strings();
}

std::string HashExperiment(std::string_view saved_yaml) {
  return Hasher().Bytes(saved_yaml).Hex().substr(0, 32);
}

}  // namespace decodelab
