// An entry replaces the one that has its name, and a setting that clashes with a key is refused.
#include "decodelab/experiment/cell.h"
#include "support.h"

namespace decodelab {
namespace {

Task<Prefixes> JustTheRoot(Search& search) { co_return Prefixes(1, search.root()); }
void LeaveLogits(std::span<float> /*logits*/, double /*value*/, const History& /*history*/) {}
std::optional<double> AlwaysOne(const SampleSet& /*set*/) { return 1; }
std::optional<double> ScoreOne(const Sample&, const PromptInfo&, const Settings&) { return 1; }

// The message with which `registry` is refused, or nothing.
std::string ClashIn(const Registry& registry) {
  try {
    const Keys keys(registry);
    return "";
  } catch (const UserError& error) {
    return error.what();
  }
}

TEST(Names, AStrategyReplacesTheOneOfItsName) {
  for (const Strategy& builtin : Builtin().strategies()) {
    Registry registry = Builtin();
    registry.Add(Strategy{.name = builtin.name, .summary = "Mine.", .run = JustTheRoot});
    EXPECT_EQ(registry.FindStrategy(builtin.name).summary, "Mine.");
    EXPECT_EQ(registry.strategies().size(), Builtin().strategies().size());
    EXPECT_FALSE(registry.IsBuiltin(registry.FindStrategy(builtin.name)));
    EXPECT_EQ(ClashIn(registry), "");
  }
}

TEST(Names, ATransformReplacesTheOneOfItsNameUnlessTheEngineReadsThat) {
  for (const Transform& builtin : Builtin().transforms()) {
    const std::string& name = builtin.setting.name;
    const Transform mine(Option<double>{name, 0, "Mine."}, LeaveLogits);
    Registry registry = Builtin();
    if (name == "temperature" || name == "top_k") {
      EXPECT_THROW(registry.Add(mine), UserError);
      continue;
    }
    EXPECT_EQ(Keys(registry.Add(mine)).Find(name).setting.help, "Mine.");
    EXPECT_EQ(registry.transforms().size(), Builtin().transforms().size());
    EXPECT_FALSE(registry.IsBuiltin(mine));
  }
}

TEST(Names, AStrategyWithTheNameOfATransformLeavesThatBuiltIn) {
  Registry registry = Builtin();
  registry.Add(Strategy{.name = "top_p", .run = JustTheRoot});
  for (const Transform& each : registry.transforms()) EXPECT_TRUE(registry.IsBuiltin(each));
}

TEST(Names, MetricsAndScorersReplaceEachOther) {
  Registry registry = Builtin();
  registry.AddScorer({.name = "length", .score = ScoreOne});
  EXPECT_EQ(std::ranges::count(registry.metrics(), "length", &Metric::name), 0);
  registry.Add(Metric{"length", "First.", AlwaysOne}).Add(Metric{"length", "Mine.", AlwaysOne});
  EXPECT_TRUE(registry.scorers().empty());
  EXPECT_EQ(registry.metrics().size(), Builtin().metrics().size());
  EXPECT_EQ(registry.metrics().back().summary, "Mine.");
}

TEST(Names, ASelectorReplacesTheOneOfItsName) {
  const auto first = [](const SampleSet&) { return size_t{0}; };
  for (const Selector& builtin : Builtin().selectors()) {
    Registry registry = Builtin();
    registry.AddSelector({builtin.name, "Mine.", first});
    EXPECT_EQ(registry.FindSelector(builtin.name).summary, "Mine.");
  }
}

TEST(Names, ASettingThatClashesWithAKeyOrAColumnIsRefusedWithTheRemedy) {
  Strings taken{"zip", "exclude", "text", "mean", "token_anything"};
  for (const Keys keys(Builtin()); const Key& key : keys.all()) taken.push_back(key.setting.name);
  for (const std::string& name : taken) {
    Registry registry = Builtin();
    registry.Add(Strategy{.name = "mine", .run = JustTheRoot, .settings = {{name, 0.0, "Mine."}}});
    EXPECT_THAT(ClashIn(registry), testing::HasSubstr("rename it, as my_" + name));
  }
}

TEST(Names, StrategiesShareASettingThatTheyDeclareAlike) {
  Registry registry = Builtin();
  const std::vector<Setting> settings = registry.FindStrategy("beam").settings;
  registry.Add(Strategy{.name = "mine", .run = JustTheRoot, .settings = settings});
  EXPECT_THAT(Keys(registry).Find(settings.at(0).name).strategies,
              testing::IsSupersetOf({"beam", "mine"}));
}

TEST(Names, AScorerNeedsAPlainNameThatNoColumnHas) {
  Registry registry = Builtin();
  EXPECT_THROW(registry.AddScorer({.name = "Reward", .score = ScoreOne}), UserError);
  EXPECT_THROW(registry.AddScorer({.name = "reward"}), UserError);
  EXPECT_EQ(ClashIn(registry.AddScorer({.name = "precision", .score = ScoreOne})), "");
  EXPECT_THAT(ClashIn(registry.AddScorer({.name = "text", .score = ScoreOne})),
              testing::HasSubstr("rename it"));
}

}  // namespace
}  // namespace decodelab
