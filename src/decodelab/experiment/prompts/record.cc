#include "decodelab/experiment/prompts/record.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "decodelab/api/pattern.h"
#include "decodelab/base/strings.h"

namespace decodelab {
namespace {

struct FoundField {
  std::string_view key{};
  const Json* value = nullptr;
};

// The field of an object, or the item of a list, that has this name. It follows no path.
FoundField FindChild(const Json& parent, std::string_view name, const std::string& place) {
  name = Trim(name);
  if (parent.is_array()) {
    size_t index = 0;
    const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), index);
    const bool is_index = error == std::errc() && end == name.data() + name.size();
    if (is_index && index < parent.size()) return {"", &parent[index]};
  }
  if (!parent.is_object()) return {};
  const std::string wanted = Lowercase(name);
  FoundField found;
  for (const auto& [key, value] : parent.get_ref<const Json::object_t&>()) {
    if (key.size() < wanted.size()) continue;
    const std::string_view trimmed = Trim(key);
    if (trimmed.size() != wanted.size() || Lowercase(trimmed) != wanted) continue;
    if (found.value != nullptr) {
      Refuse("{}: two columns, '{}' and '{}', could be the {}; rename one", place, found.key,
             trimmed, name);
    }
    found = {key, &value};
  }
  return found;
}

FoundField FindPath(const Json& parent, std::string_view path, const std::string& place) {
  const FoundField whole = FindChild(parent, path, place);
  const size_t dot = path.find('.');
  if (whole.value != nullptr || dot == std::string_view::npos) return whole;
  const FoundField outer = FindChild(parent, path.substr(0, dot), place);
  if (outer.value == nullptr) return {};
  return FindPath(*outer.value, path.substr(dot + 1), place);
}

// Whether `text` is how Python prints a list of strings or numbers, or a tuple or dict of strings.
bool LooksLikePythonCollection(std::string_view text) {
  static const Pattern kCollection(
      R"((?sx) ^(?: \[ \] | \[ ['"] .* \] | \[ -?[\d.]+ (?: ,[ ] -?[\d.]+ )*+ \] | \( ['"] .* ['"], .* \) | \{ ' .* \} ) \z)",
      "reference");
  return kCollection.FoundIn(text);
}

}  // namespace

std::string PythonListToJson(std::string_view list) {
  std::string json;
  char quote = 0;  // The one that opened the current string, if any.
  for (size_t i = 0; i < list.size(); ++i) {
    const char c = list[i];
    if (quote == 0 && (c == '\'' || c == '"')) {
      quote = c;
      json += '"';
    } else if (c == quote) {
      quote = 0;
      json += '"';
    } else if (c == '"') {
      json += "\\\"";
    } else if (list.substr(i, 2) == "\\'") {
      json += '\'';
      ++i;
    } else if (list.substr(i, 2) == "\\x") {
      json += "\\u00";
      ++i;
    } else if (c == '\\') {
      json += list.substr(i, 2);
      ++i;
    } else if (quote == 0 && list.substr(i, 4) == "None") {
      json += "null";
      i += 3;
    } else if (quote == 0 && (list.substr(i, 4) == "True" || list.substr(i, 5) == "False")) {
      json += c == 'T' ? 't' : 'f';
    } else {
      json += c;
    }
  }
  return json;
}

Record Record::BareText(std::string_view text, std::string place) {
  return {Json{{"text", text}}, std::move(place), kBareText};
}

std::string Record::KeyOf(std::string_view name) const {
  return std::string(FindChild(fields, name, place).key);
}

const Json* Record::Find(std::string_view name) const {
  return FindPath(fields, name, place).value;
}

Strings Record::Keys() const {
  Strings keys;
  for (const auto& item : fields.items()) keys.push_back(item.key());
  return keys;
}

std::optional<std::string> Record::Text(std::string_view name) const {
  const FoundField field = FindPath(fields, name, place);
  if (field.value == nullptr || field.value->is_null()) return std::nullopt;
  const Json& value = *field.value;
  if (value.is_string()) return value.get<std::string>();
  if (value.is_structured()) {
    std::string example = "0";
    if (value.is_object() && !value.empty()) {
      example = value.contains("text") ? "text" : value.begin().key();
    }
    Refuse("{}: {} must be text, not {:.40}; a path such as {}.{:.40} names a part of it", place,
           name, DumpJson(value), name, example);
  }
  if (value.is_number_float()) {
    for (const NumberSpelling& spelling : spellings) {
      if (spelling.key == field.key && spelling.value == value.get<double>()) return spelling.text;
    }
  }
  return DumpJson(value);
}

std::string Record::RequiredText(std::string_view name, std::string_view reader) const {
  if (std::optional<std::string> text = Text(name)) return std::move(*text);
  if (Has(name)) {
    Refuse("{}: '{}', which the {} names, is null; give it a value, or remove the record", place,
           name, reader);
  }
  // A name with these characters is more likely a piece of JSON or of code.
  if (name.find_first_of("\"':\n") != std::string_view::npos) {
    Refuse("{}: no column '{:.40}', which the template names; write a brace as {{{{ or }}}}", place,
           name);
  }
  if (syntax == kBareText) {
    Refuse("{}: no column '{}', which the {} names; plain text has only {{prompt}}", place, name,
           reader);
  }
  RefuseMissing(name, fmt::format("the {}", reader));
}

std::string Record::Label(std::string_view name) const {
  const std::string text = Text(name).value_or("");
  return syntax == kTable ? std::string(Trim(text)) : text;
}

Strings Record::Texts(std::string_view name) const {
  Strings texts;
  const Json* value = Find(name);
  if (value == nullptr || !value->is_array()) {
    std::string text = Text(name).value_or("");
    if (!text.empty()) texts.push_back(std::move(text));
    return texts;
  }
  for (const Json& item : *value) {
    if (item.is_structured() || item.is_null()) {
      Refuse("{}: {} must hold text, not {:.40}", place, name, DumpJson(item));
    }
    texts.push_back(item.is_string() ? item.get<std::string>() : DumpJson(item));
  }
  return texts;
}

Strings Record::References(std::string_view name) const {
  Strings references = Texts(name);
  if (syntax == kTable && !references.empty() && LooksLikePythonCollection(Trim(references[0]))) {
    const Json list = TryParseJson(PythonListToJson(references[0]));
    const auto is_plain = [](const Json& item) { return item.is_string() || item.is_number(); };
    if (!list.is_array() || !std::ranges::all_of(list, is_plain)) {
      Refuse(
          "{}: {} holds {:.60}, which is not a plain list of strings; write it like [\" a\", "
          "\" b\"], or save the table with to_json(FILE, orient=\"records\", lines=True)",
          place, name, references[0]);
    }
    references.clear();
    for (const Json& item : list) {
      references.push_back(item.is_string() ? item.get<std::string>() : DumpJson(item));
    }
  }
  std::erase(references, "");  // Every text starts with an empty one, and would be right.
  return references;
}

void Record::RefuseMissing(std::string_view name, std::string_view setting) const {
  const Strings keys = Keys();
  const bool has_fields = syntax != kBareText && !keys.empty();
  Refuse("{}: no column '{}', which {} names; {}", place, name, setting,
         has_fields ? Suggest(name, keys) : "this record has no columns");
}

}  // namespace decodelab
