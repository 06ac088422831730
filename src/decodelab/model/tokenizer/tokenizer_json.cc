#include "decodelab/model/tokenizer/tokenizer_json.h"

#include <algorithm>
#include <functional>
#include <map>
#include <vector>

#include "decodelab/base/arithmetic.h"
#include "decodelab/base/strings.h"

namespace decodelab {
namespace {

// Each step takes a pass over the text. Published tokenizers have fewer than ten.
constexpr size_t kMaxSequenceSteps = 32;
// How many times longer the steps together may make a text. Published tokenizers reach 12 at most.
constexpr size_t kMaxGrowth = 64;

std::string TypeOf(const Json& component) { return component.at("type").get<std::string>(); }

[[noreturn]] void RefuseType(const Json& component) {
  RefuseTokenizerFeature(fmt::format("the type '{:.100}'", TypeOf(component)));
}

void Flatten(const Json& component, const char* list_key, std::vector<const Json*>& steps) {
  if (TypeOf(component) != "Sequence") {
    steps.push_back(&component);
    return;
  }
  for (const Json& step : component.at(list_key)) Flatten(step, list_key, steps);
}

// Calls `read` for the component under `key`, or for each of its steps if it is a Sequence, whose
// list is under `list_key`.
void ForEachStep(const Json& json, const char* key, const char* list_key,
                 const std::function<void(const Json&)>& read) {
  if (!IsSetIn(json, key)) return;
  ReadingJson(key, [&] {
    At(key, [&] {
      std::vector<const Json*> steps;
      Flatten(json.at(key), list_key, steps);
      if (steps.size() > kMaxSequenceSteps) {
        RefuseTokenizerFeature(fmt::format("a Sequence of over {} steps", kMaxSequenceSteps));
      }
      for (const Json* step : steps) read(*step);
    });
  });
}

template <class T>
T ReadChoice(const std::string& name, std::string_view what,
             const std::map<std::string, T>& known) {
  const auto it = known.find(name);
  if (it == known.end()) RefuseTokenizerFeature(fmt::format("{} '{:.100}'", what, name));
  return it->second;
}

std::string ReplacedLiteral(const Json& replace) {
  const Json& pattern = replace.at("pattern");
  if (pattern.contains("Regex")) RefuseTokenizerFeature("Replace with a Regex");
  auto literal = pattern.at("String").get<std::string>();
  if (literal.empty()) RefuseTokenizerFeature("Replace with an empty String");
  return literal;
}

// Bounds how many times longer a chain of Prepend and Replace steps can make a text.
class GrowthLimit {
 public:
  void Count(size_t bytes_before, size_t bytes_after) {
    growth_ *= std::max<size_t>(CeilDiv(bytes_after, bytes_before), 1);
    if (growth_ > kMaxGrowth) {
      RefuseTokenizerFeature(fmt::format("making a text over {} times as long", kMaxGrowth));
    }
  }

 private:
  size_t growth_ = 1;
};

NormalizerStep ReadNormalizerStep(const Json& json) {
  const std::string type = TypeOf(json);
  if (type == "NFC") return {NormalizerStep::kNfc};
  if (type == "Prepend") return {NormalizerStep::kPrepend, json.at("prepend").get<std::string>()};
  if (type != "Replace") RefuseType(json);
  return {NormalizerStep::kReplace, json.at("content").get<std::string>(), ReplacedLiteral(json)};
}

std::vector<NormalizerStep> ReadNormalizer(const Json& json) {
  std::vector<NormalizerStep> steps;
  GrowthLimit limit;
  ForEachStep(json, "normalizer", "normalizers", [&](const Json& item) {
    const NormalizerStep& step = steps.emplace_back(ReadNormalizerStep(item));
    if (step.kind == NormalizerStep::kPrepend) limit.Count(1, 1 + step.content.size());
    if (step.kind == NormalizerStep::kReplace) {
      limit.Count(step.literal.size(), step.content.size());
    }
  });
  return steps;
}

SplitStep ReadSplit(const Json& json) {
  const Json& pattern = json.at("pattern");
  const std::string source = pattern.contains("Regex")
                                 ? PcreFromOniguruma(pattern.at("Regex").get<std::string>())
                                 : PcreFromLiteral(pattern.at("String").get<std::string>());
  const auto behavior =
      ReadChoice<SplitStep::Behavior>(json.at("behavior").get<std::string>(), "the Split behavior",
                                      {{"Isolated", SplitStep::kIsolated},
                                       {"Removed", SplitStep::kRemoved},
                                       {"MergedWithPrevious", SplitStep::kMergedWithPrevious}});
  return SplitStep(source, behavior, ReadFlag(json, "invert"));
}

void ReadMetaspace(const Json& json, std::vector<PreTokenizerStep>& steps) {
  const auto replacement = json.at("replacement").get<std::string>();
  if (replacement.empty() || FirstCharacter(replacement) != replacement) {
    RefuseTokenizerFeature("a Metaspace replacement that is not one character");
  }
  auto prepend = ReadChoice<MetaspaceStep::Prepend>(json.value("prepend_scheme", "always"),
                                                    "the Metaspace prepend_scheme",
                                                    {{"always", MetaspaceStep::kAlways},
                                                     {"first", MetaspaceStep::kFirst},
                                                     {"never", MetaspaceStep::kNever}});
  if (!ReadFlag(json, "add_prefix_space", true)) prepend = MetaspaceStep::kNever;  // The older key.
  steps.emplace_back(MetaspaceStep{replacement, prepend});
  if (ReadFlag(json, "split", true)) {
    steps.emplace_back(SplitStep(fmt::format("{0}[^{0}]*", PcreFromLiteral(replacement))));
  }
}

void ReadPreTokenizerStep(const Json& json, std::vector<PreTokenizerStep>& steps) {
  const std::string type = TypeOf(json);
  if (type == "ByteLevel") {
    if (IsByteLevel(steps)) RefuseTokenizerFeature("a second ByteLevel");
    const std::vector<PreTokenizerStep> parts =
        ByteLevelSteps(ReadFlag(json, "add_prefix_space"), ReadFlag(json, "use_regex", true));
    steps.insert(steps.end(), parts.begin(), parts.end());
  } else if (type == "Digits") {
    steps.emplace_back(SplitStep(ReadFlag(json, "individual_digits") ? R"(\p{N})" : R"(\p{N}+)"));
  } else if (type == "Split") {
    steps.emplace_back(ReadSplit(json));
  } else if (type == "Metaspace") {
    ReadMetaspace(json, steps);
  } else {
    RefuseType(json);
  }
}

void ReadBpeOptions(const Json& model, BpeDefinition& bpe) {
  // Older files name no type. Of the types, only BPE has merges.
  if (model.value("type", "BPE") != "BPE") RefuseType(model);
  if (!model.contains("merges")) RefuseTokenizerFeature("a model without merges");
  if (!model.at("merges").is_array()) Refuse("merges is not a list; save the tokenizer again");
  if (bpe.vocabulary.empty()) Refuse("the vocabulary is missing; save the tokenizer again");
  for (const char* key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    if (IsSetIn(model, key)) RefuseTokenizerFeature(key);
  }
  bpe.ignore_merges = ReadFlag(model, "ignore_merges");
  bpe.byte_fallback = ReadFlag(model, "byte_fallback");
  bpe.fuse_unk = ReadFlag(model, "fuse_unk");
  if (IsSetIn(model, "unk_token")) bpe.unk_token = model.at("unk_token").get<std::string>();
}

void ReadTemplate(const Json& json, TokenizerDefinition& definition) {
  std::vector<Token> before;
  std::vector<Token> after;
  int texts = 0;
  for (const Json& item : json.at("single")) {
    if (item.contains("Sequence")) {
      ++texts;
      continue;
    }
    const auto name = item.at("SpecialToken").at("id").get<std::string>();
    for (const Json& id : json.at("special_tokens").at(name).at("ids")) {
      (texts == 0 ? before : after).push_back(ReadTokenId(id));
    }
  }
  if (texts != 1) RefuseTokenizerFeature("a TemplateProcessing that does not hold the text once");
  if (!definition.start_tokens.empty() || !definition.appended_tokens.empty()) {
    RefuseTokenizerFeature("a second TemplateProcessing");
  }
  definition.start_tokens = before;
  definition.appended_tokens = after;
}

void ReadPostProcessorStep(const Json& json, TokenizerDefinition& definition) {
  const std::string type = TypeOf(json);
  if (type == "TemplateProcessing") {
    ReadTemplate(json, definition);
  } else if (type != "ByteLevel") {  // ByteLevel only trims offsets, which we do not use.
    RefuseType(json);
  }
}

void ReadStrip(const Json& json, PieceDecoder& decoder) {
  const int start = json.at("start").get<int>();
  if (json.at("content") != " " || start > 1 || json.at("stop") != 0) {
    RefuseTokenizerFeature("a Strip of anything but one first space");
  }
  decoder.strips_first_space = start == 1;
}

// In any other order, a token's bytes could depend on its neighbours.
bool DecoderStepMayFollow(const std::string& type, const std::string& previous) {
  if (type == "ByteLevel") return previous.empty();
  if (type == "Replace" || type == "ByteFallback") return previous.empty() || previous == "Replace";
  if (type == "Strip") return previous == "Fuse";
  return previous != "Strip";
}

PieceDecoder ReadDecoder(const Json& json, bool byte_level) {
  PieceDecoder decoder;
  std::string previous;
  GrowthLimit limit;
  ForEachStep(json, "decoder", "decoders", [&](const Json& step) {
    const std::string type = TypeOf(step);
    if (type == "ByteLevel") {
      decoder.byte_level = true;
    } else if (type == "Replace") {
      const auto& [literal, content] = decoder.replacements.emplace_back(
          ReplacedLiteral(step), step.at("content").get<std::string>());
      limit.Count(literal.size(), content.size());
    } else if (type == "ByteFallback") {
      decoder.byte_fallback = true;
    } else if (type == "Strip") {
      ReadStrip(step, decoder);
    } else if (type != "Fuse") {
      RefuseType(step);
    }
    if (!DecoderStepMayFollow(type, previous) || previous == "ByteLevel") {
      RefuseTokenizerFeature(
          fmt::format("{} after {}", type, previous.empty() ? "no other step" : previous));
    }
    previous = type;
  });
  if (!previous.empty()) return decoder;
  if (!byte_level) RefuseTokenizerFeature("a tokenizer with neither ByteLevel nor a decoder");
  return {.byte_level = true};
}

// The keys `truncation` and `padding` only shape batches in Python, so they are not read.
void ReadComponents(const Json& json, TokenizerDefinition& definition) {
  const Json& model = json.at("model");
  At("model", [&] { ReadBpeOptions(model, definition.bpe); });
  definition.normalizer = ReadNormalizer(json);
  ForEachStep(json, "pre_tokenizer", "pretokenizers",
              [&](const Json& step) { ReadPreTokenizerStep(step, definition.pre_tokenizer); });
  ForEachStep(json, "post_processor", "processors",
              [&](const Json& step) { ReadPostProcessorStep(step, definition); });
  definition.decoder = ReadDecoder(json, IsByteLevel(definition.pre_tokenizer));
  if (!IsSetIn(json, "added_tokens")) return;
  // An added token keeps the id that the file gives it. The tokenizers library numbers them afresh,
  // which gives other ids only for a file that was edited by hand.
  for (const Json& token : json.at("added_tokens")) {
    definition.added.push_back(ReadAddedToken(token, ReadTokenId(token.at("id"))));
  }
}

}  // namespace

TokenizerDefinition ReadTokenizerJson(std::string_view text, const std::string& place) {
  TokenizerDefinition definition;
  const Json json = ParseTokenizerJson(text, place, definition.bpe);
  ReadingJson(place, [&] { At(place, [&] { ReadComponents(json, definition); }); });
  return definition;
}

AddedToken ReadAddedToken(const Json& json, Token id, bool special_by_default) {
  const bool special = ReadFlag(json, "special", special_by_default);
  return {.text = json.at("content").get<std::string>(),
          .id = id,
          .normalized = ReadFlag(json, "normalized", !special),
          .lstrip = ReadFlag(json, "lstrip"),
          .rstrip = ReadFlag(json, "rstrip"),
          .single_word = ReadFlag(json, "single_word")};
}

bool ReadFlag(const Json& object, const char* key, bool otherwise) {
  const auto it = object.find(key);
  if (it == object.end() || it->is_null()) return otherwise;
  if (!it->is_boolean()) Refuse("{} must be true or false, not {:.100}", key, DumpJson(*it));
  return it->get<bool>();
}

bool IsSetIn(const Json& object, const char* key) {
  static const Json kUnset{nullptr, false, "", 0};
  const auto it = object.find(key);
  return it != object.end() && std::ranges::count(kUnset, *it) == 0;
}

}  // namespace decodelab
