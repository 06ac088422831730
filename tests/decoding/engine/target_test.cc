#include "targets.h"

namespace decodelab {
namespace {

// Hundreds of sequences start from one prefix, so several threads visit it, and fill its masks.
TEST(EngineWithTargets, GivesEachCellTheSameWhateverItsNeighboursAndThreads) {
  const ToyBench bench = TargetBench();
  std::vector<Settings> cells;
  for (const TargetCase& target : TargetCases()) {
    for (const char* strategy : {"ancestral", "mirostat", "smc", "mcmc", "astar", "incremental"}) {
      cells.push_back(WithStrategy(target.settings, strategy, 200).Set("mcmc_steps", int64_t{2}));
      if (target.settings.Has(option::kMaskFirst.name)) {
        cells.push_back(Settings(cells.back()).Set(option::kMaskFirst, true));
      }
    }
  }
  const ToyBench::Outcome together = bench.Run(cells, 2, {.threads = 3, .batch_rows = 7});
  for (size_t c = 0; c < cells.size(); ++c) {
    EXPECT_TRUE(together.sets[c] == bench.Run(cells[c], 2)) << c;
  }
}

}  // namespace
}  // namespace decodelab
