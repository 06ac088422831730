#include "decodelab/store/set_index.h"

#include "decodelab/base/files.h"
#include "decodelab/prompts/records.h"
#include "decodelab/store/sample_json.h"

namespace decodelab {

Json CellsToJson(const Cells& cells) {
  Json json{{"columns", cells.table.columns}, {"cells", Json::array()}};
  for (size_t i = 0; i < cells.plans.size(); ++i) {
    const CellView& view = cells.table.cells[i];
    const CellPlan& plan = cells.plans[i];
    json["cells"].push_back({{"cell", view.label},
                             {"settings", SettingsToJson(view.columns)},
                             {"idle", view.idle},
                             {"input", plan.input},
                             {"repeats", plan.repeats},
                             {"estimators", plan.estimators},
                             {"vocabulary", plan.vocabulary},
                             {"uses_reference", plan.uses_reference},
                             {"stops_early", plan.stops_early},
                             {"fingerprint", plan.fingerprint}});
  }
  return json;
}

Cells CellsFromJson(const Json& json) {
  Cells cells;
  json.at("columns").get_to(cells.table.columns);
  for (const Json& cell : json.at("cells")) {
    cells.table.cells.push_back(
        {cell.at("cell"), SettingsFromJson(cell.at("settings")), cell.at("idle")});
    cells.plans.push_back({cell.at("input"), cell.at("repeats"), cell.at("estimators"),
                           cell.at("vocabulary"), cell.at("uses_reference"), cell.at("stops_early"),
                           cell.at("fingerprint")});
  }
  return cells;
}

Hash128 Layout::Key(const SetId& id) const {
  const Input& input = inputs.at(id.input);
  const InputPrompt& prompt = input.prompts[id.prompt];
  Hasher hasher;
  hasher.Field(prompt.tokens);
  if (!id.cell) return hasher.Field(models.at(input.model).weights_hash).Field("prompt").Short();
  const CellPlan& cell = cells.plans[*id.cell];
  hasher.Field(cell.fingerprint).Number(prompt.occurrence).Number(id.repeat);
  if (cell.uses_reference) hasher.Field(prompt.prompt.references.at(0));
  return hasher.Short();
}

std::string Layout::HashPrompts() const {
  Hasher hasher;
  for (const Input& input : inputs) {
    for (const InputPrompt& each : input.prompts) hasher.Field(each.prompt.ToJsonLine());
  }
  return hasher.Hex();
}

Json Layout::ModelsToJson() const {
  Json json = Json::array();
  for (const ModelEntry& model : models) {
    json.push_back({{"model", model.name},
                    {"revision", model.revision},
                    {"weights_hash", model.weights_hash},
                    {"tokenizer_hash", model.tokenizer_hash}});
  }
  return json;
}

Json Layout::CellFields(size_t cell) const {
  const CellView& view = cells.table.cells[cell];
  Json record{{"cell", view.label}};
  for (const std::string& name : cells.table.columns) {
    const Value* value = view.columns.Find(name);
    record[name] = value != nullptr ? ToJson(*value) : Json();
  }
  return record;
}

Json Layout::RecordStart(const SetId& id, size_t cell) const {
  Json record = CellFields(cell);
  record["prompt_id"] = inputs[id.input].prompts[id.prompt].prompt.id;
  record["repeat"] = id.repeat;
  return record;
}

// One line for everything but the prompts, then a line for each of those.
void Layout::Save(const fs::path& path) const {
  Json head = CellsToJson(cells);
  head["models"] = ModelsToJson();
  for (const Input& input : inputs) {
    head["inputs"].push_back(
        {{"model", input.model}, {"mark", SettingsToJson(input.mark)}, {"scored", input.scored}});
  }
  AtomicFile file(path);
  file.Write(DumpJson(head) + '\n');
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (const InputPrompt& each : inputs[i].prompts) {
      const Json line{{"input", i},
                      {"record", Json::parse(each.prompt.ToJsonLine())},
                      {"tokens", each.tokens},
                      {"occurrence", each.occurrence}};
      file.Write(DumpJson(line) + '\n');
    }
  }
  file.Commit();
}

Layout Layout::Load(const fs::path& path) {
  Layout layout;
  ForEachLine(path, [&](std::string_view line, size_t number) {
    const std::string place = fmt::format("{}:{}", path.string(), number);
    const Json json = ParseJson(line, place);
    ReadingJson(place, [&] {
      if (number > 1) {
        const Prompt prompt = ToPrompt({json.at("record"), place}, 0, "");
        layout.inputs.at(json.at("input"))
            .prompts.push_back({prompt, json.at("tokens"), json.at("occurrence")});
        return;
      }
      layout.cells = CellsFromJson(json);
      for (const Json& model : json.at("models")) {
        layout.models.push_back({model.at("model"), model.at("revision"), model.at("weights_hash"),
                                 model.at("tokenizer_hash")});
      }
      for (const Json& input : json.at("inputs")) {
        layout.inputs.push_back(
            {input.at("model"), SettingsFromJson(input.at("mark")), input.at("scored"), {}});
      }
    });
  });
  return layout;
}

}  // namespace decodelab
