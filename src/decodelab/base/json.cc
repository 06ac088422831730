#include "decodelab/base/json.h"

#include "decodelab/base/json_builder.h"

namespace decodelab {
namespace {

class WholeTextBuilder : public JsonBuilder {
 public:
  explicit WholeTextBuilder(std::string_view place) : place_(place) {}

 private:
  [[nodiscard]] std::string Place() const override { return std::string(place_); }

  std::string_view place_;
};

}  // namespace

void JsonBuilder::Parse(std::string_view text) { Json::sax_parse(text, this); }

Json ParseJson(std::string_view text, std::string_view place) {
  WholeTextBuilder builder(place);
  builder.Parse(text);
  return builder.Take();
}

Json ParseOwnJson(std::string_view text) { return Json::parse(text); }

Json TryParseJson(std::string_view text) {
  return Json::parse(text, nullptr, /*allow_exceptions=*/false);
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
