// A model given by a function of the whole history, small enough to enumerate.
#pragma once

#include <functional>

#include "decodelab/model/model.h"

namespace decodelab {

// Its hidden vectors are arbitrary but fixed by the history, and its one extra output, "position",
// is the position's index.
class ToyModel : public Model {
 public:
  using LogitFunction = std::function<std::vector<float>(std::span<const Token> history)>;

  // The last `end_tokens` tokens of the vocabulary each end a text.
  ToyModel(size_t vocabulary, LogitFunction logits, size_t end_tokens = 1);
  // Logits spread evenly over [0, spread], and different after every history.
  static ToyModel Random(size_t vocabulary, uint64_t seed, float spread = 3);
  [[nodiscard]] ToyModel WithEndTokens(size_t count) const;

  [[nodiscard]] std::vector<float> Logits(std::span<const Token> history) const {
    return logits_(history);
  }
  [[nodiscard]] static std::vector<float> Hidden(std::span<const Token> history);
  // The text of each token: "a", "b", and so on.
  [[nodiscard]] std::vector<std::string> Pieces() const;
  [[nodiscard]] std::unique_ptr<ModelRunner> NewRunner(ThreadPool& thread_pool) const override;

 private:
  LogitFunction logits_;
};

}  // namespace decodelab
