// The JSON Schema that lets editors complete and check experiment files.
#include <cmath>

#include "decodelab/base/json.h"
#include "decodelab/experiment/keys.h"
#include "decodelab/experiment/others.h"

namespace decodelab {
namespace {

Json Ref(const std::string& name) { return {{"$ref", "#/definitions/" + name}}; }
Json ListOf(const Json& item) { return {{"type", "array"}, {"items", item}}; }
Json AnyOf(const std::vector<Json>& choices) { return {{"anyOf", choices}}; }
Json OneOrList(const Json& item) { return AnyOf({item, ListOf(item)}); }
Json Type(const char* name) { return {{"type", name}}; }
Json Object(const Json& properties) {
  return {{"type", "object"}, {"properties", properties}, {"additionalProperties", false}};
}
// Any scalar is read as text where text is wanted.
Json TextSchema() { return {{"type", Json::array({"string", "number", "boolean"})}}; }

bool IsNumber(const Setting& setting) {
  return std::holds_alternative<int64_t>(setting.fallback) ||
         std::holds_alternative<double>(setting.fallback);
}

Json OneValue(const Setting& setting) {
  if (setting.name == option::kPrompts.name) {
    return AnyOf({Type("string"), ListOf(AnyOf({TextSchema(), Type("object")}))});
  }
  if (setting == option::kJsonSchema) return AnyOf({Type("string"), Type("object")});
  if (!setting.choices.empty()) return {{"enum", setting.choices}};
  if (std::holds_alternative<bool>(setting.fallback)) return Type("boolean");
  if (std::holds_alternative<Strings>(setting.fallback)) return OneOrList(TextSchema());
  if (!IsNumber(setting)) return TextSchema();
  Json schema = Type(std::holds_alternative<double>(setting.fallback) ? "number" : "integer");
  const Range& range = setting.range;
  if (std::isfinite(range.min)) schema[range.open_min ? "exclusiveMinimum" : "minimum"] = range.min;
  if (std::isfinite(range.max)) schema[range.open_max ? "exclusiveMaximum" : "maximum"] = range.max;
  return schema;
}

}  // namespace

std::string ExperimentSchema(const Keys& keys) {
  Json definitions;
  Json top;
  Json axes;
  definitions["range"] =
      Object({{"from", Type("number")}, {"to", Type("number")}, {"step", Type("number")}});
  definitions["range"]["required"] = {"from", "to"};
  for (const Key& key : keys.all()) {
    const std::string& name = key.setting.name;
    top[name] = {{"description", key.setting.help}};
    if (key.scope == Key::kStructure) continue;
    const Json value = AnyOf({key.mapping ? Type("object") : OneValue(key.setting), Type("null")});
    if (key.scope == Key::kExperiment) {
      top[name].update(value);
      continue;
    }
    Json axis = ListOf(value);
    axis["minItems"] = 1;
    definitions[name] = top[name];
    definitions[name].update(IsNumber(key.setting) ? AnyOf({value, axis, Ref("range")})
                                                   : AnyOf({value, axis}));
    definitions[name]["default"] = key.mapping ? Json::object() : ToJson(key.setting.fallback);
    top[name] = Ref(name);
    axes[name] = Ref(name);
  }
  definitions["cell"] = Object(axes);
  axes["include"] = OneOrList(AnyOf({OneOrList(Type("string")), Ref("cell")}));
  Json grid = axes;
  grid["zip"] = OneOrList(Object(axes));
  grid["exclude"] = OneOrList(Ref("cell"));
  definitions["grid"] = Object(grid);

  top["include"].update(OneOrList(Type("string")));
  top["events"].update({{"type", "object"}, {"additionalProperties", TextSchema()}});
  Json other;
  for (const std::string& name : KeysOfAnOther()) other[name] = OneValue(keys.Find(name).setting);
  top[kOthers].update({{"type", "object"}, {"additionalProperties", Object(other)}});
  top["sweep"].update(OneOrList(Ref("grid")));
  top["baseline"].update(AnyOf({Ref("cell"), Type("string")}));
  Json schema{{"$schema", "http://json-schema.org/draft-07/schema#"},
              {"title", "A decodelab experiment"}};
  schema.update(Object(top));
  schema["definitions"] = definitions;
  return DumpJson(schema);
}

}  // namespace decodelab
