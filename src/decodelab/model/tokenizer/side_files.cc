#include "decodelab/model/tokenizer/side_files.h"

#include <functional>
#include <map>
#include <set>

#include "decodelab/base/json.h"
#include "decodelab/model/tokenizer/tokenizer_json.h"
#include "decodelab/model/tokenizer/unsupported.h"
#include "decodelab/model/tokenizer/vocabulary_files.h"

namespace decodelab {
namespace {

// The tokens under each key, such as eos_token or additional_special_tokens.
using TokensByRole = std::map<std::string, std::vector<AddedToken>>;

// A token is named by its text, or by an object with its flags too.
void AppendNamedToken(const std::string& role, const Json& json, std::vector<AddedToken>& tokens) {
  if (json.is_string()) {
    tokens.push_back({.text = json.get<std::string>()});
  } else if (!json.is_null()) {
    tokens.push_back(ReadingJson(role, [&] { return ReadAddedToken(json, 0, true); }));
  }
}

void ReadRoles(const Json& json, TokensByRole& roles) {
  for (const auto& [key, value] : json.items()) {
    std::vector<AddedToken> tokens;
    if (key == "additional_special_tokens" || key == "extra_special_tokens") {
      for (const Json& each : value) AppendNamedToken(key, each, tokens);
    } else if (key.ends_with("_token") && !key.starts_with("add_") && !value.is_boolean()) {
      AppendNamedToken(key, value, tokens);
    } else {
      continue;
    }
    roles[key] = std::move(tokens);
  }
}

std::optional<std::string> TextOfRole(const TokensByRole& roles, const std::string& role) {
  const auto it = roles.find(role);
  if (it == roles.end()) return std::nullopt;
  return it->second.empty() ? "" : it->second.front().text;
}

void ReadTokenizerConfig(const Json& config, TokenizerSideFiles& side) {
  if (ReadFlag(config, "split_special_tokens")) RefuseTokenizerFeature("split_special_tokens");
  side.add_prefix_space = ReadFlag(config, "add_prefix_space");
  side.add_bos_token = ReadFlag(config, "add_bos_token");
  side.add_eos_token = ReadFlag(config, "add_eos_token");
  if (IsSetIn(config, "tokenizer_class")) {
    side.tokenizer_class = config.at("tokenizer_class").get<std::string>();
  }
  if (!IsSetIn(config, "added_tokens_decoder")) return;
  for (const auto& [id, token] : config.at("added_tokens_decoder").items()) {
    const Json number = ParseJson(id, "an id in added_tokens_decoder");
    side.added.push_back(ReadAddedToken(token, ReadTokenId(number)));
  }
}

// This file has no flags. A token with a role is special, and so is not normalised.
void ReadAddedTokensJson(const Json& json, TokenizerSideFiles& side) {
  std::set<std::string_view> special;
  for (const AddedToken& token : side.named) special.insert(token.text);
  for (const auto& [text, id] : json.items()) {
    side.added.push_back(
        {.text = text, .id = ReadTokenId(id), .normalized = !special.contains(text)});
  }
}

}  // namespace

TokenizerSideFiles ReadTokenizerSideFiles(const TokenizerFiles& files, const std::string& origin) {
  const auto read = [&](const std::string& name, const std::function<void(const Json&)>& use) {
    if (!files.contains(name)) return;
    const std::string place = origin + "/" + name;
    const Json json = ParseJson(files.at(name), place);
    if (!json.is_object()) Refuse("{} is not a JSON object; save the tokenizer again", place);
    ReadingJson(place, [&] { At(place, [&] { use(json); }); });
  };
  TokenizerSideFiles side;
  TokensByRole roles;
  // Where tokenizer_config.json lists the added tokens, the other two files are only copies.
  bool config_is_complete = false;
  read("tokenizer_config.json", [&](const Json& config) {
    ReadTokenizerConfig(config, side);
    ReadRoles(config, roles);
    config_is_complete = IsSetIn(config, "added_tokens_decoder");
  });
  if (!config_is_complete) {
    read("special_tokens_map.json", [&](const Json& json) { ReadRoles(json, roles); });
  }
  for (const auto& [role, tokens] : roles) {
    side.named.insert(side.named.end(), tokens.begin(), tokens.end());
  }
  side.bos_token = TextOfRole(roles, "bos_token");
  side.eos_token = TextOfRole(roles, "eos_token");
  side.pad_token = TextOfRole(roles, "pad_token");
  if (!config_is_complete) {
    read("added_tokens.json", [&](const Json& json) { ReadAddedTokensJson(json, side); });
  }
  return side;
}

}  // namespace decodelab
