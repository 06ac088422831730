#include "decodelab/decoding/transforms/transforms.h"

#include "decodelab/decoding/transforms/softmax.h"
#include "decodelab/model/backends/cpu/kernels/logit_math.h"
#include "support.h"

namespace decodelab {
namespace {

// top_k has a selection of its own. If it broke ties otherwise, top_k=1 would differ from greedy.
TEST(TopK, KeepsTheTokensThatTheEngineRanksFirst) {
  const std::vector<Transform> transforms = BuiltinTransforms();
  const auto top_k = std::ranges::find_if(transforms, [](const Transform& transform) {
    return transform.setting.name == option::kTopK.name;
  });
  ASSERT_NE(top_k, transforms.end());

  // Many ties, and a sixth of the tokens removed already.
  auto random = Seeded(4);
  std::vector<float> row(300);
  for (float& logit : row) {
    const auto level = static_cast<float>(random() % 6);
    logit = level == 0 ? kRemoved : level;
  }
  for (int64_t k = 1; k <= std::ssize(row) + 1; ++k) {
    std::vector<float> expected(row.size(), kRemoved);
    for (const Ranked& entry : Likeliest(row, k)) expected[entry.token] = row[entry.token];
    std::vector<float> logits = row;
    top_k->apply(logits, k, {});
    ASSERT_EQ(logits, expected) << k;
  }
}

// The logits after the transforms of `settings`. The first token is the prompt.
std::vector<float> Transformed(std::vector<float> logits, const Settings& settings,
                               const std::vector<Token>& tokens = {0}, const Strings& pieces = {}) {
  TransformChain(Builtin().transforms(), settings).Apply(logits, {tokens, 1, {}, nullptr, pieces});
  return logits;
}

std::vector<double> ProbabilitiesAfter(const std::vector<float>& p, const Settings& settings) {
  std::vector<double> weights;
  for (const float logit : Transformed(LogsOf(p), settings)) weights.push_back(std::exp(logit));
  return Normalized(weights);
}

auto NearTo(const std::vector<double>& wanted) {
  return testing::Pointwise(testing::DoubleNear(1e-6), wanted);
}

TEST(PLess, KeepsWhatReachesTheSumOfSquaresAfterTheTemperature) {
  Settings on = Settings().Set("p_less", true);
  // The sums are 0.2994 and, at the temperature 0.5, 0.3894.
  EXPECT_THAT(ProbabilitiesAfter({0.4, 0.31, 0.2, 0.05, 0.04}, on),
              NearTo({40 / 71., 31 / 71., 0, 0, 0}));
  EXPECT_THAT(ProbabilitiesAfter({0.25, 0.25, 0.25, 0.25}, on), NearTo({0.25, 0.25, 0.25, 0.25}));
  on.Set(option::kTemperature, 0.5);
  EXPECT_THAT(ProbabilitiesAfter({0.4, 0.31, 0.2, 0.05, 0.04}, on), NearTo({1, 0, 0, 0, 0}));
}

TEST(Xtc, IsTheMixtureOfDroppingTheTopChoicesAndNot) {
  const std::vector<float> p{0.15, 0.5, 0.05, 0.3};
  Settings settings = Settings().Set("xtc_probability", 1.0);
  EXPECT_THAT(ProbabilitiesAfter(p, settings), NearTo({0.75, 0, 0.25, 0}));
  settings.Set("xtc_probability", 0.2);
  EXPECT_THAT(ProbabilitiesAfter(p, settings), NearTo({0.12 + 0.15, 0.4, 0.04 + 0.05, 0.24}));
  settings.Set("xtc_threshold", 0.4);  // Only one token reaches it.
  EXPECT_THAT(ProbabilitiesAfter(p, settings), NearTo({0.15, 0.5, 0.05, 0.3}));
}

TEST(Penalties, CountGeneratedTokensOnly) {
  const Settings settings = Settings().Set("presence_penalty", 0.5).Set("frequency_penalty", 2.0);
  EXPECT_THAT(Transformed({0, 0, 0, 0}, settings, {0, 1, 2, 1}),
              testing::ElementsAre(0, -4.5, -2.5, 0));
}

TEST(Dry, PenalisesEachTokenByTheLongestRepeatThatItWouldExtend) {
  const Strings pieces{"a", "b", "c", "x:", "\n"};
  auto random = Seeded(9);
  size_t penalised = 0;
  for (int round = 0; round < 500; ++round) {
    std::vector<Token> tokens(1 + random() % 30);
    for (Token& token : tokens) token = static_cast<Token>(random() % (random() % 4 == 0 ? 5 : 2));
    const auto allowed = static_cast<int64_t>(1 + random() % 3);

    std::vector<float> wanted(pieces.size());
    for (size_t next = 1; next < tokens.size(); ++next) {
      int64_t length = 0;
      while (std::cmp_less(length, next) &&
             tokens[next - 1 - length] == tokens.end()[-1 - length] &&
             tokens.end()[-1 - length] < 3) {
        ++length;
      }
      if (length < allowed || tokens[next] >= 3) continue;
      const auto penalty = static_cast<float>(0.8 * std::pow(1.75, length - allowed));
      wanted[tokens[next]] = std::min(wanted[tokens[next]], -penalty);
      ++penalised;
    }
    const Settings settings =
        Settings().Set("dry_multiplier", 0.8).Set("dry_allowed_length", allowed);
    ASSERT_EQ(Transformed(std::vector<float>(pieces.size()), settings, tokens, pieces), wanted);
  }
  EXPECT_GT(penalised, 300);
}

TEST(Dry, ABreakerMaySpanTokensAndALongRepeatStaysFinite) {
  Settings settings = Settings().Set("dry_multiplier", 1.0).Set("dry_base", 2.0);
  const std::vector<Token> tokens{0, 1, 2, 2, 0, 0, 1, 2, 2};
  EXPECT_EQ(Transformed({0, 0, 0}, settings, tokens, {"a", "b", "c"})[0], -4);
  settings.Set("dry_sequence_breakers", Strings{"ab"});
  EXPECT_EQ(Transformed({0, 0, 0}, settings, tokens, {"a", "b", "c"})[0], -1);
  EXPECT_TRUE(std::isfinite(Transformed({0, 0}, settings, std::vector<Token>(5000, 1))[1]));
}

// Cells share a distribution only if their chains are alike.
TEST(TransformParameters, TellChainsApart) {
  const ToyBench bench(Builtin(), ToyModel::Random(4, 1));
  const Settings one = CellSettings("ancestral", 8, 5).Set("xtc_probability", 0.9);
  const Settings other = Settings(one).Set("xtc_threshold", 0.3);
  const auto together = bench.Run({one, other}, 1, {}).sets;
  EXPECT_EQ(together[0], bench.Run(one));
  EXPECT_EQ(together[1], bench.Run(other));
  EXPECT_NE(together[0], together[1]);
}

}  // namespace
}  // namespace decodelab
