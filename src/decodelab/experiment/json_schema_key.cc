#include "decodelab/experiment/json_schema_key.h"

#include "decodelab/api/options.h"
#include "decodelab/base/files.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/text_file.h"
#include "decodelab/experiment/path_names.h"
#include "decodelab/experiment/yaml_to_json.h"

namespace decodelab {
namespace {

Json ReadSchemaFile(const fs::path& file) {
  const std::string text = DecodeTextFile(ReadFile(file, kMaxYamlBytes), file);
  const bool is_yaml = file.extension() == ".yaml" || file.extension() == ".yml";
  return is_yaml ? YamlToJson(ParseYaml(text, file)) : ParseJson(text, file.string());
}

}  // namespace

std::string ReadJsonSchema(const Yaml& node, const fs::path& base) {
  if (node.kind == Yaml::kNull) return "";
  if (node.kind == Yaml::kMap) return DumpJson(YamlToJson(node));
  const std::string& text = node.Text(option::kJsonSchema.name);
  if (text.empty()) return "";
  if (Trim(text).starts_with('{')) return DumpJson(ParseJson(text, node.place));
  const Json schema = At(node.place, [&] { return ReadSchemaFile(AbsolutePath(text, base)); });
  if (!schema.is_object()) {
    Refuse("{}: {} holds no JSON Schema, which is a mapping", node.place, text);
  }
  return DumpJson(schema);
}

}  // namespace decodelab
