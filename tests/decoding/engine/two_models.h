// Two toy models on one tree, and what they give by their definitions.
#pragma once

#include "decodelab/decoding/engine/engine.h"
#include "targets.h"

namespace decodelab {

// The other model is named "other", and has a prompt of its own.
struct TwoModels {
  ToyBench own = TargetBench();
  ToyBench other = UsualOther();

  static ToyBench UsualOther() {
    ToyBench bench(Builtin(), ToyModel::Random(6, 12, 2.5));
    bench.prompt = {2, 2, 1};
    return bench;
  }

  [[nodiscard]] std::vector<SetResult> Run(const Settings& given, size_t repeats) const {
    const Settings cell = NormalizeCell(given, own.keys());
    const SetConstraint constraint = own.StartConstraints(cell);
    GenerationConfig config(Builtin().FindStrategy(cell.Get(option::kStrategy)),
                            Builtin().transforms(), cell, own.model().info(),
                            constraint.start != nullptr);
    config.UseOthers({{"other", 1}});
    std::vector<SetResult> sets(repeats);
    std::optional<Job> job = Job{.tokens = own.prompt, .others = {{other.prompt}}};
    for (size_t repeat = 0; repeat < repeats; ++repeat) {
      job->sets.push_back(
          {.config = &config,
           .prompt_length = own.prompt.size(),
           .noise = SetNoise(0, own.prompt, 0, repeat),
           .done = [&sets, repeat](SetResult set) { sets[repeat] = std::move(set); },
           .constraint = constraint});
    }
    const Engine engine{.model = own.model(),
                        .pieces = own.pieces(),
                        .budget = {.batch_rows = 256, .logit_rows = 256, .nodes = 1 << 20},
                        .others = {&other.model()}};
    engine.Run([&] { return std::exchange(job, std::nullopt); });
    return sets;
  }

  // The next token's probabilities after `generated`, under a cell's transforms.
  static std::vector<double> Next(const ToyBench& bench, std::span<const Token> generated,
                                  const Settings& cell = {}) {
    std::vector<Token> history = bench.prompt;
    history.insert(history.end(), generated.begin(), generated.end());
    return PlainProbabilities(bench.model(), history, cell);
  }

  // One model that is the mix, written from its definition.
  [[nodiscard]] ToyBench Mixed(double weight, bool is_arithmetic, double floor) const {
    const auto logits = [=, this](std::span<const Token> history) {
      const std::vector<double> p = Next(own, history.subspan(own.prompt.size()));
      const std::vector<double> q = Next(other, history.subspan(own.prompt.size()));
      std::vector<float> scores;
      for (size_t t = 0; t < p.size(); ++t) {
        const double mass = is_arithmetic ? (1 - weight) * p[t] + weight * q[t]
                                          : std::pow(p[t], 1 - weight) * std::pow(q[t], weight);
        scores.push_back(p[t] < floor * std::ranges::max(p) ? -INFINITY
                                                            : static_cast<float>(std::log(mass)));
      }
      return scores;
    };
    return {Builtin(), ToyModel(own.pieces().size(), logits), own.pieces()};
  }
};

inline Settings WithMix(Settings cell, double weight) {
  return cell.Set(option::kMix, fmt::format(R"({{"other":{}}})", weight));
}

}  // namespace decodelab
