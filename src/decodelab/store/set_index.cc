#include "decodelab/store/set_index.h"

#include "decodelab/base/files.h"
#include "decodelab/store/prompt_json.h"
#include "decodelab/store/sample_json.h"

namespace decodelab {

Json DesignToJson(const Design& design) {
  Json json{{"columns", design.columns}, {"cells", Json::array()}};
  for (const Cell& cell : design.cells) {
    json["cells"].push_back({{"cell", cell.label},
                             {"settings", SettingsToJson(cell.columns)},
                             {"idle", cell.idle},
                             {"input", cell.input},
                             {"repeats", cell.repeats},
                             {"estimators", cell.estimators},
                             {"vocabulary", cell.vocabulary},
                             {"uses_reference", cell.uses_reference},
                             {"stops_early", cell.stops_early},
                             {"fingerprint", cell.fingerprint}});
  }
  return json;
}

Design DesignFromJson(const Json& json) {
  Design design;
  json.at("columns").get_to(design.columns);
  for (const Json& cell : json.at("cells")) {
    design.cells.push_back({cell.at("cell"), SettingsFromJson(cell.at("settings")), cell.at("idle"),
                            cell.at("input"), cell.at("repeats"), cell.at("estimators"),
                            cell.at("vocabulary"), cell.at("uses_reference"),
                            cell.at("stops_early"), cell.at("fingerprint")});
  }
  return design;
}

Hash128 SetIndex::Key(const SetId& id) const {
  const Input& input = inputs.at(id.input);
  const InputPrompt& prompt = input.prompts[id.prompt];
  Hasher hasher;
  hasher.Field(prompt.tokens);
  if (!id.cell) return hasher.Field(models.at(input.model).weights_hash).Field("prompt").Short();
  const Cell& cell = design.cells[*id.cell];
  hasher.Field(cell.fingerprint).Number(prompt.occurrence).Number(id.repeat);
  if (cell.uses_reference) hasher.Field(prompt.prompt.references.at(0));
  return hasher.Short();
}

std::string SetIndex::HashPrompts() const {
  Hasher hasher;
  for (const Input& input : inputs) {
    for (const InputPrompt& each : input.prompts) hasher.Field(each.prompt.ToJsonLine());
  }
  return hasher.Hex();
}

Json SetIndex::ModelsToJson() const {
  Json json = Json::array();
  for (const ModelEntry& model : models) {
    json.push_back({{"model", model.name},
                    {"revision", model.revision},
                    {"weights_hash", model.weights_hash},
                    {"tokenizer_hash", model.tokenizer_hash}});
  }
  return json;
}

Json SetIndex::CellFields(size_t cell) const {
  const Cell& view = design.cells[cell];
  Json record{{"cell", view.label}};
  for (const std::string& name : design.columns) {
    const Value* value = view.columns.Find(name);
    record[name] = value != nullptr ? ToJson(*value) : Json();
  }
  return record;
}

Json SetIndex::RecordStart(const SetId& id, size_t cell) const {
  Json record = CellFields(cell);
  record["prompt_id"] = inputs[id.input].prompts[id.prompt].prompt.id;
  record["repeat"] = id.repeat;
  return record;
}

// One line for everything but the prompts, then a line for each of those.
void SetIndex::Save(const fs::path& path) const {
  Json head = DesignToJson(design);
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

SetIndex SetIndex::Load(const fs::path& path) {
  SetIndex set_index;
  ForEachLine(path, [&](std::string_view line, size_t number) {
    const std::string place = fmt::format("{}:{}", path.string(), number);
    const Json json = ParseJson(line, place);
    ReadingJson(place, [&] {
      if (number > 1) {
        const Prompt prompt = PromptFromJson(json.at("record"));
        set_index.inputs.at(json.at("input"))
            .prompts.push_back({prompt, json.at("tokens"), json.at("occurrence")});
        return;
      }
      set_index.design = DesignFromJson(json);
      for (const Json& model : json.at("models")) {
        set_index.models.push_back({model.at("model"), model.at("revision"),
                                    model.at("weights_hash"), model.at("tokenizer_hash")});
      }
      for (const Json& input : json.at("inputs")) {
        set_index.inputs.push_back(
            {input.at("model"), SettingsFromJson(input.at("mark")), input.at("scored"), {}});
      }
    });
  });
  return set_index;
}

}  // namespace decodelab
