// What each part of tokenizer.json does. tests/peers/test_tokenizers.py checks them at random too.
#include <gmock/gmock.h>

#include <set>
#include <string>
#include <vector>

#include "decodelab/base/errors.h"
#include "decodelab/model/tokenizer/pre_tokenizer.h"
#include "model/tokenizer/small_files.h"

namespace decodelab {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::string_view kNfcPatch = R"({"normalizer": {"type": "NFC"}})";
constexpr std::string_view kNormalized = R"({"normalized": true})";

std::string Repeated(std::string_view text, size_t times) {
  std::string result;
  for (size_t i = 0; i < times; ++i) result += text;
  return result;
}

std::string WordsAfter(const std::vector<PreTokenizerStep>& steps, std::string_view text) {
  std::vector<std::string> words;
  ForEachWord(steps, text, StretchStart::kText,
              [&](std::string_view word) { words.emplace_back(word); });
  return fmt::to_string(fmt::join(words, "|"));
}

TEST(AddedTokens, TheLeftmostWinsAndThenTheLongest) {
  const Tokenizer tokenizer = SmallFile::ByteLevel().Added("ab").Added("abc").Added("bcde").Open();
  EXPECT_EQ(Barred(tokenizer, "abcde abd"), "abc|d|e| |ab|d");
}

TEST(AddedTokens, ThoseThatAreNotNormalizedAreCutOutFirst) {
  const Tokenizer tokenizer = SmallFile::ByteLevel().Added("abc", kNormalized).Added("cd").Open();
  EXPECT_EQ(Barred(tokenizer, "abcd abc"), "a|b|cd| |abc");
}

TEST(AddedTokens, EachStretchIsNormalizedAloneAndThenSearched) {
  const Tokenizer tokenizer =
      SmallFile::ByteLevel().With(kNfcPatch).Added("<e").Added("é", kNormalized).Open();
  EXPECT_THAT(tokenizer.Encode("e\u0301"), ElementsAre(257));
  EXPECT_THAT(tokenizer.Encode("<e\u0301"), ElementsAre(256, 0xCC, 0x81));
}

TEST(AddedTokens, MayBeRunsOfSpaces) {
  const Tokenizer tokenizer =
      SmallFile::ByteLevel().Added("  ", kNormalized).Added("   ", kNormalized).Open();
  EXPECT_EQ(Barred(tokenizer, "a     b    c"), "a|   |  |b|   | |c");
}

TEST(AddedTokens, MaySwallowSpaceOrAvoidWords) {
  const Tokenizer tokenizer = SmallFile::ByteLevel()
                                  .Added("<l>", R"({"lstrip": true})")
                                  .Added("<r>", R"({"rstrip": true})")
                                  .Added("on", R"({"single_word": true})")
                                  .Open();
  EXPECT_EQ(Barred(tokenizer, "a \n<l> b <r>\u3000\nc"), "a|<l>| |b| |<r>|c");
  EXPECT_EQ(Barred(tokenizer, "on,ton,on_"), "on|,|t|o|n|,|o|n|_");
}

TEST(MissingBytes, AreRefusedAndNotDropped) {
  const Tokenizer tokenizer =
      SmallFile::ByteLevel().With(R"({"model": {"vocab": {"Ą": null}}})").Open();
  EXPECT_EQ(Barred(tokenizer, "ab"), "a|b");
  EXPECT_THAT([&] { return tokenizer.Encode("a\x04"); },
              ThrowsMessage<UserError>(HasSubstr("no token for byte 0x04")));
}

TEST(Nfc, ComposesAndOrdersMarksSoDecodingGivesOtherBytes) {
  const Tokenizer tokenizer = SmallFile::ByteLevel().With(kNfcPatch).Open();
  const auto through = [&](std::string_view text) {
    return tokenizer.Decode(tokenizer.Encode(text));
  };
  EXPECT_EQ(through("cafe\u0301 \u212b"), "caf\u00e9 \u00c5");
  EXPECT_EQ(through("q\u0307\u0323"), "q\u0323\u0307");
  EXPECT_EQ(through("\u1112\u1161\u11ab"), "\ud55c");
  EXPECT_EQ(through("\u0958"), "\u0915\u093c");  // Unicode excludes it from composition.
  EXPECT_EQ(through("e\xff\u0301"), "e\xff\u0301");
}

TEST(Split, DoesNotTakeTheMongolianVowelSeparatorForSpace) {
  const std::vector<PreTokenizerStep> steps{SplitStep(PcreFromOniguruma(R"(\s)"))};
  EXPECT_EQ(WordsAfter(steps, "a\u180eb\u3000c"), "a\u180eb|\u3000|c");
}

TEST(Split, IsolatesRemovesOrMergesEachMatch) {
  const auto words = [](SplitStep::Behavior behavior, bool invert) {
    return WordsAfter({SplitStep(PcreFromLiteral("."), behavior, invert)}, "ab..c.");
  };
  EXPECT_EQ(words(SplitStep::kIsolated, false), "ab|.|.|c|.");
  EXPECT_EQ(words(SplitStep::kRemoved, false), "ab|c");
  EXPECT_EQ(words(SplitStep::kRemoved, true), ".|.|.");
  EXPECT_EQ(words(SplitStep::kMergedWithPrevious, false), "ab.|.|c.");
}

// SmolLM2's pre-tokenizer: the pattern cannot see the digit, so it leaves the two spaces together.
TEST(Split, LookaheadStopsAtTheEndOfAnEarlierSplit) {
  SmallFile file = SmallFile::ByteLevel().Merge("Ġ", "Ġ");
  file.With(R"({"pre_tokenizer": {"pretokenizers": [{"type": "ByteLevel"}]}})");
  EXPECT_EQ(Barred(file.Open(), "=  5"), "=| | |5");
  file.With(R"({"pre_tokenizer": {"pretokenizers": [
    {"type": "Digits", "individual_digits": true}, {"type": "ByteLevel"}]}})");
  EXPECT_EQ(Barred(file.Open(), "=  5"), "=|  |5");
}

TEST(Digits, AreAllOfUnicodesNumbers) {
  SmallFile file = SmallFile::ByteLevel().Merge("Â", "½").Merge("1", "Â½").Merge("a", "Â½");
  EXPECT_EQ(Barred(file.Open(), "a½ 1½"), "a½| |1½");
  EXPECT_EQ(Barred(file.Split(R"({"type": "Digits"})").Open(), "a½ 1½"), "a|½| |1½");
  file.Split(R"({"type": "Digits", "individual_digits": true})");
  EXPECT_EQ(Barred(file.Open(), "a½ 1½"), "a|½| |1|½");
}

TEST(Bpe, IgnoreMergesTakesOnlyAWholeWord) {
  SmallFile file = SmallFile::ByteLevel().Merge("a", "b").Piece("abc");
  EXPECT_EQ(Barred(file.Open(), "abc"), "ab|c");
  file.With(R"({"model": {"ignore_merges": true}})");
  EXPECT_EQ(Barred(file.Open(), "abc"), "abc");
  EXPECT_EQ(Barred(file.Open(), "abcd"), "ab|c|d");
}

TEST(ByteFallback, StartsFromCharactersAndSpellsTheOthersInBytes) {
  const Tokenizer tokenizer = SmallFile::ByteFallback().Open();
  EXPECT_THAT(tokenizer.Encode("éü\xff"), ElementsAre(259, 0xC3, 0xBC, 0xFF));
  EXPECT_EQ(tokenizer.Decode(tokenizer.Encode("éü\xff")), "éü\xff");
}

TEST(ByteFallback, MergesAcrossSpaces) {
  EXPECT_EQ(Barred(SmallFile::ByteFallback().Merge("▁a", "▁a").Metaspace().Open(), "a a"), " a a");
}

TEST(ByteFallback, WithoutItOtherCharactersAreUnknown) {
  SmallFile file = SmallFile::ByteFallback().With(R"({"model": {"byte_fallback": false}})");
  EXPECT_THAT(file.Open().Encode("xya"), ElementsAre(kSmallUnk, 257));
  file.With(R"({"model": {"fuse_unk": false}})");
  EXPECT_THAT(file.Open().Encode("xya"), ElementsAre(kSmallUnk, kSmallUnk, 257));
}

TEST(FirstSpace, PrependPutsItBeforeEveryStretch) {
  const Tokenizer tokenizer = SmallFile::ByteFallback().Prepend().Open();
  EXPECT_EQ(Barred(tokenizer, "a<s>a"), " a|<s>| a");
  EXPECT_EQ(Barred(tokenizer, " a"), " | a");
  EXPECT_EQ(Barred(tokenizer, ""), "");
}

TEST(FirstSpace, MetaspacePutsItOnlyAtAStartThatHasNone) {
  const Tokenizer tokenizer = SmallFile::ByteFallback().Metaspace().Open();
  EXPECT_EQ(Barred(tokenizer, "a<s>a"), " a|<s>|a");
  EXPECT_EQ(Barred(tokenizer, " a"), " a");
  EXPECT_EQ(Barred(tokenizer, "<s>a"), "<s>|a");
}

TEST(FirstSpace, TheDecodersSettingAddsNone) {
  SmallFile file = SmallFile::ByteLevel();
  file.With(R"({"decoder": {"type": "ByteLevel", "add_prefix_space": true},
                "post_processor": {"type": "ByteLevel", "add_prefix_space": true}})");
  EXPECT_EQ(Barred(file.Open(), "a"), "a");
}

TEST(FirstSpace, AContinuationGetsNeitherItNorAStartToken) {
  const std::string prefix =
      R"({"pre_tokenizer": {"pretokenizers": [{"type": "ByteLevel", "add_prefix_space": true}]}})";
  for (SmallFile file : {SmallFile::ByteFallback().Prepend(), SmallFile::ByteFallback().Metaspace(),
                         SmallFile::ByteLevel().Merge("Ġ", "a").With(prefix)}) {
    const Tokenizer tokenizer = file.StartsWith('^').Open();
    EXPECT_EQ(Barred(tokenizer, "a a", TextKind::kPrompt), "^| a| a");
    EXPECT_EQ(Barred(tokenizer, "a a", TextKind::kChat), " a| a");
    EXPECT_EQ(Barred(tokenizer, "a a", TextKind::kContinuation), "a| a");
  }
}

TEST(FirstSpace, IsNeverStrippedFromAContinuation) {
  const Tokenizer tokenizer = SmallFile::ByteFallback().Prepend().Open();
  const std::vector<Token> tokens = tokenizer.Encode(" a");
  EXPECT_EQ(tokenizer.Decode(tokens, TextKind::kPrompt), " a");
  EXPECT_EQ(tokenizer.Decode(tokens), "  a");
}

TEST(StartTokens, ComeOnce) {
  const Tokenizer tokenizer = SmallFile::ByteFallback().StartsWith(kSmallStart).Open();
  EXPECT_EQ(Barred(tokenizer, ""), "<s>");
  EXPECT_EQ(Barred(tokenizer, "a<s>"), "<s>|a|<s>");
  EXPECT_EQ(Barred(tokenizer, "<s>a"), "<s>|a");
}

TEST(StartTokens, ComeFromTheSideFilesIfATokenizerJsonHasNone) {
  const Tokenizer tokenizer = SmallFile::ByteFallback().Open(
      {{"tokenizer_config.json", R"({"add_bos_token": true, "bos_token": "<s>"})"}});
  EXPECT_EQ(Barred(tokenizer, "a"), "<s>|a");
  EXPECT_EQ(tokenizer.bos_token(), kSmallStart);
}

TEST(PaddedRows, HaveNoBytes) {
  Tokenizer tokenizer = SmallFile::ByteLevel().Open();
  const std::vector<Token> tokens{'a', 299, 'b'};
  EXPECT_THROW(static_cast<void>(tokenizer.Decode(tokens)), UserError);
  tokenizer.AllowIdsBelow(300);
  EXPECT_EQ(tokenizer.Decode(tokens), "ab");
}

// Stored results are found by this hash, so two tokenizers that differ must not share it.
TEST(TokenizerHash, ChangesWithEachSetting) {
  const auto bytes = SmallFile::ByteLevel;
  const auto fallback = SmallFile::ByteFallback;
  const std::vector<SmallFile> files{
      bytes(),
      bytes().With(R"({"pre_tokenizer": {"pretokenizers": [{"type": "ByteLevel"}]}})"),
      bytes().With(kNfcPatch),
      bytes().With(R"({"model": {"ignore_merges": true}})"),
      bytes().Split(R"({"type": "Digits"})"),
      bytes().Split(R"({"type": "Digits", "individual_digits": true})"),
      bytes().StartsWith(1),
      bytes().StartsWith(2),
      bytes().Merge("a", "b"),
      bytes().Added("ab"),
      bytes().Added("ab", R"({"lstrip": true})"),
      bytes().Added("ab", R"({"rstrip": true})"),
      bytes().Added("ab", R"({"single_word": true})"),
      bytes().Added("ab").Added("bc"),
      bytes().Added("ab", kNormalized).Added("bc"),
      fallback(),
      fallback().Prepend(),
      fallback().Metaspace(),
      fallback().Metaspace().With(R"({"pre_tokenizer": {"prepend_scheme": "always"}})"),
      fallback().With(R"({"model": {"byte_fallback": false}})"),
      fallback().With(R"({"model": {"byte_fallback": false, "fuse_unk": false}})")};
  std::set<std::string> hashes;
  for (const SmallFile& file : files) {
    EXPECT_TRUE(hashes.insert(file.Open().hash()).second) << "file " << hashes.size();
  }
}

// Each of these would take minutes or hours if the work grew with the square of the size.

TEST(LongText, AMegabyteIsOneWordInTheFallbackForm) {
  const Tokenizer tokenizer = SmallFile::ByteFallback().Merge("a", "b").Merge("ab", "ab").Open();
  EXPECT_EQ(tokenizer.Encode(Repeated("ab", 500'000)), std::vector<Token>(250'000, 264));
}

TEST(LongText, ARunOfMarksIsSorted) {
  const Tokenizer tokenizer = SmallFile::ByteLevel().With(kNfcPatch).Open();
  const std::string text = tokenizer.Decode(tokenizer.Encode(Repeated("\u0307\u0323", 100'000)));
  EXPECT_TRUE(text == Repeated("\u0323", 100'000) + Repeated("\u0307", 100'000));
}

TEST(LongText, SpaceIsSwallowedOnce) {
  const Tokenizer tokenizer =
      SmallFile::ByteLevel().Added(" ", R"({"rstrip": true})").Added("\n", "{}").Open();
  EXPECT_EQ(tokenizer.Encode(Repeated(" \n", 100'000)).size(), 200'000);
}

TEST(LongText, ThousandsOfAddedTokensShareTheirStart) {
  SmallFile file = SmallFile::ByteLevel();
  for (int i = 0; i < 10'000; ++i) file.Added(fmt::format("<unused{}>", i));
  const std::vector<Token> tokens = file.Open().Encode(std::string(500'000, '<') + "unused9999>");
  EXPECT_EQ(tokens.size(), 500'000);
  EXPECT_EQ(tokens.back(), 256 + 9999);
}

}  // namespace
}  // namespace decodelab
