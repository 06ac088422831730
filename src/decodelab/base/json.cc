#include "decodelab/base/json.h"

#include "decodelab/base/json_builder.h"

namespace decodelab {
namespace {

template <class J>
class WholeTextBuilder : public JsonBuilder<J> {
 public:
  explicit WholeTextBuilder(std::string_view place) : place_(place) {}

 private:
  [[nodiscard]] std::string Place() const override { return std::string(place_); }

  std::string_view place_;
};

}  // namespace

template <class J>
J ParseJson(std::string_view text, std::string_view place) {
  WholeTextBuilder<J> builder(place);
  J::sax_parse(text, &builder);
  return builder.Take();
}
template Json ParseJson(std::string_view, std::string_view);
template nlohmann::json ParseJson(std::string_view, std::string_view);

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
