// A strategy on a toy model, with a slow and plain account of what it should give.
#pragma once

#include <span>
#include <vector>

#include "decodelab/decoding/engine/engine.h"
#include "decodelab/experiment/keys.h"
#include "decodelab/model/toy_model.h"

namespace decodelab {

class ToyBench {
 public:
  struct How {
    int threads = 1;
    size_t batch_rows = 256;
    size_t nodes = 1 << 20;
    bool kv_cache = true;
  };
  struct Outcome {
    std::vector<std::vector<SetResult>> sets;  // [cell][repeat]
    WorkDone work;
  };

  ToyBench(const Registry& registry, ToyModel model) : keys_(registry), model_(std::move(model)) {}
  // With these bytes for its tokens, in place of single letters.
  ToyBench(const Registry& registry, ToyModel model, Strings pieces)
      : keys_(registry), model_(std::move(model)), pieces_(std::move(pieces)) {}

  // Runs the cells together on one prompt.
  [[nodiscard]] Outcome Run(const std::vector<Settings>& cells, size_t repeats, How how) const;
  [[nodiscard]] std::vector<SetResult> Run(const Settings& cell, size_t repeats = 1) const {
    return Run({cell}, repeats, {}).sets[0];
  }

  // The log-probability of each token, after the thinking budget and the transforms of `settings`.
  [[nodiscard]] std::vector<double> Rescore(std::span<const Token> tokens,
                                            const Settings& settings = {}) const;
  // Takes the longest token that fits, again and again.
  [[nodiscard]] std::vector<Token> Encode(std::string_view text) const;
  [[nodiscard]] SetConstraint StartConstraints(const Settings& cell) const;
  [[nodiscard]] const Keys& keys() const { return keys_; }
  [[nodiscard]] const ToyModel& model() const { return model_; }
  [[nodiscard]] const Strings& pieces() const { return pieces_; }

  std::vector<Token> prompt{1, 0};
  std::vector<Token> reference{0, 0, 1, 2, 0, 1, 1, 0};
  // One starts another, and one has the end token inside it.
  std::vector<std::vector<Token>> choices{{0, 1}, {2}, {0, 1, 1, 2, 0}, {1, 3, 0}};

 private:
  [[nodiscard]] std::optional<Token> ForcedAfter(std::span<const Token> tokens,
                                                 const Settings& settings) const;

  Keys keys_;
  ToyModel model_;
  Strings pieces_ = model_.Pieces();
};

// The p-value of the hypothesis that outcomes have the given probabilities. Each pair is one
// outcome's count and probability; outcomes never seen may be left out. If no outcome is expected
// often enough to test, it is NaN, which is above no threshold.
double GoodnessOfFit(std::span<const std::pair<size_t, double>> outcomes);

}  // namespace decodelab
