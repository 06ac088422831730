#include "python/extension/convert.h"

#include <cstring>

#include "decodelab/base/json.h"

namespace decodelab {
namespace {

Yaml NodeFromJson(const Json& json, const std::string& path) {
  if (json.is_null()) return {.place = path};
  if (json.is_string()) return Yaml::Scalar(json.get<std::string>(), path, /*quoted=*/true);
  if (json.is_primitive()) return Yaml::Scalar(DumpJson(json), path);
  Yaml node{.kind = json.is_array() ? Yaml::kList : Yaml::kMap, .place = path};
  for (const auto& [key, value] : json.items()) {
    if (json.is_array()) {
      node.items.push_back(NodeFromJson(value, fmt::format("{}[{}]", path, key)));
    } else {
      node.items.push_back(NodeFromJson(value, path.empty() ? key : path + '.' + key));
      node.items.back().key = key;
    }
  }
  return node;
}

}  // namespace

Yaml MappingFromJson(const std::string& json, const std::string& name) {
  Yaml mapping = NodeFromJson(ParseJson(json, name), "");
  mapping.place = name;
  for (Yaml& entry : mapping.items) entry.place = name;
  return mapping;
}

nb::bytes ToBytes(std::string_view bytes) { return nb::bytes(bytes.data(), bytes.size()); }

nb::dict ToDict(const Settings& settings) {
  nb::dict dict;
  for (const auto& [name, value] : settings.values()) dict[name.c_str()] = nb::cast(value);
  return dict;
}

nb::object ToArray(std::span<const float> row) {
  const nb::bytearray bytes(row.data(), row.size_bytes());
  return nb::module_::import_("numpy").attr("frombuffer")(bytes, "float32");
}

nb::dict ToArrays(const OtherRows& rows) {
  nb::dict arrays;
  for (const auto& [name, row] : rows) arrays[name.c_str()] = ToArray(row);
  return arrays;
}

void CopyFromArray(nb::handle array, std::span<float> row) {
  const nb::object floats = nb::module_::import_("numpy").attr("asarray")(array, "float32");
  const auto bytes = nb::cast<nb::bytes>(floats.attr("tobytes")());
  if (bytes.size() != row.size_bytes()) {
    const std::string message =
        fmt::format("the row must have a number for each of the {} tokens, but has {}", row.size(),
                    bytes.size() / sizeof(float));
    PyErr_SetString(PyExc_ValueError, message.c_str());
    throw nb::python_error();
  }
  std::memcpy(row.data(), bytes.c_str(), bytes.size());
}

Json PromptToJson(const PromptInfo& prompt) {
  return {{"id", prompt.id},
          {"text", prompt.text},
          {"references", Strings(prompt.references.begin(), prompt.references.end())},
          {"fields", Json::parse(prompt.fields)}};
}

}  // namespace decodelab
