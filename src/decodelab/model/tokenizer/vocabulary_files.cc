// Reads the vocabulary and the merges, from tokenizer.json or from vocab.json and merges.txt.
#include <utility>
#include <vector>

#include "decodelab/base/json_builder.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/text_file.h"
#include "decodelab/model/tokenizer/tokenizer_json.h"

namespace decodelab {
namespace {

std::pair<std::string, std::string> SplitMerge(std::string_view line, std::string_view place) {
  const size_t space = line.find(' ');
  if (space == std::string::npos) {
    Refuse("{}: '{:.100}' is not a merge of two pieces; save the tokenizer again", place, line);
  }
  return {std::string(line.substr(0, space)), std::string(line.substr(space + 1))};
}

// Builds a JSON document, but sends the entries of the vocabulary and of the merges straight to a
// BpeDefinition. As JSON values they would take several times the memory and the time.
class VocabularyBuilder : public JsonBuilder {
 public:
  // With `bare`, the whole document is the vocabulary.
  VocabularyBuilder(std::string_view place, bool bare, BpeDefinition& bpe)
      : place_(place), bare_(bare), bpe_(bpe) {}

  bool start_object(size_t size) override {
    if (depth() == 1) in_model_ = last_key() == "model";
    const bool opens_vocabulary = bare_ ? depth() == 0 : InModelAt("vocab");
    JsonBuilder::start_object(size);
    if (opens_vocabulary) section_ = kVocabulary;
    return true;
  }
  bool start_array(size_t size) override {
    if (section_ == kMerges) {
      section_ = kPair;
      pair_.clear();
      return true;
    }
    if (depth() == 1) in_model_ = false;
    const bool opens_merges = InModelAt("merges");
    JsonBuilder::start_array(size);
    if (opens_merges) section_ = kMerges;
    return true;
  }
  bool end_object() override {
    section_ = kOther;
    return JsonBuilder::end_object();
  }
  bool end_array() override {
    if (section_ != kPair) {
      section_ = kOther;
      return JsonBuilder::end_array();
    }
    if (pair_.size() != 2) RefuseEntry();
    bpe_.merges.emplace_back(std::move(pair_[0]), std::move(pair_[1]));
    section_ = kMerges;
    return true;
  }
  bool number_unsigned(uint64_t value) override {
    if (section_ != kVocabulary) return JsonBuilder::number_unsigned(value);
    if (value > kMaxTokenId) RefuseEntry();
    bpe_.vocabulary.insert_or_assign(last_key(), static_cast<Token>(value));
    return true;
  }
  bool string(std::string& value) override {
    if (section_ == kPair) {
      pair_.push_back(value);
    } else if (section_ == kMerges) {
      bpe_.merges.push_back(SplitMerge(value, place_));
    } else {
      return JsonBuilder::string(value);
    }
    return true;
  }

 private:
  enum Section : uint8_t { kOther, kVocabulary, kMerges, kPair };

  [[nodiscard]] std::string Place() const override { return std::string(place_); }
  // Inside the two sections, only a value of the wrong type gets this far.
  void OnValue() override {
    if (section_ != kOther) RefuseEntry();
  }
  [[nodiscard]] bool InModelAt(std::string_view key) const {
    return in_model_ && depth() == 2 && last_key() == key;
  }
  [[noreturn]] void RefuseEntry() const {
    if (section_ == kVocabulary) {
      Refuse("{}: the id of '{:.100}' is not a whole number from 0 to {}; save the tokenizer again",
             place_, last_key(), kMaxTokenId);
    }
    Refuse("{}: merge {} is not two pieces; save the tokenizer again", place_,
           bpe_.merges.size() + 1);
  }

  std::string_view place_;
  bool bare_;
  BpeDefinition& bpe_;
  bool in_model_ = false;
  Section section_ = kOther;
  std::vector<std::string> pair_;
};

}  // namespace

Json ParseTokenizerJson(std::string_view text, const std::string& place, BpeDefinition& bpe) {
  VocabularyBuilder builder(place, false, bpe);
  builder.Parse(text);
  return builder.Take();
}

void ParseVocabJson(std::string_view text, const std::string& place, BpeDefinition& bpe) {
  VocabularyBuilder builder(place, true, bpe);
  builder.Parse(text);
  if (bpe.vocabulary.empty()) Refuse("{}: the vocabulary is missing", place);
}

void ParseMergesTxt(const std::string& text, const std::string& place, BpeDefinition& bpe) {
  for (const std::string& line : Split(DecodeTextFile(text, place), '\n')) {
    if (Trim(line).empty() || line.starts_with("#version")) continue;
    bpe.merges.push_back(SplitMerge(Trim(line), place));
  }
  // The 256 bytes and an end-of-text token need no merges. A larger vocabulary does, or else its
  // other pieces could never be produced.
  if (bpe.merges.empty() && bpe.vocabulary.size() > 257) {
    Refuse("{} is empty; download or save the tokenizer again", place);
  }
}

Token ReadTokenId(const Json& id) {
  if (!id.is_number_unsigned() || id.get<uint64_t>() > kMaxTokenId) {
    Refuse("the token id {:.100} is not a whole number from 0 to {}; save the tokenizer again",
           DumpJson(id), kMaxTokenId);
  }
  return id.get<Token>();
}

}  // namespace decodelab
