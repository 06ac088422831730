#include "decodelab/tokenizer/tokenizer_files.h"

#include "decodelab/base/json.h"
#include "decodelab/base/strings.h"
#include "decodelab/system/text_file.h"

namespace decodelab {
namespace {

// Json keeps keys in their order, at the price of a linear search for each one. That is too slow
// for a vocabulary.
using BigJson = nlohmann::json;

void ReadVocabulary(const BigJson& vocabulary, BpeDefinition& definition) {
  if (!vocabulary.is_object() || vocabulary.empty()) Refuse("the vocabulary is missing");
  for (const auto& [piece, id] : vocabulary.items()) {
    definition.pieces.emplace_back(piece, id.get<Token>());
  }
}

std::pair<std::string, std::string> SplitMerge(const std::string& line) {
  const size_t space = line.find(' ');
  if (space == std::string::npos) Refuse("'{}' is not a merge of two pieces", line);
  return {line.substr(0, space), line.substr(space + 1)};
}

// Whether `key` is present, with a value other than null, false, "" or 0.
bool IsSet(const BigJson& object, const char* key) {
  const auto it = object.find(key);
  static const BigJson kUnset{nullptr, false, "", 0};
  return it != object.end() && std::ranges::count(kUnset, *it) == 0;
}

void RefuseIf(bool unsupported, std::string_view what) {
  if (!unsupported) return;
  Refuse(
      "{} is not implemented; only GPT-2's byte-level BPE is. Name such a tokenizer with "
      "`tokenizer`",
      what);
}

BpeDefinition FromTokenizerJson(const BigJson& json) {
  const BigJson& model = json.at("model");
  const BigJson pre_tokenizer =
      IsSet(json, "pre_tokenizer") ? json["pre_tokenizer"] : BigJson::object();
  RefuseIf(model.value("type", "BPE") != "BPE", "this type of tokenizer");
  RefuseIf(IsSet(json, "normalizer"), "a normalizer");
  RefuseIf(
      pre_tokenizer.value("type", "") != "ByteLevel" || !pre_tokenizer.value("use_regex", true),
      "this pre_tokenizer");
  RefuseIf(IsSet(pre_tokenizer, "add_prefix_space"), "add_prefix_space");
  for (const char* key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix",
                          "byte_fallback", "ignore_merges"}) {
    RefuseIf(IsSet(model, key), key);
  }

  BpeDefinition definition;
  ReadVocabulary(model.at("vocab"), definition);
  for (const BigJson& merge : model.at("merges")) {
    definition.merges.push_back(merge.is_string()
                                    ? SplitMerge(merge.get<std::string>())
                                    : merge.get<std::pair<std::string, std::string>>());
  }
  for (const BigJson& added : json.value("added_tokens", BigJson::array())) {
    for (const char* key : {"lstrip", "rstrip", "single_word"}) {
      RefuseIf(IsSet(added, key), fmt::format("{} on an added token", key));
    }
    definition.added.emplace_back(added.at("content"), added.at("id"));
  }
  return definition;
}

BpeDefinition FromVocabularyAndMerges(const BigJson& vocabulary, const std::string& merges) {
  BpeDefinition definition;
  ReadVocabulary(vocabulary, definition);
  for (const std::string& line : Split(DecodeTextFile(merges, "merges.txt"), '\n')) {
    if (Trim(line).empty() || line.starts_with("#version")) continue;
    definition.merges.push_back(SplitMerge(std::string(Trim(line))));
  }
  // The 256 bytes and an end-of-text token need no merges. A larger vocabulary does, or else its
  // other pieces could never be produced.
  if (definition.merges.empty() && definition.pieces.size() > 257) {
    Refuse("merges.txt is empty; download or save the tokenizer again");
  }
  if (const auto end = vocabulary.find("<|endoftext|>"); end != vocabulary.end()) {
    definition.added.emplace_back(end.key(), end->get<Token>());
  }
  return definition;
}

}  // namespace

Tokenizer ParseTokenizer(const TokenizerFiles& files, const std::string& origin) {
  const bool single_file = files.contains("tokenizer.json");
  if (!single_file && !(files.contains("vocab.json") && files.contains("merges.txt"))) {
    Refuse(
        "{} has no tokenizer.json, nor vocab.json with merges.txt; add them, or name a "
        "tokenizer, such as tokenizer=openai-community/gpt2",
        origin);
  }
  const std::string name = single_file ? "tokenizer.json" : "vocab.json";
  const std::string place = origin + "/" + name;
  const auto json = ParseJson<BigJson>(files.at(name), place);
  return ReadingJson(place, [&] {
    return At(place, [&] {
      if (single_file) return Tokenizer(FromTokenizerJson(json));
      return Tokenizer(FromVocabularyAndMerges(json, files.at("merges.txt")));
    });
  });
}

}  // namespace decodelab
