#include "decodelab/experiment/prompt_source.h"

#include <unordered_map>

#include "decodelab/base/strings.h"
#include "decodelab/prompts/records.h"

namespace decodelab {
namespace {

// A plain scalar that is a JSON number or boolean stays one; Record::Text gives its spelling back.
Json ToJson(const Yaml& node) {
  if (node.kind == Yaml::kScalar) {
    Json parsed = node.quoted ? Json() : Json::parse(node.text, nullptr, false);
    const bool same = (parsed.is_number() || parsed.is_boolean()) && DumpJson(parsed) == node.text;
    return same ? parsed : Json(node.text);
  }
  Json json = node.kind == Yaml::kMap    ? Json::object()
              : node.kind == Yaml::kList ? Json::array()
                                         : Json();
  for (const Yaml& item : node.items) {
    (node.kind == Yaml::kMap ? json[item.key] : json.emplace_back()) = ToJson(item);
  }
  return json;
}

}  // namespace

std::vector<Prompt> ReadPrompts(const Yaml& source, const std::string& field, size_t limit) {
  const bool from_file = source.kind == Yaml::kScalar;
  std::vector<Prompt> prompts;
  std::unordered_map<std::string, std::string> places;
  const auto add = [&](const Record& record) {
    const bool bare =
        record.fields.size() == 1 && record.fields.contains("text") && !record.from_table;
    prompts.push_back(ToPrompt(record, prompts.size() + 1, bare ? "" : field));
    if (const auto [first, fresh] = places.emplace(prompts.back().id, record.place); !fresh) {
      Refuse("{}: the id '{}' is used already at {}; ids must differ", record.place, first->first,
             first->second);
    }
    return prompts.size() != limit;
  };
  if (from_file) {
    ReadRecords(source.text,
                field.empty() ? Strings{"prompt", "text", "prompt_tokens", "id"}
                              : Strings{Lowercase(Trim(field))},
                add);
  } else {
    source.Expect(Yaml::kList, "prompts, if not a file,");
    for (const Yaml& item : source.items) {
      const bool record = item.kind == Yaml::kMap;
      if (!add({record ? ToJson(item) : Json{{"text", item.Text("a prompt")}}, item.place})) break;
    }
  }
  if (prompts.empty()) {
    Refuse("{}: there are no prompts; add at least one",
           from_file ? source.text + ":1" : source.place);
  }
  return prompts;
}

}  // namespace decodelab
