// The runner by sequences, on a toy model whose cache is its rows' tokens.
#include "decodelab/model/backends/sequences.h"

#include "decoding/engine/metered.h"

namespace decodelab {
namespace {

struct CacheMeter {
  int64_t held = 0;  // Positions, with padding.
  int64_t most_held = 0;
  int64_t fed = 0;
  int64_t passes = 0;
};

// It throws if it is used in a way that its traits rule out.
class ToyCache : public SequenceCache {
 public:
  ToyCache(const ToyModel& toy, const ModelInfo& info, CacheMeter& meter)
      : toy_(toy), info_(info), traits_(info.sequences.value()), meter_(meter) {}
  ToyCache(const ToyCache&) = delete;
  ToyCache& operator=(const ToyCache&) = delete;
  ~ToyCache() override { meter_.held -= counted_; }

  void Feed(const ModelPass& pass) override {
    const int64_t length = pass.length();
    Assert(columns_ == 0 || traits_.has_cache, "there is a cache");
    Assert(columns_ == 0 || length == 1 || traits_.takes_several, "it takes several tokens");
    Assert(columns_ == 0 || pass.rows == std::ssize(rows_), "each row is fed");
    Assert(pass.rows == 1 || traits_.batches, "it takes batches");
    rows_.resize(pass.rows);
    columns_ += length;
    Assert(std::cmp_less_equal(columns_, info_.context), "the padding fits the context");
    for (int64_t row = 0; row < pass.rows; ++row) {
      for (int64_t i = 0; i < length; ++i) {
        rows_[row].push_back(pass.tokens[row * length + i]);
        WriteOutputs(pass, row, i);
      }
    }
    meter_.fed += std::ssize(pass.tokens);
    ++meter_.passes;
    if (traits_.has_cache) Recount();
  }
  void Select(std::span<const int64_t> rows) override {
    rows_ = RowsAt(rows);
    Recount();
  }
  [[nodiscard]] std::unique_ptr<SequenceCache> Copy(std::span<const int64_t> rows) override {
    auto copy = std::make_unique<ToyCache>(toy_, info_, meter_);
    copy->rows_ = RowsAt(rows);
    copy->columns_ = columns_;
    copy->Recount();
    return copy;
  }
  void Crop(int64_t begin, int64_t end) override {
    Assert(traits_.crops && rows_.size() == 1, "it crops");
    Assert(begin == columns_ - std::ssize(rows_[0]), "just the padding goes");
    columns_ = end - begin;
    rows_[0].resize(columns_);
    Recount();
  }
  void Join(std::vector<std::unique_ptr<SequenceCache>> others) override {
    for (std::unique_ptr<SequenceCache>& each : others) {
      const auto& other = dynamic_cast<ToyCache&>(*each);
      Assert(traits_.pads ? other.columns_ <= columns_ : other.columns_ == columns_, "they fit");
      rows_.insert(rows_.end(), other.rows_.begin(), other.rows_.end());
      each.reset();
    }
    Recount();
  }

 private:
  [[nodiscard]] Prompts RowsAt(std::span<const int64_t> rows) const {
    Prompts chosen;
    for (const int64_t row : rows) chosen.push_back(rows_.at(row));
    return chosen;
  }

  void WriteOutputs(const ModelPass& pass, int64_t row, int64_t i) const {
    const int64_t index = row * pass.length() + i;
    if (!pass.hidden.empty()) {
      std::ranges::copy(ToyModel::Hidden(rows_[row]), &pass.hidden[index * info_.hidden_size]);
    }
    if (!pass.extras.empty()) pass.extras[index] = static_cast<float>(rows_[row].size() - 1);
    const int64_t read = i - (pass.length() - pass.read);
    if (read < 0) return;
    const int64_t destination = pass.destinations[row * pass.read + read];
    std::ranges::copy(toy_.Logits(rows_[row]), &pass.logits[destination * info_.vocabulary]);
  }

  void Recount() {
    const int64_t positions = std::ssize(rows_) * (columns_ + traits_.state_positions);
    meter_.held += positions - std::exchange(counted_, positions);
    meter_.most_held = std::max(meter_.most_held, meter_.held);
  }

  const ToyModel& toy_;
  const ModelInfo& info_;
  const SequenceTraits& traits_;
  CacheMeter& meter_;
  Prompts rows_;
  int64_t columns_ = 0;
  int64_t counted_ = 0;
};

class ToyBySequences : public Model {
 public:
  ToyBySequences(ToyModel toy, const SequenceTraits& traits, size_t context = 1000)
      : Model(InfoOf(toy, traits, context)), toy_(std::move(toy)) {}

  [[nodiscard]] std::unique_ptr<ModelRunner> NewRunner(ThreadPool& /*pool*/) const override {
    return NewSequenceRunner(info(),
                             [this] { return std::make_unique<ToyCache>(toy_, info(), meter); });
  }

  mutable CacheMeter meter;

 private:
  static ModelInfo InfoOf(const ToyModel& toy, const SequenceTraits& traits, size_t context) {
    ModelInfo info = toy.info();
    info.sequences = traits;
    info.context = context;
    return info;
  }

  ToyModel toy_;
};

SequenceTraits RandomTraits(std::mt19937_64& random) {
  const auto chance = [&](uint64_t one_in) { return random() % one_in == 0; };
  SequenceTraits traits{.has_cache = !chance(8), .token_bytes = 1};
  traits.follows_generate = traits.has_cache && chance(4);
  traits.takes_several = traits.has_cache && !traits.follows_generate && !chance(3);
  traits.crops = traits.takes_several && chance(2);
  traits.batches = !chance(8);
  traits.pads = chance(2);
  traits.state_positions = traits.crops ? 0 : static_cast<int64_t>(random() % 5);
  return traits;
}

std::vector<Settings> RandomCellsOfAnyStrategy(std::mt19937_64& random) {
  std::vector<Settings> cells;
  for (size_t count = 1 + random() % 3; count > 0; --count) {
    const Strategy& strategy = Builtin().strategies()[random() % Builtin().strategies().size()];
    Settings& cell =
        cells.emplace_back(CellSettings(strategy.name, 1 + random() % 6, 4 + random() % 20));
    if (strategy.most_visits) cell.Set("max_rows", int64_t{60});
    if (strategy.name == "mcmc") cell.Set("mcmc_steps", int64_t{2});
  }
  return cells;
}

TEST(Sequences, RandomSweepsGiveTheSetsOfTheTreeWithinTheirMemory) {
  for (uint64_t seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random = Seeded(seed);
    const ToyModel toy = EndingWithChance(0.03F, seed);
    const Prompts prompts = BranchingPrompts(1 + random() % 12, random);
    PromptSweep sweep(toy.info(), RandomCellsOfAnyStrategy(random), random() % 2 == 0);
    const auto expected = sweep.Run({toy, {}, {.nodes = kAmpleNodes}}, prompts);

    const MemoryNeeds needs = sweep.Needs(prompts);
    const SequenceTraits traits = RandomTraits(random);
    const ToyBySequences model(toy, traits, needs.length);
    Engine engine = RandomEngine(model, needs.most.nodes * (1 + random() % 8), random);
    engine.budget.workers = 1;
    engine.budget.pass_bytes = static_cast<int64_t>(1 + random() % 60);
    engine.budget.keeps_hidden = needs.reads_hidden;
    ASSERT_EQ(sweep.Run(engine, prompts), expected);
    const size_t one_sequence = needs.length + traits.state_positions;
    EXPECT_LE(model.meter.most_held, engine.budget.nodes * 3 / 2 + one_sequence);
    EXPECT_EQ(model.meter.held, 0);
  }
}

constexpr Budget kRoomy{.batch_rows = 256,
                        .logit_rows = 192,
                        .nodes = kAmpleNodes,
                        .pass_bytes = 1 << 20,
                        .keeps_hidden = false};

TEST(Sequences, SamplingAndBeamsFeedEachPrefixOnce) {
  const ToyModel toy = EndingWithChance(0.03F, 1);
  std::vector<Settings> cells;
  for (const char* strategy : {"ancestral", "stochastic_beam", "beam"}) {
    cells.push_back(CellSettings(strategy, 8, 30));
  }
  PromptSweep sweep(toy.info(), cells, false);
  const Prompts prompts{{0, 1, 2, 3}, {1, 2}, {2}};
  const MeteredModel tree(toy);
  sweep.Run({tree, {}, kRoomy}, prompts);
  for (const bool crops : {false, true}) {
    const ToyBySequences model(toy, {.takes_several = crops, .crops = crops});
    sweep.Run({model, {}, kRoomy}, prompts);
    EXPECT_EQ(model.meter.fed, tree.meter.rows());
  }
}

TEST(Sequences, PromptsOfUnequalLengthsShareTheirSteps) {
  const ToyModel toy = ToyModel::Random(5, 1);
  PromptSweep sweep(toy.info(), {CellSettings("ancestral", 1, 50).Set(option::kStopAtEos, false)},
                    false);
  Prompts prompts;
  for (size_t length = 1; length <= 10; ++length) prompts.emplace_back(length, 0).back() = 1;
  const ToyBySequences model(toy, {.pads = true});
  sweep.Run({model, {}, kRoomy}, prompts);
  EXPECT_LT(model.meter.passes, 50 + 2 * prompts.size());
}

TEST(Sequences, ALongBeamHoldsLittleMoreThanItsLiveRows) {
  const ToyModel toy = ToyModel::Random(5, 1);
  PromptSweep sweep(toy.info(), {CellSettings("beam", 8, 300).Set(option::kStopAtEos, false)},
                    false);
  const ToyBySequences model(toy, {});
  sweep.Run({model, {}, kRoomy}, {{1}});
  EXPECT_LT(model.meter.most_held, 4 * 8 * 300);
}

}  // namespace
}  // namespace decodelab
