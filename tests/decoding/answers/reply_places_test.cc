#include "decodelab/decoding/answers/reply_places.h"

#include "decodelab/base/strings.h"
#include "support.h"

namespace decodelab {
namespace {

// `text` has | between its tokens. The result has | before each place instead.
std::string MarkPlaces(const char* rule, const std::string& text) {
  const Strings tokens = Split(text, '|');
  const std::vector<std::string_view> pieces(tokens.begin(), tokens.end());
  const std::vector<size_t> places =
      ForkPlaces(Settings().Set(option::kForkAt, rule)).In(pieces, {});
  std::string marked;
  for (size_t i = 0; i < tokens.size(); ++i) {
    marked += (std::ranges::count(places, i) > 0 ? "|" : "") + tokens[i];
  }
  return marked;
}

TEST(ForkPlaces, ASentenceEndsAtItsMarkOrAtItsLine) {
  EXPECT_EQ(MarkPlaces("sentence", "It| is| 3|.|5|.| So|?\"| Yes|."), "|It is 3.5.| So?\"| Yes.");
  EXPECT_EQ(MarkPlaces("sentence", "Steps|:|\n|1|.| Add| 2|.|\n|\n|2|.| Stop"),
            "|Steps:\n|1. Add 2.\n\n|2. Stop");
  EXPECT_EQ(MarkPlaces("sentence", "好|\xE3\x80|\x82|是"), "|好。|是");
}

TEST(ForkPlaces, BlankLinesStayWithTheLineBefore) {
  EXPECT_EQ(MarkPlaces("line", "\n|a|.| b|.\n\n|c|\n|\n| |d|\n"), "|\na. b.\n\n|c\n\n| d\n");
}

TEST(ForkPlaces, ANumberIsAStride) {
  EXPECT_EQ(MarkPlaces("2", "a|b|c|d"), "|ab|cd");
  for (const char* bad : {"0", "-3", "1.5", "word", ""}) {
    EXPECT_THROW(MarkPlaces(bad, "a"), UserError) << bad;
  }
}

}  // namespace
}  // namespace decodelab
