#include "decodelab/experiment/yaml_to_json.h"

namespace decodelab {
namespace {

Json YamlScalarToJson(const Yaml& node) {
  if (node.quoted) return node.text;
  const Json parsed = TryParseJson(node.text);
  const bool typed = (parsed.is_number() || parsed.is_boolean()) && DumpJson(parsed) == node.text;
  return typed ? parsed : Json(node.text);
}

}  // namespace

Json YamlToJson(const Yaml& node) {
  if (node.kind == Yaml::kNull) return nullptr;
  if (node.kind == Yaml::kScalar) return YamlScalarToJson(node);
  if (node.kind == Yaml::kList) {
    Json list = Json::array();
    for (const Yaml& item : node.items) list.push_back(YamlToJson(item));
    return list;
  }
  Json object = Json::object();
  for (const Yaml& item : node.items) object[item.key] = YamlToJson(item);
  return object;
}

}  // namespace decodelab
