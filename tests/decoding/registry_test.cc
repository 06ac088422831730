// A name that the first release refused to register stays refused. Every other yields.
#include "decodelab/base/strings.h"
#include "decodelab/experiment/cell.h"
#include "decodelab/results/metrics/metrics.h"
#include "support.h"

namespace decodelab {
namespace {

// Never add to these lists.
constexpr std::string_view kReleasedStrategies =
    "greedy ancestral beam stochastic_beam coupled_ancestral incremental arithmetic "
    "diverse_beam mirostat contrastive reference ";
constexpr std::string_view kReleasedSettings =
    "name include model tokenizer prompts prompt_field limit truncate seed repeats strategy "
    "samples beam_width max_new_tokens stop_at_eos stop repetition_penalty no_repeat_ngram_size "
    "min_new_tokens temperature top_h top_k top_p min_p typical_p epsilon_cutoff eta_cutoff "
    "top_n_sigma transform_order length_penalty until_mass until num_beam_groups "
    "diversity_penalty mirostat_tau mirostat_eta penalty_alpha candidates record events "
    "ngram_unit sweep baseline cell ci_high ci_low difference estimator exclude finish gumbel "
    "index mean metric model_logprob model_rows n p_adjusted p_value prompt_id quantity repeat "
    "sampler_logprob sd text tokens value zip token_anything ";
constexpr std::string_view kReleasedMetrics =
    "unique_sequences unique_texts duplicate_rate mass_covered model_logprob sampler_logprob "
    "best_model_logprob model_logprob_per_token perplexity length eos_rate distinct_1 "
    "distinct_2 distinct_3 distinct_4 ngram_diversity expectation_adjusted_distinct self_bleu "
    "vendi rep_2 rep_3 rep_4 loop_rate compression_ratio model_rows hit_rate bleu_mean "
    "bleu_best bleu_worst corpus_self_bleu zipf ";

Task<Prefixes> JustTheRoot(Search& search) { co_return Prefixes(1, search.root()); }
void LeaveLogits(std::span<float> /*logits*/, double /*value*/, const History& /*history*/) {}
std::optional<double> AlwaysOne(const SampleSet& /*set*/) { return 1; }

template <class Entry>
bool CanRegister(const Entry& entry) {
  try {
    Registry(Builtin()).Add(entry);
    return true;
  } catch (const UserError&) {
    return false;
  }
}

// Checks can_register on each name that is built in or was released.
template <class F>
void ExpectOnlyReleasedNamesAreTaken(Strings names, std::string_view released_text,
                                     F can_register) {
  const std::vector<std::string_view> released = Words(released_text);
  names.insert(names.end(), released.begin(), released.end());
  for (const std::string& name : names) {
    EXPECT_EQ(can_register(name), std::ranges::count(released, name) == 0) << name;
  }
}

TEST(Names, OnlyThoseOfTheFirstReleaseAreTaken) {
  Strings strategies;
  for (const Strategy& strategy : Builtin().strategies()) strategies.push_back(strategy.name);
  ExpectOnlyReleasedNamesAreTaken(strategies, kReleasedStrategies, [](const std::string& name) {
    return CanRegister(Strategy{.name = name, .run = JustTheRoot});
  });

  Strings settings;
  for (const Keys keys(Builtin()); const Key& key : keys.all()) {
    settings.push_back(key.setting.name);
  }
  ExpectOnlyReleasedNamesAreTaken(settings, kReleasedSettings, [](const std::string& name) {
    return CanRegister(Transform(Option<double>{name, 0, "Mine."}, LeaveLogits));
  });
  ExpectOnlyReleasedNamesAreTaken(settings, kReleasedSettings, [](const std::string& name) {
    return CanRegister(
        Strategy{.name = "mine", .run = JustTheRoot, .settings = {{name, 0.0, "Mine."}}});
  });

  Strings metrics;
  for (const Metric& metric : Builtin().metrics()) metrics.push_back(metric.name);
  for (const Metric& metric : CellMetrics()) metrics.push_back(metric.name);
  ExpectOnlyReleasedNamesAreTaken(metrics, kReleasedMetrics, [](const std::string& name) {
    return CanRegister(Metric{name, "Mine.", AlwaysOne});
  });
}

const Option<double> kLaterGain{.name = "gain", .fallback = 1, .help = "Built in.", .yields = true};
const Option<double> kUsersGain{"gain", 0, "Mine."};

TEST(Names, AUsersEntryReplacesOneThatYieldsAndThenKeepsTheName) {
  Registry registry = Builtin();
  registry.Add(Strategy{.name = "later", .run = JustTheRoot, .yields = true})
      .Add(Transform(kLaterGain, LeaveLogits))
      .Add(Metric{.name = "later", .compute = AlwaysOne, .yields = true});
  const Strategy strategy{.name = "later", .summary = "Mine.", .run = JustTheRoot};
  const Transform transform(kUsersGain, LeaveLogits);
  const Metric metric{"later", "Mine.", AlwaysOne};
  registry.Add(strategy).Add(transform).Add(metric);

  EXPECT_EQ(registry.FindStrategy("later").summary, "Mine.");
  EXPECT_EQ(Keys(registry).Find("gain").setting.help, "Mine.");
  EXPECT_EQ(registry.metrics().back().summary, "Mine.");
  EXPECT_EQ(registry.strategies().size(), Builtin().strategies().size() + 1);
  EXPECT_EQ(registry.transforms().size(), Builtin().transforms().size() + 1);
  EXPECT_EQ(registry.metrics().size(), Builtin().metrics().size() + 1);
  EXPECT_THROW(registry.Add(strategy), UserError);
  EXPECT_THROW(registry.Add(transform), UserError);
  EXPECT_THROW(registry.Add(metric), UserError);
}

TEST(Names, AUsersSettingDoesNotSwitchOnTheBuiltInOneOfItsName) {
  Registry registry = Builtin();
  registry.Add(
      Strategy{.name = "later", .run = JustTheRoot, .settings = {kLaterGain}, .yields = true});
  const Settings given = Settings().Set(option::kStrategy, "later").Set("gain", 3.0);
  EXPECT_EQ(NormalizeCell(given, Keys(registry)).Get(kLaterGain), 3);

  registry.Add(Transform(kUsersGain, LeaveLogits));
  const Settings cell = NormalizeCell(given, Keys(registry));
  EXPECT_EQ(cell.Get(kUsersGain), 3);
  EXPECT_EQ(cell.Get(kLaterGain), kLaterGain.fallback);
}

TEST(Names, AScorerNeedsANameThatNoColumnOrMetricHas) {
  const auto score = [](const Sample&, const PromptInfo&, const Settings&) { return 1.0; };
  Registry registry = Builtin();
  for (const char* name : {"length", "text", "temperature", "zipf", "Reward"}) {
    EXPECT_THROW(registry.AddScorer({.name = name, .score = score}), UserError) << name;
  }
  EXPECT_THROW(registry.AddScorer({.name = "reward"}), UserError);
  registry.AddScorer({.name = "reward", .score = score});
  EXPECT_THROW(registry.AddScorer({.name = "reward", .score = score}), UserError);
  EXPECT_THROW(registry.Add(Metric{"reward", "Mine.", AlwaysOne}), UserError);
  EXPECT_THROW(registry.Add(Transform(Option<double>{"reward", 0, "Mine."}, LeaveLogits)),
               UserError);
}

TEST(Names, AUsersSelectorReplacesABuiltInOne) {
  const auto first = [](const SampleSet&) { return size_t{0}; };
  for (const Selector& builtin : Builtin().selectors()) {
    Registry registry = Builtin();
    const Selector mine{builtin.name, "Mine.", first};
    EXPECT_EQ(registry.AddSelector(mine).FindSelector(builtin.name).summary, "Mine.");
    EXPECT_THROW(registry.AddSelector(mine), UserError);
  }
}

TEST(Names, ARefusedEntryDisplacesNothing) {
  Registry registry = Builtin();
  registry.Add(Transform(kLaterGain, LeaveLogits));
  const Strategy refused{
      .name = "mine", .run = JustTheRoot, .settings = {kUsersGain, option::kSeed}};
  EXPECT_THROW(registry.Add(refused), UserError);
  EXPECT_EQ(Keys(registry).Find("gain").setting.help, "Built in.");
}

}  // namespace
}  // namespace decodelab
