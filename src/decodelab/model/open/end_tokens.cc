#include "decodelab/model/open/end_tokens.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <utility>

#include "decodelab/base/hash.h"
#include "decodelab/base/system/log.h"

namespace decodelab {
namespace {

bool NamesEndTokens(const Json& config) {
  return config.contains("eos_token_id") && !config["eos_token_id"].is_null();
}

// `eos_token_id` is one id or a list.
Json EndTokenList(const Json& config) {
  const Json& ids = config["eos_token_id"];
  return ids.is_array() ? ids : Json::array({ids});
}

std::optional<Token> EndOfTextToken(const Tokenizer& tokenizer) {
  const auto& pieces = tokenizer.pieces();
  const auto found = std::ranges::find(pieces, "<|endoftext|>");
  if (found == pieces.end()) return std::nullopt;
  return static_cast<Token>(found - pieces.begin());
}

std::optional<Token> OwnEndToken(const Tokenizer& tokenizer, size_t vocabulary) {
  const std::optional<Token> token =
      tokenizer.eos_token() ? tokenizer.eos_token() : EndOfTextToken(tokenizer);
  if (token && std::cmp_less(*token, vocabulary)) return token;
  return std::nullopt;
}

std::vector<Token> ReadEndTokens(const Json& config, const std::string& place,
                                 std::optional<Token> own, size_t vocabulary) {
  std::vector<Token> tokens;
  std::vector<std::string> outside;
  const auto add = [&](Token token) {
    if (std::ranges::count(tokens, token) == 0) tokens.push_back(token);
  };
  for (const Json& id : EndTokenList(config)) {
    if (!id.is_number() || id != std::floor(id.get<double>())) {
      Refuse("{}: eos_token_id must be a token's id or a list of ids, not {}", place, DumpJson(id));
    }
    if (id.get<double>() >= 0 && id.get<double>() < static_cast<double>(vocabulary)) {
      add(id.get<Token>());
    } else {
      outside.push_back(DumpJson(id));
    }
  }
  if (outside.empty()) return tokens;

  if (own) add(*own);
  const std::string outcome = own ? fmt::format("the tokenizer's end token, {}, is used", *own)
                                  : "the tokenizer has no end token to use";
  Warn(fmt::format("{}: eos_token_id {} is outside the model's vocabulary of {}; {} in its place",
                   place, fmt::join(outside, ", "), vocabulary, outcome));
  return tokens;
}

}  // namespace

ModelConfigs ParseModelConfigs(const std::map<std::string, std::string>& files,
                               const std::string& origin) {
  const auto parse = [&](const std::string& name) {
    if (!files.contains(name)) return Json::object();
    const std::string place = fmt::format("{}/{}", origin, name);
    Json json = ParseJson(files.at(name), place);
    if (!json.is_object()) Refuse("{} is not a JSON object; save the model again", place);
    return json;
  };
  return {origin, parse("config.json"), parse("generation_config.json")};
}

std::vector<Token> EndTokens(const ModelConfigs& configs, const Tokenizer& tokenizer,
                             size_t vocabulary) {
  const std::optional<Token> own = OwnEndToken(tokenizer, vocabulary);
  const auto read = [&](const Json& config, const char* file) {
    return ReadEndTokens(config, fmt::format("{}/{}", configs.origin, file), own, vocabulary);
  };
  const Json& config = configs.config;
  if (NamesEndTokens(configs.generation_config)) {
    return read(configs.generation_config, "generation_config.json");
  }
  if (NamesEndTokens(config)) return read(config, "config.json");
  if (config.contains("text_config") && NamesEndTokens(config["text_config"])) {
    return read(config["text_config"], "config.json");
  }
  if (own) return {*own};
  return {};
}

std::string WithEndTokens(const std::string& hash, const std::vector<Token>& end_tokens,
                          const Json& config, const Tokenizer& tokenizer) {
  // The first release took the eos_token_id of config.json as it stands, or else <|endoftext|>.
  std::set<Json> released;
  if (NamesEndTokens(config)) {
    for (const Json& id : EndTokenList(config)) released.insert(id);
  } else if (const std::optional<Token> token = EndOfTextToken(tokenizer)) {
    released.insert(*token);
  }
  if (released == std::set<Json>(end_tokens.begin(), end_tokens.end())) return hash;
  return Hasher().Field(hash).Field(end_tokens).Hex();
}

}  // namespace decodelab
