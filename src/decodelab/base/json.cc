#include "decodelab/base/json.h"

#include "decodelab/base/files.h"

namespace decodelab {
namespace {

// The parser takes any depth, but copying or printing its result recurses.
void CheckDepth(std::string_view text, std::string_view place) {
  constexpr int kMaxDepth = 64;
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      quoted = !quoted;
    } else if (quoted) {
      i += c == '\\' ? 1 : 0;
    } else if (c == '[' || c == '{') {
      if (++depth > kMaxDepth) Refuse("{}: JSON nested more than {} deep", place, kMaxDepth);
    } else if (c == ']' || c == '}') {
      --depth;
    }
  }
}

}  // namespace

template <class J>
J ParseJson(std::string_view text, std::string_view place) {
  CheckDepth(text, place);
  return ReadingJson(fmt::format("{}: broken JSON", place), [&] { return J::parse(text); });
}
template Json ParseJson(std::string_view, std::string_view);
template nlohmann::json ParseJson(std::string_view, std::string_view);

Json ReadJson(const std::filesystem::path& path) {
  return ParseJson(ReadFile(path), path.string());
}

std::string DumpJson(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json ToJson(const Value& value) {
  return std::visit([](const auto& item) { return Json(item); }, value);
}

Value ValueFromJson(const Json& json) {
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_integer()) return json.get<int64_t>();
  if (json.is_number()) return json.get<double>();
  if (json.is_array()) return json.get<Strings>();
  return json.get<std::string>();
}

}  // namespace decodelab
