#include "decodelab/model/tokenizer/tokenizer_files.h"

#include <fmt/ranges.h>

#include <functional>
#include <map>
#include <set>
#include <utility>

#include "decodelab/base/system/log.h"
#include "decodelab/model/tokenizer/tokenizer_json.h"

namespace decodelab {
namespace {

constexpr const char* kEndOfTextPiece = "<|endoftext|>";
constexpr std::string_view kQwenWords =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*)"
    R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";

// What tokenizer_config.json, special_tokens_map.json and added_tokens.json say, read as
// transformers reads them.
struct TokenizerSideFiles {
  std::vector<AddedToken> added;  // Those that come with an id.
  std::vector<AddedToken> named;  // Those that have a role, such as pad_token. They have no id yet.
  // These three are empty where the files say null, and absent where they say nothing.
  std::optional<std::string> bos_token;
  std::optional<std::string> eos_token;
  std::optional<std::string> pad_token;
  bool add_bos_token = false;

  // The members below are used only where there is no tokenizer.json.
  std::string tokenizer_class;
  bool add_prefix_space = false;
  bool add_eos_token = false;
};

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

// added_tokens.json has no flags. A token with a role is special, and so is not normalised.
void ReadAddedTokensJson(const Json& json, TokenizerSideFiles& side) {
  std::set<std::string_view> special;
  for (const AddedToken& token : side.named) special.insert(token.text);
  for (const auto& [text, id] : json.items()) {
    side.added.push_back(
        {.text = text, .id = ReadTokenId(id), .normalized = !special.contains(text)});
  }
}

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

std::optional<Token> FindNamedToken(const TokenizerDefinition& definition,
                                    const std::string& text) {
  if (text.empty()) return std::nullopt;
  for (const AddedToken& token : definition.added) {
    if (token.text == text) return token.id;
  }
  const auto it = definition.bpe.vocabulary.find(text);
  if (it == definition.bpe.vocabulary.end()) return std::nullopt;
  return it->second;
}

// Adds those of `tokens` whose text and id are both new among the added tokens.
void AddNewTokens(const std::vector<AddedToken>& tokens, TokenizerDefinition& definition) {
  std::set<std::string> texts;
  std::set<Token> ids;
  for (const AddedToken& token : definition.added) {
    texts.insert(token.text);
    ids.insert(token.id);
  }
  for (const AddedToken& token : tokens) {
    if (texts.contains(token.text) || ids.contains(token.id)) continue;
    texts.insert(token.text);
    ids.insert(token.id);
    definition.added.push_back(token);
  }
}

// Without tokenizer.json, it is the class in transformers that says how text is normalised and
// split, and which tokens have the roles that the files leave out.
struct TokenizerClass {
  bool nfc = false;
  std::string_view words;  // The pattern, unless it is GPT-2's.
  std::string bos_token = kEndOfTextPiece;
  std::string pad_token;
};

TokenizerClass FindTokenizerClass(const std::string& full_name) {
  std::string name = full_name;
  if (name.ends_with("Fast")) name.resize(name.size() - 4);
  if (name.empty() || name == "GPT2Tokenizer" || name == "CodeGenTokenizer") return {};
  if (name == "GPTNeoXTokenizer") return {.nfc = true, .pad_token = "<|padding|>"};
  if (name == "Qwen2Tokenizer") return {.nfc = true, .words = kQwenWords, .bos_token = ""};
  RefuseTokenizerFeature(
      fmt::format("the tokenizer_class '{:.100}' without tokenizer.json", full_name));
}

void SetSteps(const TokenizerClass& type, bool add_prefix_space, TokenizerDefinition& definition) {
  if (type.nfc) definition.normalizer.push_back({NormalizerStep::kNfc});
  definition.pre_tokenizer = ByteLevelSteps(add_prefix_space, type.words.empty());
  if (!type.words.empty()) {
    definition.pre_tokenizer.emplace(definition.pre_tokenizer.begin(),
                                     SplitStep(PcreFromOniguruma(type.words)));
  }
  definition.decoder.byte_level = true;
}

// A piece of the vocabulary that has a role is cut out whole, like an added token.
void AddTokensWithRoles(const TokenizerSideFiles& side, const TokenizerClass& type,
                        TokenizerDefinition& definition) {
  std::vector<AddedToken> named = side.named;
  named.push_back({.text = kEndOfTextPiece});
  if (!side.pad_token) named.push_back({.text = type.pad_token});
  std::vector<AddedToken> found;
  for (AddedToken& token : named) {
    const auto it = definition.bpe.vocabulary.find(token.text);
    if (it == definition.bpe.vocabulary.end()) continue;
    token.id = it->second;
    found.push_back(token);
  }
  AddNewTokens(found, definition);
}

// The token that add_bos_token or add_eos_token asks for. Where the files say null, there is none.
std::vector<Token> RequestedToken(const TokenizerDefinition& definition, std::string_view role,
                                  const std::string& text) {
  if (text.empty()) return {};
  const std::optional<Token> token = FindNamedToken(definition, text);
  if (!token) {
    Refuse("add_{0} is true, but '{1:.100}' is not in the vocabulary; set {0} to a token that is",
           role, text);
  }
  return {*token};
}

TokenizerDefinition ReadOlderFiles(const TokenizerFiles& files, const TokenizerSideFiles& side,
                                   const std::string& origin) {
  TokenizerDefinition definition;
  ParseVocabJson(files.at("vocab.json"), origin + "/vocab.json", definition.bpe);
  ParseMergesTxt(files.at("merges.txt"), origin + "/merges.txt", definition.bpe);
  AddNewTokens(side.added, definition);

  At(origin + "/tokenizer_config.json", [&] {
    const TokenizerClass type = FindTokenizerClass(side.tokenizer_class);
    SetSteps(type, side.add_prefix_space, definition);
    AddTokensWithRoles(side, type, definition);
    if (side.add_bos_token) {
      definition.start_tokens =
          RequestedToken(definition, "bos_token", side.bos_token.value_or(type.bos_token));
    }
    if (side.add_eos_token) {
      definition.appended_tokens =
          RequestedToken(definition, "eos_token", side.eos_token.value_or(kEndOfTextPiece));
    }
  });
  return definition;
}

}  // namespace

Tokenizer ParseTokenizer(const TokenizerFiles& files, const std::string& origin) {
  const bool single_file = files.contains("tokenizer.json");
  if (!single_file && !(files.contains("vocab.json") && files.contains("merges.txt"))) {
    const std::string lack = origin + " has no tokenizer.json, nor vocab.json with merges.txt";
    if (files.contains("tokenizer_config.json")) throw Unimplemented(lack);
    Refuse(
        "{}; add them, or name the model's tokenizer with tokenizer=ID_OR_FOLDER. Another kind, "
        "such as SentencePiece's tokenizer.model, needs its tokenizer_config.json",
        lack);
  }
  const TokenizerSideFiles side = ReadTokenizerSideFiles(files, origin);
  const std::string place = origin + (single_file ? "/tokenizer.json" : "/vocab.json");
  TokenizerDefinition definition;
  if (single_file) {
    definition = ReadTokenizerJson(files.at("tokenizer.json"), place);
    AddNewTokens(side.added, definition);
    // DeepSeek-R1's distilled models ask for their start token only in tokenizer_config.json.
    if (side.add_bos_token && definition.start_tokens.empty()) {
      definition.start_tokens = At(origin + "/tokenizer_config.json", [&] {
        return RequestedToken(definition, "bos_token", side.bos_token.value_or(kEndOfTextPiece));
      });
      definition.start_is_beside_file = true;
    }
  } else {
    definition = ReadOlderFiles(files, side, origin);
  }
  definition.bos_token = FindNamedToken(definition, side.bos_token.value_or(""));
  definition.eos_token = FindNamedToken(definition, side.eos_token.value_or(""));

  if (!definition.appended_tokens.empty()) {
    Warn(
        fmt::format("{}: the tokenizer's files put the ids [{}] after every text. They are left "
                    "out, since the model is to continue a prompt; to have them, end the prompt "
                    "with their text",
                    origin, fmt::join(definition.appended_tokens, ", ")));
  }
  return At(place, [&] { return Tokenizer(std::move(definition)); });
}

}  // namespace decodelab
