// Reading and writing JSON.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "decodelab/api/settings.h"
#include "decodelab/base/errors.h"
#include "decodelab/base/insertion_ordered_map.h"

namespace decodelab {

using Json = nlohmann::basic_json<InsertionOrderedMap>;

// The parser takes seconds to compile, so only json.cc calls it. The first of these is for a
// user's text: broken or absurdly nested JSON is a UserError that begins with `place`.
Json ParseJson(std::string_view text, std::string_view place);
// For text that decodelab wrote. It throws a Json::exception.
Json ParseOwnJson(std::string_view text);
// The result is_discarded() if the text is no JSON.
Json TryParseJson(std::string_view text);

std::string DumpJson(const Json& json, int indent = -1);

Json ToJson(const Value& value);
Value ValueFromJson(const Json& json);

// Calls `read`, and turns a missing key or a wrong type into a UserError about `place`.
template <class F>
auto ReadingJson(std::string_view place, F read) {
  try {
    return read();
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    Refuse("{}: {}", place, what.substr(what.find("] ") + 2));
  }
}

}  // namespace decodelab
