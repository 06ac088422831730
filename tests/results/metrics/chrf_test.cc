#include "decodelab/results/metrics/formulas.h"

#include "support.h"

namespace decodelab {
namespace {

TEST(Chrf, EqualsSacreBleuInBothDirections) {
  struct Case {
    std::string_view first;
    std::string_view second;
    // From sentence_chrf of sacreBLEU 2.6.0, with the first as the hypothesis and then the second.
    double forward;
    double backward;
  };
  const std::vector<Case> cases{
      {"the cat sat on the mat", "a cat sat on a mat", 55.1117030867, 45.654498288},
      {"the cat", "the cat sat on the mat", 27.2533154054, 59.9765041149},
      {"aaaa aaaa", "aaa", 65.5660377358, 32.2505800464},
      {"ab", "abcdefgh", 23.4042553191, 55},
      {"The Cat.", "the cat", 17.1635049684, 15.5514630653},
      {"猫がいる。", "犬がいる", 44.8892519971, 37.7365689866},
      {"naïve\u00a0café\n", "naive cafe", 39.4113756614, 39.4113756614},
      {"a b\tc", "abc", 100, 100},
      {"x", "y", 0, 0},
      {"", "text", 0, 0},
      {"", "", 0, 0},
  };
  std::vector<std::string_view> texts;
  for (const Case& each : cases) texts.insert(texts.end(), {each.first, each.second});
  const std::vector<std::vector<double>> scores = PairwiseChrf(texts);
  for (size_t i = 0; i < cases.size(); ++i) {
    EXPECT_NEAR(100 * scores[2 * i][2 * i + 1], cases[i].forward, 1e-9) << cases[i].first;
    EXPECT_NEAR(100 * scores[2 * i + 1][2 * i], cases[i].backward, 1e-9) << cases[i].first;
  }
}

}  // namespace
}  // namespace decodelab
